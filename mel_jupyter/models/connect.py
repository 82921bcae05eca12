"""From the name of a model to a `Model`. Light to import: each kind loads its libraries when it is first named."""

import asyncio
import os
from pathlib import Path

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.model import Model, OnProgress
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.errors import MelError
from mel_jupyter.models.endpoint import DEFAULT_MODELS, KEY_VARIABLES, endpoint_for
from mel_jupyter.models.warming import warm
from mel_jupyter.options import typed_path
from mel_jupyter.settings import Settings

__all__ = ["NO_MODEL_HELP", "connect", "default_spec", "warm"]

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


async def connect(
    spec: str,
    settings: Settings,
    blobs: Blobs,
    on_progress: OnProgress,
    *,
    replies: Path,
    fresh: bool,
    root: Path,
    redact: Redactor,
) -> Model:
    """A live model's replies are recorded in `replies`, except any that holds a secret known to `redact`."""
    kind, _, name = spec.partition(":")
    if not name and kind != "local":
        raise MelError(f"{spec!r} does not name a model. Write PROVIDER:NAME, such as {DEFAULT_MODELS['anthropic']}.")
    await asyncio.to_thread(warm, spec)
    if kind == "replay":
        from mel_jupyter.models.replay import Replay

        return await asyncio.to_thread(Replay.open, typed_path(name), settings)

    from mel_jupyter.models.rerun import Rerun

    if kind == "local":
        from mel_jupyter.models.local import connect_local

        model, identity = await connect_local(spec, settings, blobs, on_progress), spec
    else:
        from mel_jupyter.models.hosted import connect_hosted

        endpoint = endpoint_for(spec, settings)
        model, identity = await connect_hosted(endpoint, settings, blobs, on_progress), endpoint.identity
    return Rerun(model, identity, replies, root=root, fresh=fresh, redact=redact)
