"""One piece of work for the main thread, and how it is interrupted."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")
CLEAN_UP_SECONDS = 1.0
REPEAT_SECONDS = 0.05


def _signal_main_thread() -> None:
    # Both wake a sleeping main thread, which `_thread.interrupt_main` does not.
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


class Job:
    """Made on the loop's thread and run on the main one. Only what it runs through `exposed` can be interrupted."""

    def __init__(self, work: Callable[["Job"], Any]) -> None:
        self.cancelled = False
        self.by_user = False
        """Whether the user's Interrupt landed in it."""
        self.on_interrupt: Callable[[], None] = lambda: None
        self.result: Any = None
        self.error: BaseException | None = None
        self.ended = asyncio.Event()
        self._work = work
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._running = self._exposed = self._deferred = self._signalled = False

    def run(self) -> None:
        """The caller routes SIGINT to `take_signal` meanwhile."""
        with self._lock:
            if self.cancelled:
                return
            self._running = True
        try:
            self.result = self._work(self)
        except BaseException as error:
            self.error = error
        with self._lock:
            self._running = False
        # A signal of ours may still be on its way, and must not reach whatever runs next.
        deadline = time.monotonic() + 0.2
        while self._signalled and time.monotonic() < deadline:
            time.sleep(0.001)
        self._on_loop(self.ended.set)

    def exposed(self, work: Callable[[], Result]) -> Result:
        try:
            self._exposed = True
            if self.cancelled:
                raise KeyboardInterrupt
            return work()
        finally:
            self._exposed = False

    def shielded(self, work: Callable[..., object], *arguments: object) -> None:
        """From within `exposed`, run code of ours to its end. An interrupt waits until then."""
        if not self._exposed or threading.current_thread() is not threading.main_thread():
            work(*arguments)
            return
        try:
            self._exposed = False
            work(*arguments)
        finally:
            self._exposed = True
        if self._deferred:
            self._raise()

    def cancel(self) -> None:
        """Drop it or interrupt it. Call this on the loop's thread."""
        with self._lock:
            if self.cancelled:
                return
            self.cancelled = True
            if not self._running:
                self.ended.set()
        self._insist(CLEAN_UP_SECONDS)

    def take_signal(self) -> None:
        ours, self._signalled = self._signalled, False
        if not ours:
            self.by_user = True
            if not self.cancelled:
                self.cancelled = True
                self._on_loop(self._loop.call_later, CLEAN_UP_SECONDS, self._insist, REPEAT_SECONDS)
        if self._exposed:
            self._raise()
        self._deferred = True

    def _raise(self) -> None:
        self._deferred = False
        self.on_interrupt()
        raise KeyboardInterrupt

    def _insist(self, again_in: float) -> None:
        """Code may catch an interrupt and carry on, so it gets more until it ends."""
        with self._lock:
            if not self._running:
                return
            # A second signal before the first is taken could be mistaken for the user's.
            if not self._signalled:
                self._signalled = True
                _signal_main_thread()
        self._loop.call_later(again_in, self._insist, REPEAT_SECONDS)

    def _on_loop(self, callback: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._loop.call_soon_threadsafe(callback, *arguments)
