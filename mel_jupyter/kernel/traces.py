"""Notes the files that a snippet writes and the programs that it starts, which undo can only name."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from mel_jupyter.kernel.kinds import is_library_file
from mel_jupyter.kernel.undo.graph import names_in

MOST_FILES = 20
_PATH_ARGUMENTS = {"open": (0,), "os.remove": (0,), "os.rmdir": (0,), "os.truncate": (0,), "os.rename": (0, 1)}
_WATCHED = frozenset({*_PATH_ARGUMENTS, "subprocess.Popen"})
_NOT_THE_USERS = frozenset({"__pycache__", ".cache", "Caches", ".matplotlib", ".ipython", ".mel"})
# matplotlib runs these when it is first imported.
_FONT_FINDERS = ("fc-list", "system_profiler")
# These write from compiled code, which raises no audit event.
_UNSEEN_WRITER = re.compile(r"(write|sink)_(?!text|bytes)\w+|to_(parquet|feather|orc|hdf|netcdf|zarr|file)|save_model")
_listeners: list[Callable[[str, tuple[Any, ...]], None]] = []


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so there is one, added when it is first needed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event in _WATCHED:
            _listeners[-1](event, arguments)

    sys.addaudithook(hook)


def _users_file(path: str, folder: Path) -> str | None:
    file = Path(path)
    if is_library_file(path) or not _NOT_THE_USERS.isdisjoint(file.parts):
        return None
    if file.is_relative_to(folder):
        return str(file.relative_to(folder))
    return None if file.is_relative_to(tempfile.gettempdir()) or path.startswith(("/dev/", "/proc/")) else path


@contextmanager
def tracing(codes: Iterable[CodeType], owns_thread: Callable[[], bool], found: dict[str, str]) -> Iterator[None]:
    """Adds to `found` what undo will have to leave, each with the reason."""
    paths: dict[str, None] = {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if not owns_thread() or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        if event == "subprocess.Popen" and arguments[0] not in _FONT_FINDERS:
            found["Programs that snippets ran"] = "their effects cannot be undone"
        for index in _PATH_ARGUMENTS.get(event, ()):
            if not isinstance(arguments[index], int):
                paths[str(Path(os.fsdecode(arguments[index])).absolute())] = None

    _listen()
    _listeners.append(note)
    try:
        yield
    finally:
        _listeners.remove(note)
        with suppress(OSError):  # The snippet may have removed the working directory.
            folder = Path.cwd()
            files = [file for path in list(paths) if (file := _users_file(path, folder))]
            found.update({f"File {file}": "a snippet wrote or removed it" for file in files[:MOST_FILES]})
            if len(files) > MOST_FILES:
                found["More files"] = "snippets wrote or removed them"
        for name in sorted(name for code in codes for name in names_in(code) if _UNSEEN_WRITER.fullmatch(name)):
            found[f"Files from {name}"] = "a snippet may have written them"
