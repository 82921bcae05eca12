"""Syntax colours. The text always comes out as it went in, with invisible characters spelt out."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from pathlib import PurePath

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Token, _TokenType
from pygments.util import ClassNotFound

from mel_jupyter.view.markup import Html
from mel_jupyter.view.text import visible

MOST_COLOURED = 60_000
"""Characters. Longer text is shown plain, as lexing it would hold up the run."""

Run = tuple[str, str]
"""A class name, which may be empty, and its text."""
Span = tuple[int, int]

_CLASSES = {
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Name.Tag: "k",
    Token.Name.Builtin: "b",
    Token.Name.Function: "d",
    Token.Name.Class: "d",
    Token.String: "s",
    Token.Number: "n",
    Token.Comment: "c",
}
_SPELT = re.compile(r"⟨U\+[0-9A-F]+⟩")


@lru_cache(64)
def lexer_named(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@lru_cache(64)
def lexer_for(path: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(PurePath(path).name.replace(".ipynb", ".py"))
    except ClassNotFound:
        return None


@lru_cache(256)
def _class_of(token: _TokenType) -> str:
    return next((name for kind, name in _CLASSES.items() if token[: len(kind)] == kind), "")


def coloured_lines(text: str, lexer: Lexer | None) -> list[list[Run]]:
    runs = [("", text + "\n")]
    if lexer and len(text) <= MOST_COLOURED:
        lexed = [(_class_of(token), value) for _, token, value in lexer.get_tokens_unprocessed(text + "\n")]
        # Some lexers drop or reorder text, and an approval must show exactly what will happen.
        if "".join(value for _, value in lexed) == text + "\n":
            runs = lexed
    lines: list[list[Run]] = [[]]
    for name, value in runs:
        for index, piece in enumerate(value.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == name:
                lines[-1][-1] = (name, lines[-1][-1][1] + piece)
            elif piece:
                lines[-1].append((name, piece))
    return lines[:-1]


def line_html(runs: Sequence[Run], marked: Sequence[Span] = ()) -> str:
    """One line, with the characters in `marked` picked out."""
    if not marked:
        return "".join(_run_html(name, text) for name, text in runs)
    edges = [0, *(edge for span in marked for edge in span), sum(len(text) for _, text in runs)]
    pieces = (line_html(_cut(runs, edges[index], edges[index + 1])) for index in range(len(edges) - 1))
    return "".join(f"<mark>{piece}</mark>" if index % 2 else piece for index, piece in enumerate(pieces))


def _cut(runs: Sequence[Run], start: int, end: int) -> list[Run]:
    kept, offset = [], 0
    for name, text in runs:
        if piece := text[max(0, start - offset) : max(0, end - offset)]:
            kept.append((name, piece))
        offset += len(text)
    return kept


def _run_html(name: str, text: str) -> str:
    shown = visible(text)
    html = escape(shown, quote=False)
    if shown != text:
        html = _SPELT.sub(r'<b class="mel-unseen">\g<0></b>', html)
    return f'<span class="mel-{name}">{html}</span>' if name else html


@lru_cache(128)
def highlighted(code: str, language: str) -> Html:
    return Html("\n".join(map(line_html, coloured_lines(code, lexer_named(language)))))
