"""All that differs between POSIX and Windows. No other part of the package asks which one it is on."""

import asyncio
import ntpath
import os
import select
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import _winapi
    import msvcrt

    # The selector loop that ipykernel chooses there cannot start a subprocess.
    EventLoop = asyncio.ProactorEventLoop
    EXACT_FILE = os.O_BINARY
else:
    EventLoop = asyncio.SelectorEventLoop
    EXACT_FILE = os.O_NOFOLLOW
    """A flag for `os.open`: these bytes, in this file and not one that it links to."""


def find_program(name: str) -> str | None:
    """Never one in the working directory, where Windows looks first and a cloned repository could put its own."""
    file = f"{name}.exe" if sys.platform == "win32" else name
    folders = filter(Path.is_absolute, map(Path, os.get_exec_path()))
    return next(filter(None, (shutil.which(str(folder / file)) for folder in folders)), None)


def relative(path: Path | str) -> str:
    """From the working directory, unless that is on another drive or is gone."""
    with suppress(ValueError, OSError):
        return os.path.relpath(path)
    return str(path)


def is_another_machine(name: str, root: Path) -> bool:
    """Windows signs in to the machine in `\\\\machine\\share` as soon as such a path is so much as looked at."""
    if sys.platform == "win32":
        drive = ntpath.splitdrive(name)[0].replace("/", "\\").lower()
        names_a_share = drive.startswith("\\\\") or name.replace("/", "\\").startswith("\\??\\")
        return names_a_share and drive != ntpath.splitdrive(root)[0].lower()
    return False


def keep_owner(path: Path, original: os.stat_result) -> None:
    if sys.platform != "win32":
        made = path.stat()
        if (made.st_uid, made.st_gid) != (original.st_uid, original.st_gid):
            os.chown(path, original.st_uid, original.st_gid)


def has_input(descriptor: int, seconds: float) -> bool:
    """Whether a file or a pipe can be read within that time."""
    if sys.platform == "win32":
        deadline = time.monotonic() + seconds
        # There, `select` takes only sockets. Peeking fails on a file and on a closed pipe, and neither would block.
        with suppress(OSError):
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        return True
    else:  # noqa: RET505 (mypy needs it, to skip the other platform's half)
        return bool(select.select([descriptor], [], [], seconds)[0])


def interrupt_main_thread() -> None:
    # Both wake a sleeping main thread, which `_thread.interrupt_main` does not.
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def before_fork(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=action)


def wait_status(exit_code: int) -> int:
    """What `os.system` returns for it."""
    return exit_code if sys.platform == "win32" else exit_code << 8


def users_shell() -> str | None:
    """The shell of IPython's `!`. None is the system's own."""
    return None if sys.platform == "win32" else os.environ.get("SHELL")
