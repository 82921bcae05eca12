"""Which files a search of a folder covers, in an order that is the same on every machine."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mel_jupyter.engine.tool import InvalidCall
from mel_jupyter.store.workspace import STORE_NAME
from mel_jupyter.tools.places import SECRETS, Place, Places, is_secret_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

BOOKKEEPING = frozenset({".git", STORE_NAME, ".ipynb_checkpoints", "__pycache__", ".DS_Store", ".virtual_documents"})
_PACKAGE_FOLDER_MARKS = ("pyvenv.cfg", "conda-meta")
_MOST_GLOBS = 100

Rules = tuple[tuple[int, "GitIgnoreSpec"], ...]
"""Ignore files, outermost first, each with the length of its folder's path."""


@dataclass
class Walk:
    places: Places
    start: Place
    glob: str | None = None
    ignored: bool = False
    """Whether an ignore file has kept anything out so far."""

    def files(self) -> Iterator[str]:
        """Absolute paths. Private files are left out, unless they are private for the reason that was approved."""
        wanted = _globs(self.glob) if self.glob else None
        prefix = len(os.path.join(self.start.path, ""))  # noqa: PTH118
        pending = [(self.start.path, self._inherited_rules())]
        while pending:
            folder, rules = pending.pop()
            rules += _rules_in(folder)
            folders = []
            for entry in _entries(folder):
                if entry.is_dir(follow_symlinks=False):
                    if self._enters(entry, rules):
                        folders.append((Path(entry.path), rules))
                # As with rg, naming files by a glob overrides the ignore files: data is often ignored by its ending.
                elif self._is_open_to_search(entry) and (
                    wanted.match_file(entry.path[prefix:]) or wanted.match_file(self.shown(entry.path))
                    if wanted
                    else not self._ignores(rules, entry.path)
                ):
                    yield entry.path
            pending += reversed(folders)

    def shown(self, file: str) -> str:
        inner = file[len(str(self.start.path)) :].replace(os.sep, "/").lstrip("/")
        return inner if self.start.shown == "." else f"{self.start.shown}/{inner}".rstrip("/")

    def _enters(self, entry: os.DirEntry[str], rules: Rules) -> bool:
        folder = Path(entry.path)
        if entry.name == "node_modules" or any(os.path.lexists(folder / mark) for mark in _PACKAGE_FOLDER_MARKS):
            return False
        return self.places.why_private(folder) in (None, self.start.private) and not self._ignores(rules, f"{folder}/")

    def _is_open_to_search(self, entry: os.DirEntry[str]) -> bool:
        if entry.is_symlink():
            return os.path.isfile(entry) and self.places.locate(entry.path).private is None  # noqa: PTH113
        if not entry.is_file():
            return False
        # Its folder has passed, so only these few names can make it private, and the full check is slow.
        if entry.name.startswith(".") or entry.name == "config" or is_secret_file(entry.name):
            return self.start.private == SECRETS or self.places.why_private(Path(entry.path)) != SECRETS
        return True

    def _ignores(self, rules: Rules, path: str) -> bool:
        ignored = _is_ignored(rules, path)
        self.ignored |= ignored
        return ignored

    def _inherited_rules(self) -> Rules:
        above = [folder for folder in reversed(self.start.path.parents) if folder.is_relative_to(self.places.root)]
        rules = tuple(rule for folder in above for rule in _rules_in(folder))
        # Whoever names an ignored folder wants it searched.
        return () if _is_ignored(rules, str(self.start.path / "any")) else rules


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return sorted((entry for entry in found if entry.name not in BOOKKEEPING), key=lambda entry: entry.name)
    except OSError:
        return []


def _is_ignored(rules: Rules, path: str) -> bool:
    for length, spec in reversed(rules):
        if (verdict := spec.check_file(path[length:]).include) is not None:
            return verdict
    return False


def _rules_in(folder: Path) -> Rules:
    from pathspec import GitIgnoreSpec

    file = folder / ".gitignore"
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib raises in a folder that is closed to us)
        return ()
    lines = []
    with suppress(OSError):
        for line in file.read_text("utf-8-sig", "replace").splitlines():
            with suppress(ValueError):  # Git skips a malformed line.
                GitIgnoreSpec.from_lines([line], backend="simple")
                lines.append(line)
    return ((len(str(file)) - len(file.name), GitIgnoreSpec.from_lines(lines)),)


def _globs(glob: str) -> "GitIgnoreSpec":
    """In the syntax of .gitignore, with `{a,b}` and a leading `!` as rg has them."""
    from pathspec import GitIgnoreSpec

    pending = [glob.removeprefix("./")]
    globs: list[str] = []
    while pending and len(pending) + len(globs) <= _MOST_GLOBS:
        before, brace, after = (whole := pending.pop()).partition("}")
        head, opening, choices = before.rpartition("{")
        if brace and opening:
            pending += [head + choice + after for choice in choices.split(",")]
        else:
            globs.append(whole)
    with suppress(ValueError):
        if not pending:
            return GitIgnoreSpec.from_lines(["*", *globs] if glob.startswith("!") else globs)
    raise InvalidCall(f"The glob {glob} cannot be used. Try a form such as *.py or data/**/*.{{csv,tsv}}.")
