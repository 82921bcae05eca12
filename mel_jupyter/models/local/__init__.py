"""The embedded model: llama.cpp in a child process, behind a harness that carries a small model through a job."""

import asyncio
import importlib

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.model import Model, OnProgress
from mel_jupyter.models.local.catalog import offer, on_disk, sources_for
from mel_jupyter.settings import Settings

__all__ = ["connect_local", "offer"]

WINDOW = 8192


async def connect_local(spec: str, settings: Settings, blobs: Blobs, on_progress: OnProgress) -> Model:
    """`spec` is `local` or `local:REPO_OR_PATH`. Cancelling stops a download at once.

    Weights that are on disk load at the first reply, so a run that is all replayed never loads them.
    """
    await asyncio.to_thread(importlib.import_module, "mel_jupyter.models.local.harness")
    from mel_jupyter.models.local.client import Client
    from mel_jupyter.models.local.harness import Harness
    from mel_jupyter.models.local.server import require_extra

    require_extra()
    client = Client(sources_for(spec), settings.context_tokens or WINDOW, on_progress)
    label = (on_disk(client.sources) or await client.endpoint()).label
    return Harness(client.complete, f"{label} (local)", client.window)
