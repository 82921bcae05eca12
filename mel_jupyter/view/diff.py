"""A diff as HTML and as text, with line numbers and changed words."""

import re
from collections.abc import Iterator
from itertools import accumulate

from pygments.lexer import Lexer

from mel_jupyter.engine.actions import Diff, Hunk
from mel_jupyter.view.highlight import MOST_COLOURED, Span, coloured_lines, lexer_for, line_html
from mel_jupyter.view.markup import Html, el
from mel_jupyter.view.text import count, visible

_ROWS_A_PAGE = 200
_LONGEST_COMPARED = 2000
_WORD = re.compile(r"\w+|\s+|.")
_ROW = {"+": ("ins", "+"), "-": ("del", "−")}


def line_count(diff: Diff) -> int:
    return sum(len(hunk.lines) for hunk in diff.hunks)


def tally(diff: Diff) -> str:
    signs = [line[:1] for hunk in diff.hunks for line in hunk.lines]
    return f"+{signs.count('+'):,} −{signs.count('-'):,}"


def diff_text(diff: Diff, limit: int | None = None) -> str:
    hunks, left_out = _first_part(diff, limit)
    width, rows = _number_width(hunks), []
    for index, hunk in enumerate(hunks):
        rows += [_heading(hunk)] if index or hunk.label else []
        rows += [f"{number:>{width}} {line[:1]} {line[1:]}" for number, line in _numbered(hunk)]
    return visible("\n".join(rows + left_out))


def diff_html(diff: Diff, limit: int | None = None) -> Html:
    """All of it, or about `limit` characters."""
    hunks, left_out = _first_part(diff, limit)
    detailed = sum(len(line) for hunk in hunks for line in hunk.lines) <= MOST_COLOURED
    lexer = lexer_for(diff.path) if detailed else None
    width, rows = _number_width(hunks), list[str]()
    for index, hunk in enumerate(hunks):
        rows += [el("span.gap", visible(_heading(hunk)), "\n")] if index or hunk.label else []
        rows += _rows(hunk, width, lexer) if detailed else _plain_rows(hunk, width)
    rows += [el("span.gap", line) for line in left_out]
    # The browser lays out only the pages that are in view.
    pages = ["".join(rows[start : start + _ROWS_A_PAGE]) for start in range(0, len(rows), _ROWS_A_PAGE)]
    if not detailed:
        # An element for each row would make a huge diff slow to load.
        pages = [re.sub(r"</(ins|del|span)><\1>", "", content) for content in pages]
    gutter = f"--gutter:{width + 3}ch" if detailed else None
    page = "pre.page" if len(pages) > 1 else "pre"
    return el("div.diff", (el(page, Html(content)) for content in pages), style=gutter)


def _first_part(diff: Diff, limit: int | None) -> tuple[list[Hunk], list[str]]:
    if limit is None:
        return list(diff.hunks), []
    hunks = []
    for hunk in diff.hunks:
        lines = []
        for line in hunk.lines:
            limit -= len(line) + 20
            if limit < 0:
                break
            lines.append(line)
        if lines:
            hunks.append(hunk.model_copy(update={"lines": tuple(lines)}))
    missing = line_count(diff) - sum(len(hunk.lines) for hunk in hunks)
    return hunks, [f"… {count(missing, 'more line')}"] if missing else []


def _heading(hunk: Hunk) -> str:
    return hunk.label or "⋯"


def _number_width(hunks: list[Hunk]) -> int:
    return len(str(max((max(hunk.old_start, hunk.new_start) + len(hunk.lines) for hunk in hunks), default=0)))


def _numbered(hunk: Hunk) -> Iterator[tuple[int, str]]:
    """A removed line has its old number, and any other its new one."""
    old, new = hunk.old_start, hunk.new_start
    for line in hunk.lines:
        yield (old if line.startswith("-") else new), line
        old += not line.startswith("+")
        new += not line.startswith("-")


def _plain_rows(hunk: Hunk, width: int) -> Iterator[str]:
    for number, line in _numbered(hunk):
        tag, sign = _ROW.get(line[:1], ("span", " "))
        yield f"<{tag}>{number:>{width}} {sign} {line_html([('', line[1:])])}\n</{tag}>"


def _rows(hunk: Hunk, width: int, lexer: Lexer | None) -> Iterator[str]:
    marks = _changed_words(hunk.lines)
    # Each side is lexed whole, so that a string of several lines keeps its colour.
    old, new = (
        iter(coloured_lines("\n".join(line[1:].replace("\n", "␊") for line in hunk.lines if line[:1] != other), lexer))
        for other in "+-"
    )
    for index, (number, line) in enumerate(_numbered(hunk)):
        tag, sign = _ROW.get(line[:1], ("span", " "))
        runs = next(old if tag == "del" else new)
        if tag == "span":
            next(old)
        yield f"<{tag}><i>{number:>{width}} {sign} </i>{line_html(runs, marks.get(index, ()))}\n</{tag}>"


def _changed_words(lines: tuple[str, ...]) -> dict[int, list[Span]]:
    """Pairs each run of removed lines with the added lines that follow it."""
    marks: dict[int, list[Span]] = {}
    for change in re.finditer(r"(-+)(\+*)", "".join(line[:1] or " " for line in lines)):
        for old, new in zip(range(*change.span(1)), range(*change.span(2)), strict=False):
            if len(lines[old]) + len(lines[new]) <= _LONGEST_COMPARED:
                marks[old], marks[new] = _differing(lines[old][1:], lines[new][1:])
    return marks


def _differing(old: str, new: str) -> tuple[list[Span], list[Span]]:
    from rapidfuzz.distance import Indel

    before, after = _WORD.findall(old), _WORD.findall(new)
    # Marks on lines that have little in common would only be noise.
    if Indel.similarity(before, after) < min(len(before), len(after)):
        return [], []
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (before, after))
    edits = Indel.opcodes(before, after)
    return (
        [(old_at[edit.src_start], old_at[edit.src_end]) for edit in edits if edit.tag == "delete"],
        [(new_at[edit.dest_start], new_at[edit.dest_end]) for edit in edits if edit.tag == "insert"],
    )
