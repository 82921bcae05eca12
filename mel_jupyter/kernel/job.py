"""One piece of work for the main thread, and how it is interrupted."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from mel_jupyter.system import interrupt_main_thread

Result = TypeVar("Result")
CLEAN_UP_SECONDS = 1.0
"""How long code is left in peace after its first interrupt."""
REPEAT_SECONDS = 0.05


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
        self._running = self._exposed = self._deferred = False
        self._quiet_until = 0.0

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
        if self.cancelled:
            # No more signals are sent now. One may still be on its way, and must not reach whatever runs next.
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
        self._insist()

    def take_signal(self) -> None:
        self._quiet_until = self._quiet_until or time.monotonic() + CLEAN_UP_SECONDS
        if not self.cancelled:
            self.cancelled = self.by_user = True
            self._on_loop(self._insist)
        if self._exposed:
            self._raise()
        self._deferred = True

    def _raise(self) -> None:
        self._deferred = False
        self.on_interrupt()
        raise KeyboardInterrupt

    def _insist(self) -> None:
        """Signal until the job ends: code may catch an interrupt, and one that comes just before a sleep is missed."""
        with self._lock:
            if not self._running:
                return
            if time.monotonic() >= self._quiet_until:
                interrupt_main_thread()
        self._loop.call_later(REPEAT_SECONDS, self._insist)

    def _on_loop(self, callback: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._loop.call_soon_threadsafe(callback, *arguments)
