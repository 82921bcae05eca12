"""One snippet from start to end: run it, take its output, and record what it changed."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from mel_jupyter.engine.actions import Table
from mel_jupyter.engine.tool import Write
from mel_jupyter.kernel.capture import Capture
from mel_jupyter.kernel.diff import Difference
from mel_jupyter.kernel.displays import Displays, Picture
from mel_jupyter.kernel.job import Job
from mel_jupyter.kernel.kinds import is_definition, is_users_module
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.kernel.snippet import Snippet, own_event_loop
from mel_jupyter.kernel.tracebacks import short_traceback
from mel_jupyter.kernel.traces import tracing
from mel_jupyter.kernel.undo.states import MISSING

MOST_DIFFERENCES = 30


@dataclass
class Execution:
    """Filled in as it runs, so that it tells what happened even after a stop."""

    namespace: Namespace
    run_id: str
    code: str
    write: Write
    undo_bytes: int
    started: bool = False
    error: str = ""
    """The type of the exception that ended it."""
    traceback: str = ""
    finished_code: str = ""
    displays: list[Picture | Table] = field(default_factory=list)
    displays_left_out: int = 0
    differences: list[Difference] = field(default_factory=list)
    differences_left_out: int = 0
    unchanged: list[str] = field(default_factory=list)
    """The variables that it wrote into to no effect."""

    def run(self, job: Job) -> None:
        shell = self.namespace.shell
        try:
            snippet = Snippet(shell, self.code)
        except Exception as error:
            self._fail(error)
            return
        with self.namespace.history.recording(self.run_id, snippet.codes, self.undo_bytes) as snapshot:
            capture = Capture(shell, lambda text: job.shielded(self.write, text))
            traces = tracing(snippet.codes, capture.owns_thread, snapshot.effects)
            with shell.builtin_trap, own_event_loop(), capture, traces:
                displays = Displays(shell, capture)
                # Some magics, and a `__repr__` that fails, show their error in place of raising it.
                capture.divert(shell, "showtraceback", self._fail_shown)
                job.on_interrupt = capture.kill_processes
                self.started = True
                self._attempt(job, snippet, lambda: displays.show(snippet.run()))
                self._attempt(job, snippet, displays.show_figures)
                displays.close_figures()
            self.displays, self.displays_left_out = displays.items, displays.left_out
        names = [
            name for name in snapshot.affected() if not _is_import(shell.user_ns.get(name), name in snapshot.bindings)
        ]
        if not self.error:
            self.unchanged = [name for name in snippet.targets if name not in names and snapshot.sees_all_of(name)]
        self.differences_left_out = max(len(names) - MOST_DIFFERENCES, 0)
        self.differences = [
            Difference(name, snapshot, shell.user_ns.get(name, MISSING)) for name in names[:MOST_DIFFERENCES]
        ]

    def _attempt(self, job: Job, snippet: Snippet, work: Callable[[], object]) -> None:
        try:
            job.exposed(work)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                self._fail(error)
                self.finished_code = self.finished_code or snippet.finished_before(error)

    def _fail_shown(self, _: object, exc_tuple: Any = None, *__: object, **___: object) -> None:
        if error := (exc_tuple or sys.exc_info())[1]:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self.error:
            self.error, self.traceback = type(error).__name__, short_traceback(error)


def _is_import(value: Any, was_bound: bool) -> bool:
    """An import is no change to data, unless it takes the name of something else."""
    return type(value) is ModuleType or (
        is_definition(value) and not was_bound and not is_users_module(value.__module__)
    )
