"""A workspace's runs: their journals, blobs and recorded replies, under `.mel/`."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import apply_unwritten, fold
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.settings import Settings, mel_home
from mel_jupyter.store.blobs import BLOB_NAME, BlobStore
from mel_jupyter.store.files import write_private
from mel_jupyter.store.journal import JournalFile
from mel_jupyter.store.workspace import STORE_NAME

_MEASURE_EVERY_SECONDS = 60


def new_run_id() -> str:
    """Ids sort by time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{secrets.token_hex(1)}"


def until(events: Iterable[e.Event], structural: int) -> Iterator[e.Event]:
    """The events of a run as it stood after that many structural ones."""
    for event in events:
        yield event
        structural -= not e.is_chatty(event)
        if structural <= 0:
            return


class RunStore:
    def __init__(self, root: Path) -> None:
        self._here = root / STORE_NAME
        self._away = mel_home() / "workspaces" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self._measured = 0.0
        away = self._here_is_linked() or (self._away.is_dir() and not self._here_is_usable())
        self._use(self._away if away else self._here)

    def _use(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = BlobStore(folder / "blobs")
        self.replies = folder / "replies"

    def _here_is_linked(self) -> bool:
        """A link, which a cloned repository can hold, would have us write and delete files somewhere else."""
        return any((self._here / name).is_symlink() for name in ("", "runs", "blobs", "replies", "locks"))

    def _here_is_usable(self) -> bool:
        writable = os.access(self._here if self._here.exists() else self._here.parent, os.W_OK | os.X_OK)
        return writable and not self._here_is_linked()

    def prepare(self, settings: Settings) -> str | None:
        """Make ready for a new run. Returns a notice if runs are not kept where people expect."""
        if self.folder == self._here and not (self._here_is_usable() and self._create(self._here)):
            self._use(self._away)
        if self.folder == self._away and not self._create(self._away):
            raise MelError(f"Neither {self._here} nor {self._away} can be written. Free some space, or set MEL_HOME.")
        self._check_room(settings.store_mb)
        return (
            None if self.folder == self._here else f"{self._here} cannot be written, so runs are kept in {self._away}."
        )

    @staticmethod
    def _create(folder: Path) -> bool:
        try:
            if not (folder / ".gitignore").exists():
                write_private(folder / ".gitignore", b"*\n")
            folder.chmod(0o700)
        except OSError:
            return False
        return True

    def _check_room(self, limit_mb: int) -> None:
        if self.blobs.room <= 0 or not self._measured or time.monotonic() - self._measured > _MEASURE_EVERY_SECONDS:
            self.blobs.room, self._measured = limit_mb * 10**6 - _size(self.folder), time.monotonic()
        if self.blobs.room <= 0:
            raise MelError(
                f"{self.folder} has reached its limit of {limit_mb} MB. Nothing is deleted unasked: "
                "`%mel clean --keep 20` removes older runs, or raise MEL_STORE_MB."
            )

    def ids(self) -> list[str]:
        """Newest first."""
        try:
            names = os.listdir(self.folder / "runs")  # noqa: PTH208  (a Path for each of thousands is slow)
        except OSError:
            return []
        return sorted((name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl")), reverse=True)

    def find(self, name: str) -> str:
        """The id that `name` is, begins or ends."""
        found = [run for run in self.ids() if run.startswith(name) or run.endswith(name)]
        if len(found) != 1:
            problem = f"{len(found)} runs match" if found else "No run matches"
            raise MelError(f"{problem} {name!r}. `%mel runs` lists their ids.")
        return found[0]

    def journal(self, run: str, event_cap: int = 0) -> JournalFile:
        return JournalFile(self.folder / "runs" / f"{Path(run).name}.jsonl", event_cap)

    def started(self, run: str) -> e.Started:
        """Reads one line only."""
        return load(self.journal(run), 1).started

    def clean(self, keep: int) -> tuple[int, int]:
        """Delete all but the newest `keep` runs and what only they used. Returns the runs and bytes that went."""
        before, journals = _size(self.folder), [self.journal(run) for run in self.ids()]
        old = [journal for journal in journals[keep:] if not journal.in_use]
        kept = [journal for journal in journals if journal not in old]
        for journal in old:
            journal.path.unlink()
            (self.folder / "locks" / journal.path.stem).unlink(missing_ok=True)
        used = {name[0] for journal in kept for name in BLOB_NAME.finditer(journal.path.read_text("latin-1"))}
        # A live run may have stored a blob that its journal does not name yet.
        live_since = min((_began(journal) for journal in kept if journal.in_use), default=time.time())
        kept_since = min(map(_began, kept), default=time.time())
        for folder, since in ((self.blobs.folder, live_since), (self.replies, kept_since)):
            for path in folder.rglob("*") if not folder.is_symlink() else ():
                if path.is_file() and path.name not in used and path.stat().st_mtime < since:
                    path.unlink()
        self._measured = 0
        return len(old), before - _size(self.folder)


def load(journal: JournalFile, structural: int | None = None) -> RunState:
    """A run as it stands, or as it stood. One that died with its kernel comes back paused."""
    was_in_use = journal.in_use
    try:
        state = fold(journal.read() if structural is None else until(journal.read(), structural))
    except OSError as error:
        raise MelError(f"Cannot read {journal.path}: {error.strerror}.") from None
    except (ValueError, LookupError) as error:
        raise MelError(f"{journal.path} is damaged: its events do not add up to a run ({error}).") from None
    if state.active and structural is None and not was_in_use and not journal.in_use:
        torn = " The last line of its journal was cut short, and is left out." if journal.torn else ""
        message = f"The kernel ended during this run.{torn}"
        apply_unwritten(state, e.Ended(time=state.updated, status="paused", cause="killed", message=message))
    return state


def _began(journal: JournalFile) -> float:
    with suppress(MelError, StopIteration):
        return next(journal.read()).time - 1
    return 0


def _size(folder: Path | str) -> int:
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                total += _size(entry.path) if entry.is_dir(follow_symlinks=False) else entry.stat().st_size
    return total
