"""The kernel's one model server, which runs in a child process."""

import asyncio
import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec

from mel_jupyter.engine.model import OnProgress
from mel_jupyter.errors import MelError
from mel_jupyter.models.local.catalog import Source
from mel_jupyter.system.processes import OWN_GROUP


@dataclass(frozen=True)
class Endpoint:
    address: str
    label: str
    pid: int
    key: str = field(repr=False)


class _Child:
    """Belongs to no event loop: runs on different loops share it."""

    def __init__(self, sources: tuple[Source, ...], window: int, on_progress: OnProgress) -> None:
        self.serves = (sources, window)
        self.listeners = [on_progress]
        self.ready: Future[Endpoint] = Future()
        # From here on, a waiter that is cancelled cannot cancel it for the others.
        self.ready.set_running_or_notify_cancel()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by _listen
        self._process = subprocess.Popen(
            # -P: a workspace's own numpy.py must not be imported.
            [sys.executable, "-P", "-m", "mel_jupyter.models.local.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={"OMP_WAIT_POLICY": "passive", **os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"},
            text=True,
            # Out of reach of the kernel's Interrupt, which goes to the kernel's whole group.
            **OWN_GROUP,
        )
        threading.Thread(target=self._listen, name="mel-local", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and not (self.ready.done() and self.ready.exception())

    def kill(self) -> None:
        self._process.kill()

    def _listen(self) -> None:
        with self._log, self._process:
            try:
                self.ready.set_result(self._start())
            except Exception as error:
                self.kill()
                self.ready.set_exception(error)

    def _start(self) -> Endpoint:
        assert self._process.stdin and self._process.stdout
        key, (sources, window) = secrets.token_urlsafe(32), self.serves
        order = {"parent": os.getpid(), "key": key, "window": window, "sources": [asdict(one) for one in sources]}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            news = json.loads(line)
            if "error" in news:
                raise MelError(news["error"])
            if "address" in news:
                return Endpoint(news["address"], news["label"], self._process.pid, key)
            for listener in tuple(self.listeners):
                listener(news["progress"], news["share"])
        code = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][-300:]
        raise MelError(
            f"The embedded model's process ended while starting ({last_words or f'exit code {code}'}). "
            "It needs about 4 GB of free memory; free some, or choose another model with -m."
        )


_lock = threading.Lock()
_child: _Child | None = None


async def serve(sources: tuple[Source, ...], window: int, on_progress: OnProgress) -> Endpoint:
    """Start the server unless it is running. Cancelling ends a start that nobody else waits for."""
    global _child
    with _lock:
        if _child and _child.alive and _child.serves == (sources, window):
            _child.listeners.append(on_progress)
        else:
            stop()
            _child = _Child(sources, window, on_progress)
        child = _child
    try:
        return await asyncio.wrap_future(child.ready)
    finally:
        with _lock:
            child.listeners.remove(on_progress)
            if child is _child and not child.listeners and not child.ready.done():
                stop()


@atexit.register
def stop() -> None:
    global _child
    if _child:
        _child.kill()
    _child = None


def require_extra() -> None:
    if not all(find_spec(name) for name in ("xllamacpp", "gguf", "huggingface_hub")):
        raise MelError('The embedded model is not installed. In a clone of mel-jupyter, run: pip install ".[local]"')
