"""Starting and ending a command's processes."""

import atexit
import functools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mel_jupyter.system import find_program

if TYPE_CHECKING:
    import psutil

COMMAND_LINE_CHARS = 30_000 if sys.platform == "win32" else 200_000
if sys.platform == "win32":
    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    OWN_GROUP: dict[str, Any] = {"start_new_session": True}
    """Options for `Popen`. The kernel's Interrupt goes to the kernel's whole group, and so misses such a child."""
_GRACE_SECONDS = 0.5
# Nobody can answer a pager or a prompt, and ipykernel sets some of these for its own display.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "MPLBACKEND": "agg",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
}
_COLOURS = ("CLICOLOR", "CLICOLOR_FORCE", "FORCE_COLOR")


def find_bash() -> str | None:
    if sys.platform == "win32":
        # The bash on PATH there is often WSL's, which is another machine.
        git = find_program("git")
        beside_git = (folder / "bin" / "bash.exe" for folder in Path(git or "").parents[1:3])
        return next((str(bash) for bash in beside_git if bash.is_file()), None)
    return find_program("bash")


def shell_call(bash: str | None, command: str) -> tuple[list[str] | str, dict[str, str]]:
    """The arguments and the extra environment that run exactly `command`. A string is for the system's shell."""
    if sys.platform == "win32":
        # Git's bash halves the backslashes in an argument, and cuts off a long one.
        return ([bash, "-c", 'eval "$MEL_COMMAND"'], {"MEL_COMMAND": command}) if bash else (command, {})
    # It first gives its id to the watchdog, whose pipe is its stdin. The kernel might not live to do that.
    shell = bash or "/bin/sh"
    return [shell, "-c", 'echo $$ >&0; exec "$0" -c "$1" </dev/null', shell, command], {}


def tied_to_kernel(argv: list[str]) -> list[str]:
    """For a program that someone else starts in a session of its own. On Windows, the MCP SDK uses a job object."""
    if sys.platform == "win32":
        return argv
    watch = "while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -s KILL -- -$$"
    return ["/bin/sh", "-c", f'({watch}) </dev/null >/dev/null 2>&1 & exec "$@"', "sh", *argv]


class ProcessTree:
    """A shell with no stdin and no terminal, and all that it starts."""

    def __init__(self, command: str, folder: Path, output: int) -> None:
        arguments, extra = shell_call(find_bash(), command)
        self._watchdog = None
        if sys.platform != "win32":
            # Its stdin closes with no second line only if this process dies first.
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", 'read pid && [ "$pid" ] && { read line || kill -s KILL -- -$pid; }'],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.shell = subprocess.Popen(
            arguments,
            shell=isinstance(arguments, str),
            cwd=folder,
            env=_environment() | extra,
            stdin=(self._watchdog and self._watchdog.stdin) or subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **OWN_GROUP,
        )

    def release(self) -> None:
        """Once the shell has ended, what it left in the background is the user's."""
        if self._watchdog:
            self._watchdog.communicate(b"\n")

    def end(self) -> None:
        """Blocks briefly, so that programs such as git can remove their lock files."""
        import psutil

        members = self._members()
        for process in members:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, members)) and time.monotonic() < deadline:
            time.sleep(0.01)
        members += self._members()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.shell.pid, signal.SIGKILL)
        for process in members:
            with suppress(psutil.Error):
                process.kill()

    def _members(self) -> list["psutil.Process"]:
        """Descendants may have left the shell's session, and members of the session may have lost their parent."""
        import psutil

        pids = [self.shell.pid] if self.shell.returncode is None else []
        if sys.platform != "win32":
            for pid in psutil.pids():
                with suppress(OSError):
                    pids += [pid] if pid and os.getsid(pid) == self.shell.pid else []
        members: dict[psutil.Process, None] = {}
        for pid in pids:
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)) not in members:
                    members |= dict.fromkeys([process, *process.children(recursive=True)])
        return list(members)


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _COLOURS}
    return kept | _UNATTENDED | {"PATH": os.pathsep.join([*_python_folders(), kept.get("PATH", os.defpath)])}


@functools.cache
def _python_folders() -> list[str]:
    """Where `python` and `pip` are the kernel's own. Some environments have no program of either name."""
    folder = Path(sys.executable).parent
    if sys.platform == "win32":
        return [str(folder), str(folder / "Scripts")]
    if (folder / "pip").exists() and (folder / "python").resolve() == Path(sys.executable).resolve():
        return [str(folder)]
    launchers = Path(tempfile.mkdtemp(prefix="mel-"))
    atexit.register(shutil.rmtree, launchers, ignore_errors=True)
    for name, arguments in {"python": "", "python3": "", "pip": "-m pip", "pip3": "-m pip"}.items():
        (launchers / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (launchers / name).chmod(0o700)
    return [str(launchers), str(folder)]
