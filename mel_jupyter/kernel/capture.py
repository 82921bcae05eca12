"""Takes the text that a snippet, its threads and its subprocesses print, and no one else's."""

import builtins
import codecs
import getpass
import io
import os
import subprocess
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar, copy_context
from typing import Any, NoReturn

from mel_jupyter.engine.tool import Write
from mel_jupyter.system import before_fork, users_shell, wait_status

_ABSENT = object()
_CHUNK_BYTES = 1 << 16
_DRAIN_SECONDS = 0.5
_active: list["Capture"] = []
# Follows work that a snippet hands to an event loop on another thread, as `%%bash` does.
_owner: ContextVar["Capture | None"] = ContextVar("capture", default=None)


def _before_fork() -> None:
    # A forked child can only reach us through the pipe.
    if _active and _active[-1].owns_thread():
        _active[-1].pipe()


before_fork(_before_fork)


def _no_input(*_: object, **__: object) -> NoReturn:
    raise EOFError("A snippet has no stdin. Use ask_user to ask the user.")


def _exit() -> NoReturn:
    raise SystemExit


class Capture(ExitStack):
    def __init__(self, shell: Any, write: Write) -> None:
        super().__init__()
        self._shell = shell
        self._write = write
        self._threads = weakref.WeakSet([threading.current_thread()])
        self._processes: list[subprocess.Popen[Any]] = []
        self._pipe: io.FileIO | None = None
        self._lock = threading.RLock()
        self._open = False
        self._outside = copy_context()

    def __enter__(self) -> "Capture":
        self._open = True
        _active.append(self)
        self.callback(self._finish)
        self.callback(_owner.reset, _owner.set(self))
        # On the streams themselves, because logging handlers hold on to them.
        for stream in {id(stream): stream for stream in (sys.stdout, sys.stderr) if stream}.values():
            self.divert(stream, "write", lambda _, text: self.write(text))
            self.divert(stream, "flush", lambda _: None)
        self.divert(threading.Thread, "start", self._start_thread)
        self.divert(subprocess.Popen, "__init__", self._start_process)
        self.divert(os, "system", lambda _, command: wait_status(self._run(command)))
        self.divert(builtins, "input", _no_input)
        self.divert(getpass, "getpass", _no_input)
        # The usual text names the cell's file, which differs from kernel to kernel.
        self.divert(warnings, "formatwarning", lambda _, text, kind, *__, **___: f"{kind.__name__}: {text}\n")
        self.replace(sys, "stdin", io.StringIO())
        self.replace(self._shell, "system", self._shell_escape)
        self.replace(self._shell, "ask_exit", _exit)
        return self

    def owns_thread(self) -> bool:
        return self._open and (_owner.get() is self or threading.current_thread() in self._threads)

    def replace(self, owner: Any, name: str, value: object) -> None:
        """Set an attribute until the capture ends."""
        previous = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)

        def put_back() -> None:
            if vars(owner).get(name) is not value:
                return  # The snippet set its own, which stays.
            if previous is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, previous)

        self.callback(put_back)

    def divert(self, owner: Any, name: str, handle: Callable[..., Any]) -> None:
        """Send the snippet's calls of a function to `handle`, which gets the original first."""
        original = getattr(owner, name)

        def diverted(*arguments: Any, **options: Any) -> Any:
            return handle(original, *arguments, **options) if self.owns_thread() else original(*arguments, **options)

        self.replace(owner, name, diverted)

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        for start in range(0, len(text), _CHUNK_BYTES):
            piece = text[start : start + _CHUNK_BYTES]
            if self._pipe and not self._pipe.closed:
                # Behind the subprocesses' output, to keep the order.
                self._pipe.write(piece.encode(errors="replace"))
            else:
                self._deliver(piece if piece.isascii() else piece.encode(errors="replace").decode())
        return len(text)

    def _deliver(self, text: str) -> None:
        if text and self._open:
            self._outside.copy().run(self._write, text)
        elif text:
            sys.stdout.write(text)

    def pipe(self) -> io.FileIO:
        with self._lock:
            if self._pipe is None:
                reading, writing = os.pipe()
                self._reader = threading.Thread(target=self._outside.run, args=(self._read, reading), daemon=True)
                self._reader.start()
                self._threads.discard(self._reader)
                self._pipe = io.FileIO(writing, "w")
            return self._pipe

    def _read(self, descriptor: int) -> None:
        with io.FileIO(descriptor) as pipe:
            for text in codecs.iterdecode(iter(lambda: pipe.read(_CHUNK_BYTES), b""), "utf-8", "replace"):
                self._deliver(text)

    def _finish(self) -> None:
        _active.remove(self)
        if self._pipe:
            self._pipe.close()
            # A child left in the background holds the pipe open. What it prints later goes to the notebook.
            self._reader.join(_DRAIN_SECONDS)
        self._open = False

    def _start_thread(self, start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        self._threads.add(thread)
        start(thread)

    def _start_process(self, start: Callable[..., None], process: Any, *arguments: Any, **options: Any) -> None:
        for position, name in enumerate(("stdin", "stdout", "stderr"), 3):
            if len(arguments) <= position and options.get(name) in (None, sys.stdin, sys.stdout, sys.stderr):
                options[name] = subprocess.DEVNULL if name == "stdin" else self.pipe()
        start(process, *arguments, **options)
        self._processes = [*(running for running in self._processes if running.returncode is None), process]

    def _run(self, command: str, executable: str | None = None) -> int:
        return subprocess.call(command, shell=True, executable=executable)

    def _shell_escape(self, command: str) -> None:
        """`!command`. IPython's own waits on a terminal, keeps all the output in memory and swallows interrupts."""
        status = self._shell.user_ns["_exit_code"] = self._run(self._shell.var_expand(command, depth=1), users_shell())
        if status:
            self.write(f"[exit status {status}]\n")

    def kill_processes(self) -> None:
        """End the snippet's subprocesses and theirs, while those can still be found."""
        for process in self._processes:
            import psutil

            with suppress(psutil.Error):
                root = psutil.Process(process.pid) if process.returncode is None else None
                for member in [root, *root.children(recursive=True)] if root else ():
                    with suppress(psutil.Error):
                        member.kill()
