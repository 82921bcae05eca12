"""A card is a tree of keyed HTML blocks. The record is that tree written out; the page is sent its changes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mel_jupyter.view.markup import Attribute, Html, el


class Block(NamedTuple):
    key: str
    """Unique among its siblings."""
    html: Html
    """One element. Its children go in its `slot`."""
    children: tuple["Block", ...] = ()


def slot(selector: str = "div", **attributes: Attribute) -> Html:
    return el(selector, **attributes, data_slot=True)


def group(key: str, html: Html, children: Iterable[Block | None]) -> Block:
    return Block(key, html, tuple(child for child in children if child))


def leaf(key: str, html: Html | None) -> Block | None:
    return Block(key, html) if html else None


def to_html(block: Block) -> Html:
    before, found, after = block.html.partition(" data-slot>")
    if not found:
        return block.html
    return Html(f"{before}>{''.join(map(to_html, block.children))}{after}")


def patch(old: Block | None, new: Block) -> dict[str, Any]:
    """What turns `old` into `new`: its `html` if that differs, and the `children` that follow the `kept` first ones."""
    changes: dict[str, Any] = {"key": new.key}
    if old is None or old.html != new.html:
        changes["html"] = str(new.html)
    before = old.children if old else ()
    if old is None or before != new.children:
        pairs = enumerate(zip(before, new.children, strict=False))
        kept = next((index for index, (was, now) in pairs if was != now), min(len(before), len(new.children)))
        by_key = {child.key: child for child in before[kept:]}
        changes["kept"] = kept
        changes["children"] = [patch(by_key.get(child.key), child) for child in new.children[kept:]]
    return changes
