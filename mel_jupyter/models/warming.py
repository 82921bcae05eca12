"""The libraries import and build most of themselves at their first request, which would hold up the event loop."""

import importlib
import threading
from contextlib import suppress
from functools import cache

# Two threads that import one package at once can each be handed a half-made module.
_lock = threading.Lock()


def warm(spec: str) -> None:
    """Do the slow part of `connect`. It blocks, and leaves any failure for `connect` to report."""
    with _lock, suppress(Exception):
        _load(spec.partition(":")[0])


@cache
def _load(kind: str) -> None:
    if kind == "replay":
        importlib.import_module("mel_jupyter.models.replay")
        return
    importlib.import_module("mel_jupyter.models.rerun")
    if kind == "local":
        importlib.import_module("mel_jupyter.models.local")
        return

    from genai_prices.data_snapshot import get_snapshot
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    importlib.import_module("mel_jupyter.models.hosted")
    get_snapshot()
    ModelMessagesTypeAdapter.rebuild()
    modules = {
        "anthropic": ["pydantic_ai.models.anthropic", "anthropic.resources.beta.messages.messages"],
        "google": ["pydantic_ai.models.google", "mel_jupyter.models.gemini"],
        "openai": ["pydantic_ai.models.openai", "openai.resources.responses.responses"],
    }
    chat = ["mel_jupyter.models.chat", "openai.resources.chat.chat", "openai.resources.chat.completions.completions"]
    for module in [*modules.get(kind, chat), "anyio._backends._asyncio"]:
        importlib.import_module(module)
    if kind == "openai":
        from openai._models import construct_type
        from openai.types.responses import ResponseStreamEvent

        response = {"id": "", "object": "response", "output": []}
        construct_type(type_=ResponseStreamEvent, value={"type": "response.created", "response": response})
