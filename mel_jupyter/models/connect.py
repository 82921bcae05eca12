"""From the name of a model to a `Model`. Light to import: each kind loads its libraries when it is first named."""

import asyncio
import importlib
import os
from contextlib import suppress
from pathlib import Path

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.model import Model, OnProgress
from mel_jupyter.engine.secrets import Redactor, secrets_in
from mel_jupyter.errors import MelError
from mel_jupyter.models.endpoint import DEFAULT_MODELS, KEY_VARIABLES, endpoint_for
from mel_jupyter.settings import Settings

NO_MODEL_HELP = """\
No model is set. Choose one:
- set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY
- -m local: a small model on this machine, downloaded once
- -m ollama:NAME: a model that Ollama serves
- -m openai-chat:NAME, with MEL_BASE_URL: any OpenAI-compatible server
- -m replay:FILE: a recording or a lesson"""


def default_spec(settings: Settings) -> str | None:
    keyed = (spec for family, spec in DEFAULT_MODELS.items() if any(map(os.environ.get, KEY_VARIABLES[family])))
    return settings.model or next(keyed, None)


def warm(spec: str) -> None:
    """Do the slow imports that `connect` would. It blocks, and leaves any failure for `connect` to report."""
    with suppress(Exception):
        if spec.partition(":")[0] not in ("local", "replay"):
            importlib.import_module("mel_jupyter.models.hosted")
            importlib.import_module("mel_jupyter.models.clients").preload(spec.partition(":")[0])


async def connect(
    spec: str,
    settings: Settings,
    blobs: Blobs,
    on_progress: OnProgress,
    *,
    replies: Path,
    fresh: bool,
    root: Path,
    redact: Redactor | None = None,
) -> Model:
    """A live model's replies are recorded in `replies`, except any that holds a secret known to `redact`."""
    kind, _, name = spec.partition(":")
    if not name and kind != "local":
        raise MelError(f"{spec!r} does not name a model. Write PROVIDER:NAME, such as {DEFAULT_MODELS['anthropic']}.")
    if kind == "replay":
        from mel_jupyter.models.replay import Replay

        return await asyncio.to_thread(Replay.open, Path(name).expanduser(), settings)

    from mel_jupyter.models.rerun import Rerun

    model: Model
    if kind == "local":
        local = await asyncio.to_thread(importlib.import_module, "mel_jupyter.models.local")
        model, identity = await local.connect_local(spec, settings, blobs, on_progress), spec
    else:
        endpoint = endpoint_for(spec, settings)
        hosted = await asyncio.to_thread(importlib.import_module, "mel_jupyter.models.hosted")
        model, identity = await hosted.connect_hosted(endpoint, settings, blobs, on_progress), endpoint.identity
    key = [settings.api_key.get_secret_value()] if settings.api_key else []
    redact = redact or Redactor([*secrets_in(os.environ), *key])
    return Rerun(model, identity, replies, root=root, fresh=fresh, redact=redact)
