"""Builds HTML in which every string is text unless it is marked as `Html`."""

import re
from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from mel_jupyter.view.text import plain


class Html(str):
    """Markup that is safe to put in a page."""


Content: TypeAlias = "str | Iterable[Content] | None"
Attribute = str | int | float | bool | None
_VOID = frozenset({"img", "input", "meta"})


def join(*contents: Content) -> Html:
    return Html("".join(map(_markup, contents)))


def _markup(content: Content) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return escape(plain(content), quote=False)
    return join(*content) if content else ""


def el(selector: str, *contents: Content, **attributes: Attribute) -> Html:
    """`el("p.quiet", text, aria_label="x")` is `<p class="mel-quiet" aria-label="x">text</p>`."""
    tag, *classes = selector.split(".")
    opening = f'<{tag} class="mel-{" mel-".join(classes)}"' if classes else f"<{tag}"
    for name, value in attributes.items():
        if value is not None and value is not False:
            opening += " " + name.replace("_", "-") + ("" if value is True else f'="{escape(plain(str(value)))}"')
    return Html(f"{opening}>" if tag in _VOID else f"{opening}>{join(*contents)}</{tag}>")


def with_code(text: str) -> Html:
    """A line in which a model may have put `names` in backticks."""
    return join(el("code", part) if index % 2 else part for index, part in enumerate(re.split(r"`([^`]+)`", text)))


def button(label: str, action: str, value: str | None = None, *, style: str = "", **attributes: Attribute) -> Html:
    """The page sends `action` and `value` to the kernel, unless it is one that js/actions.js keeps for itself."""
    return el(f"button{style}", label, type="button", data_do=action, value=value, **attributes)


def fold(selector: str, summary: Content, *contents: Content, **attributes: Attribute) -> Html:
    return el(selector, el("summary", summary), *contents, **attributes)


def scroller(label: str, *contents: Content) -> Html:
    """A box that scrolls, also from the keyboard."""
    return el("div.scroll", *contents, tabindex=0, role="group", aria_label=label)
