"""Takes back or reapplies a run's file edits, and never overwrites anyone else's."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mel_jupyter.engine.actions import FileChange
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.tool import ToolError
from mel_jupyter.store.blobs import blob_name
from mel_jupyter.tools.disk import FileChanged, read_whole, swap
from mel_jupyter.tools.places import Places
from mel_jupyter.tools.text import printable


def revert_files(
    changes: Sequence[FileChange],
    blobs: Blobs,
    direction: Literal["undo", "redo"],
    root: Path,
    *,
    trusted: bool = False,
) -> tuple[list[str], dict[str, str]]:
    """Blocks. Returns the files restored, and those left with the reason, named relative to `root`.

    A file that someone else changed between two edits goes back as far as that change, and is in both.
    """
    by_path: dict[str, list[FileChange]] = {}
    for change in changes:
        by_path.setdefault(change.path, []).append(change)
    restored, left = [], {}
    for name, edits in by_path.items():
        path = Path(name)
        shown = printable(path.relative_to(root).as_posix() if path.is_relative_to(root) else name)
        versions = _versions(edits)
        try:
            if not path.is_absolute() or not (trusted or _is_ordinary(path, root, blobs)):
                left[shown] = "this run was recorded elsewhere, so it may change only ordinary files of the workspace"
                continue
            if _restore(path, versions, versions[-1 if direction == "undo" else 0], blobs):
                restored.append(shown)
            if direction == "undo" and versions[-1] != edits[0].before:
                left[shown] = "it was also changed between the run's edits; that change and the edits before it stay"
        except FileChanged:
            left[shown] = "it has changed since"
        except (OSError, ValueError, ToolError) as error:
            left[shown] = getattr(error, "strerror", None) or str(error)
    return restored, left


def _versions(edits: Sequence[FileChange]) -> list[str | None]:
    """The contents that only these edits lie between, newest first. An edit that was never applied links to none."""
    versions: list[str | None] = [edits[-1].after]
    for edit in reversed(edits):
        if edit.after == versions[-1]:
            versions.append(edit.before)
    return versions


def _is_ordinary(path: Path, root: Path, blobs: Blobs) -> bool:
    return not Places(root, blobs).locate(str(path)).guarded


def _restore(path: Path, versions: Sequence[str | None], wanted: str | None, blobs: Blobs) -> bool:
    if Path(os.path.realpath(path)) != path:
        raise FileChanged
    current = read_whole(path)
    name = None if current is None else blob_name(current)
    if name == wanted:
        return False
    if name not in versions:
        raise FileChanged
    data = None if wanted is None else blobs.get(wanted)
    if wanted is not None and data is None:
        raise OSError("its backup is gone")
    if current is not None and blobs.get(blob_name(current)) is None:
        blobs.put(current)
    swap(path, current, data)
    return True
