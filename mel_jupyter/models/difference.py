"""How a tool's result differs from the one in a recording."""

import re
from itertools import zip_longest

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.messages import ToolResult
from mel_jupyter.store.portable import Aliases, without_accidents
from mel_jupyter.store.recording import WITHHELD

# The marker of engine/output.py. It names the whole output by its hash, where that was kept.
_CUT = re.compile(r"\n\[\.\.\. \d+ bytes left out(?:.*?([0-9a-f]{32})\.txt)?.* \.\.\.\]\n")
_SHOWN_CHARS = 160


def difference(recorded: Outcome, result: ToolResult, aliases: Aliases) -> str | None:
    """The first line that differs, as it was and as it is, or None if they agree."""
    if recorded.status == result.status and (recorded.status == "denied" or recorded.output == WITHHELD):
        return None
    then, now = _plain(recorded.text, aliases), _plain(result.text, aliases)
    if _CUT.search(then) or _CUT.search(now):
        hashes = {found for text in (then, now) for found in _CUT.findall(text) if found}
        # A path or an address in the output changes its hash too.
        exact = now == result.text and then == recorded.text
        then, now = _overlap(then, now)
        if then == now and exact and len(hashes) > 1:
            return "  They differ in the middle, which is too long to show."
    for number, (old, new) in enumerate(zip_longest(then.split("\n"), now.split("\n")), 1):
        if old != new:
            column = next(index for index, (a, b) in enumerate(zip_longest(f"{old}\n", f"{new}\r")) if a != b)
            start = max(0, column - _SHOWN_CHARS // 2)
            was, is_ = ("(nothing)" if line is None else line[start : start + _SHOWN_CHARS] for line in (old, new))
            return f"  line {number}, recorded: {was}\n  line {number}, now:      {is_}"
    return None if recorded.status == result.status else f"  recorded: {recorded.status}\n  now:      {result.status}"


def _plain(text: str, aliases: Aliases) -> str:
    return without_accidents(aliases.hide(text)).replace("\r\n", "\n")


def _overlap(*texts: str) -> list[str]:
    """The head and the tail that both kept, as two windows cut a result in different places."""
    pieces = [_CUT.split(text) for text in texts]
    # Whole lines where there are any: a cut may fall inside a path or an address.
    heads, tails = [piece[0] for piece in pieces], [piece[-1] for piece in pieces]
    head, tail = min(heads, key=len), min(tails, key=len)
    first, last = len(head.rpartition("\n")[0] or head), len(tail.partition("\n")[2] or tail)
    return [f"{start[:first]}\n[...]\n{end[len(end) - last :]}" for start, end in zip(heads, tails, strict=True)]
