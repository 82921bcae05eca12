"""A run's events as JSON Lines. One kernel at a time appends, and nothing that was written is ever rewritten."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mel_jupyter.engine import events as e
from mel_jupyter.errors import MelError
from mel_jupyter.store.locks import Lock
from mel_jupyter.system import EXACT_FILE

_BYTES_PER_CHATTY_EVENT = 250


@cache
def event_adapter() -> TypeAdapter[e.Event]:
    return TypeAdapter(e.Event)


class JournalFile:
    """Implements `engine.log.Journal`."""

    def __init__(self, path: Path, event_cap: int) -> None:
        self.path = path
        self.torn = False
        """The file ended in part of a line when it was read."""
        self._lock = Lock(path.parent.parent / "locks" / path.stem)
        self._event_cap = event_cap
        self._chatty_events = self._chatty_bytes = 0
        self._trimmed = False
        self._size = 0
        self._backlog = bytearray()
        self._descriptor: int | None = None

    def read(self) -> Iterator[e.Event]:
        """The events on disk. Read them all before appending."""
        self._size = self._chatty_events = self._chatty_bytes = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    self.torn = True
                    return
                event = self._parse(line, number)
                self._size += len(line)
                self._count(event, len(line))
                yield event

    @property
    def in_use(self) -> bool:
        return self._lock.is_taken()

    @property
    def behind(self) -> bool:
        """Whether some events could not be written yet."""
        return bool(self._backlog)

    @property
    def outdated(self) -> bool:
        """Whether another kernel has added events since this one last read or wrote."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._size)
                return file.readline().endswith(b"\n")
        except OSError:
            return False

    def claim(self) -> None:
        """Become the one writer, until `release`."""
        with suppress(OSError):  # a full disk is reported at the first checkpoint
            if not self._lock.acquire(wait=1):
                raise MelError(f"Run {self.path.stem} is going on in another kernel. Stop it there first.")
        if self.outdated:
            self._lock.release()
            raise MelError(f"Another kernel has carried this run on. See it with `%mel show {self.path.stem}`.")

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        self._lock.release()

    def append(self, event: e.Event, line: str) -> None:
        if e.is_chatty(event):
            if self._trimmed:
                return
            if self._chatty_events >= self._event_cap or self._chatty_bytes > self._event_cap * _BYTES_PER_CHATTY_EVENT:
                event = e.Trimmed()
                line = event.model_dump_json()
        self._count(event, len(line))
        self._backlog += line.encode() + b"\n"
        with suppress(OSError):
            self.commit(durable=False)

    def commit(self, *, durable: bool) -> None:
        if self._backlog and self._descriptor is None:
            self._descriptor = self._open()
        if self._descriptor is None:
            return
        while self._backlog:
            written = os.write(self._descriptor, self._backlog)
            self._size += written
            del self._backlog[:written]
        if durable:
            os.fsync(self._descriptor)

    def _open(self) -> int:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_APPEND | EXACT_FILE
        if self._size and not self.path.exists():
            raise OSError(errno.ENOENT, "it has been deleted")
        if self.outdated:
            raise OSError(errno.ESTALE, "another kernel has carried the run on")
        descriptor = os.open(self.path, flags | os.O_CREAT, 0o600)
        # Drops a torn last line. It is no event, and nothing was done on the strength of it.
        os.ftruncate(descriptor, self._size)
        return descriptor

    def _count(self, event: e.Event, size: int) -> None:
        if e.is_chatty(event):
            self._chatty_events += 1
            self._chatty_bytes += size
            self._trimmed |= isinstance(event, e.Trimmed)

    def _parse(self, line: bytes, number: int) -> e.Event:
        if number == 1:
            with suppress(ValueError, KeyError, TypeError):
                if json.loads(line)["format"] > e.FORMAT:
                    raise MelError(f"{self.path} was written by a newer mel-jupyter. Upgrade to open it.")
        try:
            return event_adapter().validate_json(line)
        except ValidationError as error:
            raise MelError(
                f"Line {number} of {self.path} is damaged ({error.errors()[0]['msg']}). "
                "Restore the file, or cut it off before that line to keep the run up to there."
            ) from None


class NoJournal(JournalFile):
    """For a run that only rehearses, as `%mel context` and `%mel doctor` do."""

    def __init__(self) -> None:
        super().__init__(Path(os.devnull), 0)

    def append(self, event: e.Event, line: str) -> None:
        pass
