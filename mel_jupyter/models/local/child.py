"""The child process: gets the weights, then serves them until the kernel is gone.

It reads one line of JSON from stdin, and answers in lines of JSON on stdout: progress, then an address or an error.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from mel_jupyter.errors import MelError
from mel_jupyter.models.local.catalog import Source, cache_folder, on_disk


def main() -> None:
    order = json.loads(sys.stdin.readline())
    # The libraries may print; only our own lines may reach the kernel.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def tell(**news: Any) -> None:
        channel.write(json.dumps(news) + "\n")

    watcher = threading.Thread(target=_exit_with, args=[psutil.Process(order["parent"])], daemon=True)
    watcher.start()
    sources = tuple(Source(**source) for source in order["sources"])
    try:
        source = on_disk(sources) or _fetch(sources, tell)
        tell(progress=f"Loading {source.label}", share=None)
        server = _serve(source.weights, order["key"], order["window"])
    except MelError as error:
        tell(error=str(error))
    else:
        tell(address=server.listening_address, label=source.label)
        watcher.join()


def _exit_with(parent: psutil.Process) -> None:
    """Polls, because a pipe from the kernel would be held open by the kernel's forks."""
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)


def _fetch(sources: tuple[Source, ...], tell: Any) -> Source:
    from mel_jupyter.models.local.fetch import fetch

    try:
        return fetch(sources, lambda text, share: tell(progress=text, share=share))
    except MelError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise MelError(
            f"Cannot get the embedded model: {cause}. Check the connection to Hugging Face and the free space in "
            f"{cache_folder()}, or use -m local:FILE.gguf."
        ) from error


def _serve(weights: Path, key: str, window: int) -> Any:
    import xllamacpp

    options = xllamacpp.CommonParams()
    options.model.path = str(weights)
    options.hostnames, options.port, options.api_keys = ["127.0.0.1"], 0, [key]
    options.ui = options.endpoint_slots = False
    options.cors_origins, options.cors_credentials = "http://127.0.0.1", False
    options.verbosity = 1
    options.n_ctx = window
    # One slot. The prompt that it last held is parked in memory, so planning does not evict the conversation.
    options.n_parallel, options.cache_ram_mib = 1, 1024
    # A cancelled request is noticed between batches.
    options.n_batch = options.n_ubatch = 128
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _threads()
    try:
        return xllamacpp.Server(options)
    except RuntimeError as error:
        raise MelError(
            f"Cannot load {weights}. If it is damaged or no GGUF model, replace or delete it; "
            "if memory is short, lower MEL_CONTEXT_TOKENS."
        ) from error


def _threads() -> int:
    """One for each physical core; on a very small machine, hyperthreads help too."""
    allowed = len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else os.cpu_count()
    return min(allowed or 1, max(psutil.cpu_count(logical=False) or 1, 4))


if __name__ == "__main__":
    main()
