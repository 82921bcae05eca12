"""Reading and replacing the user's own files."""

import glob
import os
import secrets
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mel_jupyter.engine.tool import ToolError
from mel_jupyter.system import keep_owner

WHOLE_FILE_BYTES = 64_000_000
"""A larger file is read as a stream, and is not edited."""

_writing = threading.Lock()


class FileChanged(Exception):
    """The file is not as it was when the write was planned."""


@contextmanager
def reported(verb: str, shown: str) -> Iterator[None]:
    """The system's own message would hold an absolute path."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {verb} {shown}: {error.strerror or error}.") from None


def size_of(path: Path) -> int:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        # Opening a pipe or a device can block for ever.
        raise OSError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
    return status.st_size


def size_in_words(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def read_whole(path: Path) -> bytes | None:
    """None where there is no such file."""
    try:
        if size_of(path) > WHOLE_FILE_BYTES:
            raise OSError(f"it is larger than {size_in_words(WHOLE_FILE_BYTES)}, so it needs Python or a command")
        return path.read_bytes()
    except FileNotFoundError:
        return None


def swap(path: Path, before: bytes | None, after: bytes | None) -> None:
    """Replace the content `before` with `after`, where None is no file. `path` has no links in it."""
    with _writing:
        if Path(os.path.realpath(path)) != path or read_whole(path) != before:
            raise FileChanged
        if before is not None and not os.access(path, os.W_OK):
            raise OSError("it is read-only")
        if after is None:
            path.unlink()
        elif before is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_beside(path, after, None)
        elif (status := path.stat()).st_nlink > 1:
            _write_in_place(path, before, after)
        else:
            try:
                _write_beside(path, after, status)
            except PermissionError:
                # The folder is closed to us, or the file is someone else's and has to stay so.
                _write_in_place(path, before, after)
        if path.suffix == ".py":
            _drop_bytecode(path)


def _drop_bytecode(source: Path) -> None:
    """Python would go on running it after an edit that keeps the file's size and comes within the same second."""
    with suppress(OSError):
        for compiled in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
            compiled.unlink()


def _write_beside(path: Path, data: bytes, original: os.stat_result | None) -> None:
    draft = path.with_name(f".mel-{secrets.token_hex(6)}")
    mode = 0o600 if original else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if original:
            keep_owner(draft, original)
            shutil.copystat(path, draft)
            os.utime(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_in_place(path: Path, before: bytes, after: bytes) -> None:
    def overwrite(data: bytes) -> None:
        with path.open("r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())

    try:
        overwrite(after)
    except OSError:
        overwrite(before)
        raise
