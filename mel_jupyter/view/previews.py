"""What a call would do and what it gave, as HTML."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from mel_jupyter.engine.actions import Image, Proposal, Table, VariableChange
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.view.diff import diff_html, line_count
from mel_jupyter.view.highlight import highlighted
from mel_jupyter.view.markdown import markdown
from mel_jupyter.view.markup import Html, el, fold, join, scroller
from mel_jupyter.view.text import as_printed, count, plain, visible, without_middle
from mel_jupyter.view.wording import variable_change

_TALLEST_UNSCROLLED = 60
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_TABLE_TAGS = {"table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "p", "small", "br"}


@dataclass(frozen=True)
class Look:
    """How a run is drawn."""

    blobs: Blobs
    live: bool = False
    """Whether a kernel is there to hear its buttons."""
    limit: int | None = None
    """About how many characters to show of each result."""
    prose: Callable[[str], Html] = field(default_factory=lambda: cache(markdown))
    code: Callable[[str, str], Html] = field(default_factory=lambda: cache(_code_html))
    """These two remember what they drew. Copies of a look share that, so a card and its record render a text once."""

    def times(self, factor: int) -> int | None:
        return None if self.limit is None else self.limit * factor


def height(proposal: Proposal | None) -> int:
    """In lines."""
    if proposal is None:
        return 0
    code = proposal.code.text.rstrip("\n").count("\n") + 1 if proposal.code else 0
    return code + (line_count(proposal.diff) if proposal.diff else 0)


def preview(proposal: Proposal, look: Look, limit: int | None) -> Html | None:
    """With no limit, this is all that the call will do."""
    code, lines = proposal.code, height(proposal)
    shown = join(
        diff_html(proposal.diff, limit) if proposal.diff else None,
        look.code(without_middle(code.text, limit), code.language) if code else None,
    )
    if lines > _TALLEST_UNSCROLLED:
        shown = join(scroller(proposal.title, shown), el("p.more", f"{count(lines, 'line')}: scroll to read on."))
    facts = [
        (el("dt", visible(name)), el("dd", without_middle(visible(fact), limit)))
        for name, fact in proposal.details.items()
    ]
    return el("div.preview", el("dl", facts) if facts else None, shown) if shown or facts else None


def _code_html(code: str, language: str) -> Html:
    # A parser drops a line end that directly follows <pre>.
    return el("pre.code", el("code", highlighted(code.rstrip("\n"), language)))


def output_html(output: str, limit: int | None) -> Html | None:
    text = without_middle(plain(as_printed(output)), limit)
    if not text:
        return None
    # Where styles are stripped, the quote still sets output apart from the code above it.
    shown = el("blockquote.printed", el("pre.output", text))
    return scroller("Output", shown) if text.count("\n") > 20 or len(text) > 3000 else shown


def display_html(display: Image | Table, look: Look) -> Html:
    if isinstance(display, Table):
        return _table(display, look.times(4))
    data = look.blobs.get(display.blob) if display.media_type in _IMAGE_TYPES else None
    if data is None:
        return el("p.quiet", "[A figure that is no longer stored]")
    return el(
        "img", src=f"data:{display.media_type};base64,{base64.b64encode(data).decode()}", alt=display.alt or "Figure"
    )


def _table(table: Table, limit: int | None) -> Html:
    import nh3

    spans = {"colspan", "rowspan"}
    cleaned = nh3.clean(plain(table.html), tags=_TABLE_TAGS, attributes={"*": set(), "th": spans, "td": spans})
    cleaned = re.sub(r">\n\s*<", "><", cleaned)
    fits = limit is None or len(cleaned) <= limit
    return el("div.table", Html(cleaned) if fits else el("pre", without_middle(table.text, limit)), tabindex=0)


def variable_html(change: VariableChange) -> Html:
    line = join(el("code", change.name), ": ", variable_change(change))
    if not change.cells:
        return el("p.variable", line)
    head = el("tr", (el("th", name) for name in ("Row", "Column", "Before", "After")))
    rows = (el("tr", (el("td", text) for text in (c.row, c.column, c.before, c.after))) for c in change.cells)
    return fold(
        "details.variable", line, el("div.table", el("table", el("thead", head), el("tbody", rows)), tabindex=0)
    )
