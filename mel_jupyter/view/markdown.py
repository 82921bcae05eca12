"""A model's Markdown as HTML. Raw HTML stays text, and no image is loaded."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from mel_jupyter.view.blocks import Block
from mel_jupyter.view.highlight import highlighted
from mel_jupyter.view.markup import Html, el
from mel_jupyter.view.text import plain

_PIECE = 1500
_LONG = 20_000
"""Of text past this length, the browser lays out only what is in view."""
# `\[1\]` is a pair of escaped brackets; a formula has spaces inside them, or a sign of TeX.
_BRACKETED_MATH = re.compile(r"\\\((.{1,500}?)\\\)|\\\[(?=\s|[^\]]{0,500}[=^_{])(.{1,2000}?)\\\]", re.DOTALL)
# A price with words after it, a quoted sign, or a sign whose partner lies inside a code span.
_NO_FORMULA = re.compile(r"""\$(?:\d[^$\\{]{0,500}?(?:\s[A-Za-z]{2}|\(\$|\s\([A-Za-z]{2})|['")]|[^$`]{0,500}`)""")


def markdown(text: str) -> Html:
    return el("div.prose.long" if len(text) > _LONG else "div.prose", Html(_parser().render(plain(text))), dir="auto")


class Stream:
    """Renders growing text piece by piece, so that only its last piece is ever rendered twice."""

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._pieces: list[Block] = []
        self._done = ""
        self._open_fence = ""

    def blocks(self, text: str) -> list[Block]:
        if not text.startswith(self._done):
            self._restart()
        tail = self._open_fence + text[len(self._done) :]
        if len(tail) > _PIECE:
            cut, fence = _cut_point(tail)
            if cut > len(self._open_fence):
                self._pieces.append(self._piece(tail[:cut]))
                self._done = text[: len(text) - len(tail) + cut]
                self._open_fence, tail = fence, fence + tail[cut:]
        return [*self._pieces, self._piece(tail)]

    def _piece(self, text: str) -> Block:
        return Block(str(len(self._pieces)), markdown(text))


def _cut_point(text: str) -> tuple[int, str]:
    """Where the last block starts. One that is too long is cut short, and if it is code its fence is opened again."""
    starts = [token for token in _parser().parse(text) if token.level == 0 and token.map]
    if not starts:
        return len(text), ""
    last = starts[-1]
    start = sum(len(line) + 1 for line in text.split("\n")[: last.map[0] if last.map else 0])
    if len(text) - start <= 3 * _PIECE:
        return start, ""
    near_end = len(text) - _PIECE
    cut = text.rfind("\n", near_end) + 1 or text.rfind(" ", near_end) + 1 or len(text)
    still_open = last.type == "fence" and not text[:cut].rstrip().endswith(last.markup)
    return cut, f"{last.markup}{last.info[:40]}\n" if still_open else ""


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"html": False, "highlight": lambda code, name, _: highlighted(code, name)})
    parser.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    parser.inline.ruler.before("escape", "bracketed_math", _bracketed_math)
    parser.inline.ruler.before("math_inline", "currency_sign", _currency_sign)
    for kind in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(kind, _math)
    parser.add_render_rule("image", _image)
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("table_open", lambda *_: '<div class="mel-table" tabindex="0"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    return parser


def _bracketed_math(state: StateInline, silent: bool) -> bool:
    found = _BRACKETED_MATH.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("math_inline" if found[1] else "math_inline_double", "math", 0).content = found[1] or found[2]
    state.pos = found.end()
    return True


def _currency_sign(state: StateInline, silent: bool) -> bool:
    if not _NO_FORMULA.match(state.src, state.pos, state.posMax):
        return False
    state.pending += "" if silent else "$"
    state.pos += 1
    return True


def _math(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    from math_core import LatexError, LatexToMathML

    token = tokens[index]
    try:
        return LatexToMathML().convert_with_local_state(token.content, displaystyle=token.type != "math_inline")
    except LatexError:
        return el("code", token.markup, token.content, token.markup)


def _image(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Fetching it would hand its address, and any data that the model put there, to a stranger.
    token = tokens[index]
    return el("span.quiet", f"[image: {token.content or 'not loaded'}] {str(token.attrs['src'])[:200]}")


def _link(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    tokens[index].attrs.update(target="_blank", rel="noopener noreferrer")
    return str(renderer.renderToken(tokens, index, *rest))
