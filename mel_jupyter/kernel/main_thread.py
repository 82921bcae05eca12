"""Runs work from the agent's thread on the main thread, where the user's Python lives."""

import asyncio
import builtins
import contextvars
import getpass
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, cast

from mel_jupyter.errors import MelError
from mel_jupyter.kernel.job import Job, Result

POLL_SECONDS = 0.05
STOP_SECONDS = 5


@contextmanager
def on_sigint(handle: Callable[[], None]) -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous or signal.default_int_handler)


class MainThread:
    """One for each shell."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._kernel: Any = getattr(shell, "kernel", None)
        self.can_background = hasattr(self._kernel, "io_loop")
        self._waiting: deque[tuple[Lane, Job]] = deque()
        self._lock = threading.Lock()
        self._occupied = 0
        self._polling = False
        if not self.can_background:
            shell.events.register("post_run_cell", lambda _: self._run_unserved())

    def lane(self) -> "Lane":
        """Call this in the run's cell, which then gets the output of the lane's jobs."""
        return Lane(self)

    def _wake(self) -> None:
        if self.can_background:
            self._kernel.io_loop.add_callback(self._run_unserved)

    def _add(self, lane: "Lane", job: Job) -> None:
        with self._lock:
            self._waiting.append((lane, job))

    def _take(self, wanted: Callable[["Lane"], bool]) -> "tuple[Lane, Job] | None":
        with self._lock:
            entry = next((entry for entry in self._waiting if wanted(entry[0])), None)
            if entry:
                self._waiting.remove(entry)
            return entry

    @contextmanager
    def _occupy(self) -> Iterator[None]:
        self._occupied += 1
        try:
            yield
        finally:
            self._occupied -= 1

    def _in_cell(self) -> bool:
        # ipykernel stands in for these two for exactly as long as a cell runs. IPython's events would not do: they
        # also fire for nested cells and for widget messages, and not for silent cells.
        return self.can_background and (
            builtins.input == self._kernel.raw_input or getpass.getpass == self._kernel.getpass
        )

    def _run_unserved(self) -> None:
        """Run what may run now. One job at a time, so that the user's next cell gets its turn."""
        entry = None
        if not self._occupied:
            free = not self._in_cell()
            with self._occupy():
                if entry := self._take(lambda lane: free or lane._awaited > 0):
                    entry[0]._run_in_own_cell(entry[1])
        if self.can_background and self._waiting and not self._polling:
            self._polling = True
            self._kernel.io_loop.call_later(0 if entry else POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        self._polling = False
        self._run_unserved()


class Lane:
    """One run's way to the main thread."""

    def __init__(self, main: MainThread) -> None:
        self._main = main
        self._context = contextvars.copy_context()
        self._parent = main.shell.get_parent() if main.can_background else None
        self._bell: queue.SimpleQueue[None] | None = None
        self._job: Job | None = None
        self._awaited = 0
        self._interrupted = False

    async def call(self, work: Callable[[], Result]) -> Result:
        """Run `work` on the main thread. Cancelling drops it, or interrupts it and waits for it to end."""
        return await self.run(lambda job: job.exposed(work))

    async def run(self, work: Callable[[Job], Result]) -> Result:
        """As `call`, for work that chooses which part of it may be interrupted."""
        job = Job(work)
        self._main._add(self, job)
        if bell := self._bell:
            bell.put(None)
        else:
            self._main._wake()
        served = False
        try:
            await job.ended.wait()
            served = self._interrupted or self._bell is not None
        except asyncio.CancelledError:
            job.cancel()
            while not job.ended.is_set():
                with suppress(asyncio.CancelledError):
                    await job.ended.wait()
            raise
        if job.by_user or isinstance(job.error, KeyboardInterrupt):
            # Whoever serves the lane is about to stop the whole run, which must not move on before that.
            await asyncio.sleep(STOP_SECONDS if served else 0)
            raise asyncio.CancelledError
        if job.error:
            raise job.error
        return cast(Result, job.result)

    def serve(self, done: Future[Any]) -> None:
        """Block the cell and run this lane's jobs until `done` is. The user's Interrupt raises KeyboardInterrupt."""
        if threading.current_thread() is not threading.main_thread():
            raise MelError("An agent must be started on the main thread. Run it from an ordinary cell.")
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._bell, self._interrupted = bell, False
        done.add_done_callback(lambda _: bell.put(None))
        try:
            with self._main._occupy(), on_sigint(self._take_signal):
                while not done.done() and not self._interrupted:
                    if entry := self._main._take(lambda lane: lane is self):
                        self._run_served(entry[1])
                    else:
                        with suppress(queue.Empty):
                            bell.get(timeout=POLL_SECONDS * 2)  # On Windows a signal does not end the wait.
        finally:
            self._bell = None
            self._main._wake()
        if self._interrupted:
            raise KeyboardInterrupt

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """Let this lane's jobs run while the current cell awaits."""
        self._awaited += 1
        self._main._wake()
        try:
            yield
        finally:
            self._awaited -= 1

    def _take_signal(self) -> None:
        if self._job:
            self._job.take_signal()
        elif self._bell:
            self._interrupted = True
            self._bell.put(None)

    def _run_served(self, job: Job) -> None:
        self._job = job
        with on_sigint(self._take_signal):  # Again, as the job before may have set a handler of its own.
            job.run()
        self._job = None
        self._interrupted |= job.by_user or (isinstance(job.error, KeyboardInterrupt) and not job.cancelled)

    def _run_in_own_cell(self, job: Job) -> None:
        shell = self._main.shell

        def run() -> None:
            # An empty context sees the parent that threads fall back on, which is the one to put back.
            latest = contextvars.Context().run(shell.get_parent)
            shell.set_parent(self._parent)
            try:
                job.run()
            finally:
                shell.set_parent(latest)

        with on_sigint(job.take_signal):
            self._context.copy().run(run if self._main.can_background else job.run)
