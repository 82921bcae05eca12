"""Schedules, one file each under MEL_HOME, and the locks that let several processes share them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from mel_jupyter.engine.record import Record
from mel_jupyter.settings import mel_home
from mel_jupyter.store.files import read_record, write_private
from mel_jupyter.store.locks import Lock


class Schedule(Record):
    format: Literal[1] = 1
    id: str
    prompt: str
    options: dict[str, Any] = {}
    every: float | None = None
    """Seconds between ticks, counted from `created`. Either this or `cron` is set."""
    cron: str | None = None
    timezone: str
    created: float
    cwd: str
    notebook: str | None = None
    cell: str | None = None
    kernel: str
    """While this kernel lives, no other fires the schedule."""
    fired: float = 0
    """Ticks up to this time are spent."""
    problem: str = ""
    """Why the last tick could not start a run."""


class Schedules:
    def __init__(self) -> None:
        self._folder = mel_home() / "schedules"

    def ids(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def get(self, name: str) -> Schedule | None:
        return read_record(self._path(name), Schedule)

    def change(self, name: str, change: Callable[[Schedule | None], Schedule | None]) -> Schedule | None:
        """Replace a schedule with what `change` makes of it, with no other process in between. None changes nothing."""
        with self._editing():
            if changed := change(self.get(name)):
                write_private(self._path(name), changed.model_dump_json(indent=1).encode())
            return changed

    def remove(self, name: str) -> None:
        with self._editing():
            self._path(name).unlink()

    def running_lock(self, name: str) -> Lock:
        return Lock(self._folder / "locks" / f"run-{name}")

    def kernel_lock(self, kernel: str) -> Lock:
        return Lock(self._folder / "locks" / f"kernel-{kernel}")

    def _editing(self) -> FileLock:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self._folder / "edit.lock")

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"
