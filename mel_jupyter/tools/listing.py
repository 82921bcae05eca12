"""list_dir."""

import asyncio
import os

from pydantic import BaseModel

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.tool import Action, CallContext, ToolError
from mel_jupyter.tools.disk import reported, size_in_words
from mel_jupyter.tools.notebooks import is_notebook
from mel_jupyter.tools.places import Place, Places
from mel_jupyter.tools.text import printable, room_in
from mel_jupyter.tools.walking import BOOKKEEPING


class Listing(BaseModel):
    path: str | None = None


def prepare_listing(places: Places, listing: Listing, context: CallContext) -> Action:
    place = places.locate(listing.path or ".")
    title = "List this folder" if place.shown == "." else f"List {place.shown}"
    return Action(place.proposal_to_read(title), lambda _: asyncio.to_thread(_list, place, room_in(context)))


def _list(place: Place, room: int) -> Outcome:
    with reported("list", place.shown):
        if place.path.is_file():
            raise ToolError(f"{place.shown} is a file. Use read_file.")
        with os.scandir(place.path) as found:
            entries = [entry for entry in found if entry.name not in BOOKKEEPING]
    entries.sort(key=lambda entry: (not os.path.isdir(entry), entry.name))  # noqa: PTH112
    lines = []
    for entry in entries:
        line = printable(_line(entry))
        if (room := room - len(line.encode()) - 1) < 0:
            break
        lines.append(line)
    left = len(entries) - len(lines)
    return Outcome(
        output="\n".join(lines) if entries else "The folder is empty.",
        note=f"And {left:,} more. Find particular files with grep's glob, or with run_python." if left else "",
        summary=f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}",
    )


def _line(entry: os.DirEntry[str]) -> str:
    try:
        if entry.is_dir():
            return f"{entry.name}/"
        # A notebook's size changes with each save, which would keep a re-run from being replayed.
        if entry.is_symlink() or is_notebook(entry.name):
            return entry.name
        return f"{entry.name} ({size_in_words(entry.stat().st_size)})"
    except OSError:
        return entry.name
