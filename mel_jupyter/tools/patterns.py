"""A search pattern from a model: it may be malformed, or take for ever."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mel_jupyter.engine.tool import InvalidCall, ToolError

if TYPE_CHECKING:
    import regex

MATCH_SECONDS = 3.0
_MOST_REPEATS = 100_000
_RECURSION = re.compile(r"\(\?(R|[+-]?\d|&|P[>&])")
# Constructs that mean the same to rg, and that a line's neighbours in a longer text cannot keep from matching.
_PORTABLE = re.compile(
    r"""(\(\?i\))?(?:
        [^\\\[{(\r\n] | \\[wdsSb] | \\[^\w<>](?!\^) | \((?!\?|\*) | \(\?: | \{\d+(,\d*)?\}(?![+])
        | \[(?!\^[-\]]) (?:(?!&&|--|~~) (?:[^\\\[\]] | \\[wds] | \\[^\w<>](?!\^)))+ \]
    )*+""",
    re.VERBOSE,
)
# Possessive repeats, and `$^`, which some versions of rg never match.
_DISPUTED = re.compile(r"[*+?]\+|\$.*\^")


@dataclass(frozen=True)
class Pattern:
    compiled: "regex.Pattern[str]"
    literal: bool
    """It was no valid expression, so it is taken as plain text."""
    portable: bool
    """Whether rg, or one search of many lines, can tell that none of the lines match."""

    @classmethod
    def of(cls, source: str) -> "Pattern":
        import regex

        # Compiling and recursion are not covered by the time-out, and can take all the memory there is.
        counts = [(bool(group), int(count)) for group, count in re.findall(r"(\)?)\{(\d{1,12})", source)]
        nested = math.prod(count or 1 for grouped, count in counts if grouped)
        if nested * (1 + sum(count for grouped, count in counts if not grouped)) > _MOST_REPEATS:
            raise InvalidCall("The pattern repeats too often. Use smaller counts, or + and *.")
        if _RECURSION.search(source):
            raise InvalidCall("Recursive patterns are not supported. Use a simpler one.")
        try:
            portable = source.isascii() and bool(_PORTABLE.fullmatch(source)) and not _DISPUTED.search(source)
            # In a search of many lines, `[^x]*` would run on past each line's end.
            by_line = source.replace("[^", r"[^\n") if portable else source
            return cls(regex.compile(by_line, regex.MULTILINE), False, portable)
        except (regex.error, ValueError, RecursionError):
            return cls(regex.compile(regex.escape(source)), True, "\n" not in source)

    def find(self, text: str) -> int | None:
        """Where the first match starts."""
        try:
            found = self.compiled.search(text, timeout=MATCH_SECONDS, concurrent=True)
        except TimeoutError:
            raise ToolError("The pattern takes too long to match. Avoid nested repeats such as (a+)+.") from None
        return found.start() if found else None
