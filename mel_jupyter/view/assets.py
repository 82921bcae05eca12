"""The stylesheet and script, made small because a notebook saves them once for each card."""

import re
from functools import cache

from mel_jupyter.shipped import shipped

_COMMENTS_AND_INDENTS = re.compile(r"/\*.*?\*/|^ *//[^\n]*|^ +", re.DOTALL | re.MULTILINE)


def _read(*names: str) -> str:
    source = "\n".join((shipped("js") / name).read_text("utf-8") for name in names)
    return re.sub(r"\n\s+", "\n", _COMMENTS_AND_INDENTS.sub("", source)).strip()


@cache
def stylesheet(live: bool = False) -> str:
    sheet = _read("card.css", "controls.css") if live else _read("card.css")
    return re.sub(r"\s*([{};,])\s*|(:) ", r"\1\2", sheet)


@cache
def script() -> str:
    """One module: a widget is loaded from a blob, where imports of sibling files cannot work."""
    return re.sub(r"(?m)^import .*\n", "", _read("patch.js", "actions.js", "bell.js", "view.js", "widget.js"))
