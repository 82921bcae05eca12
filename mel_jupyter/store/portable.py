"""Takes out of a text what belongs to one machine or one kernel, and nothing that could be data."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from mel_jupyter.store.workspace import Workspace

# Each pattern begins with plain text, which a search finds far faster than a choice between patterns.
_ACCIDENTS = [
    (re.compile(r" at 0x[0-9a-fA-F]{6,16}>"), " at 0x…>"),
    (re.compile(r"ipykernel_\d+[/\\]+\d+\.py"), "ipykernel/cell.py"),
    (re.compile(r"<ipython-input-\d+-[0-9a-f]+>"), "<ipython-input>"),
    (re.compile(r"Cell In\[\d+\]"), "Cell In[…]"),
]


def without_accidents(text: str) -> str:
    """Without the addresses of objects, and the numbers that a kernel gives to cells."""
    for pattern, stand_in in _ACCIDENTS:
        text = pattern.sub(stand_in, text)
    return text


class Aliases:
    """Folders, and what to write in place of each. They are also found inside JSON, and inside JSON inside JSON."""

    def __init__(self, names: Mapping[Path, str]) -> None:
        spellings: dict[str, str] = {}
        for folder, name in names.items():
            if folder.is_absolute() and folder.name:
                escaped = [json.dumps(str(folder), ensure_ascii=only)[1:-1] for only in (True, False)]
                twice = [text.replace("\\", "\\\\") for text in escaped]
                spellings |= dict.fromkeys([str(folder), folder.as_posix(), *escaped, *twice], name)
        self._patterns = [(_whole(text), spellings[text]) for text in sorted(spellings, key=len, reverse=True)]

    @classmethod
    def around(cls, cwd: Path) -> "Aliases":
        """Paths inside the workspace become relative, so that they work in a copy of it."""
        names = {Path.home(): "~", Path(sys.base_prefix): "<python>", Path(sys.prefix): "<python>"}
        if cwd.is_absolute():
            root = Workspace.around(cwd).root
            folders = [cwd, *(parent for parent in cwd.parents if parent.is_relative_to(root))]
            names |= {folder: "/".join([".."] * depth) or "." for depth, folder in enumerate(folders)}
        return cls(names)

    def hide(self, text: str) -> str:
        for pattern, name in self._patterns:
            text = pattern.sub(name, text)
        return text


def _whole(folder: str) -> re.Pattern[str]:
    """Not the middle of a longer path, nor the start of a longer name. An escaped line break may come before it."""
    text = re.escape(folder)
    return re.compile(rf"{text}(?:(?<![\w.~-]{text})|(?<=\\[nt]{text}))(?![\w-]|\.\w)")
