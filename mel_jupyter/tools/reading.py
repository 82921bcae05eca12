"""read_file: a page of text, a notebook as cells, or a description of anything else."""

import asyncio
import io
import os
from dataclasses import dataclass
from typing import TextIO

from pydantic import BaseModel

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, ToolError
from mel_jupyter.store.blobs import blob_name
from mel_jupyter.tools import text
from mel_jupyter.tools.binaries import describe_binary, is_picture_or_document
from mel_jupyter.tools.disk import WHOLE_FILE_BYTES, reported, size_in_words, size_of
from mel_jupyter.tools.notebooks import is_notebook, notebook_text, parse_notebook
from mel_jupyter.tools.places import Place, Places

_CHUNK = 1 << 20
_TABLES = (".csv", ".tsv", ".tab", ".psv", ".jsonl", ".ndjson")
_TABLE_PREVIEW_LINES = 20


class Read(BaseModel):
    path: str
    offset: int | None = None
    limit: int | None = None
    column: int | None = None


@dataclass(frozen=True)
class _Source:
    stream: TextIO
    """With LF for every line end."""
    lines: int | None
    """None where the file is too large to count."""
    size: int
    remark: str = ""


def prepare_read(places: Places, read: Read, context: CallContext) -> Action:
    if min(read.offset or 0, read.limit or 0, read.column or 0) < 0:
        raise InvalidCall("offset, limit and column cannot be negative. The first line is offset 1.")
    place = places.locate(read.path)
    title = f"Read {place.shown}" + (f" from line {read.offset}" if (read.offset or 1) > 1 else "")
    return Action(
        place.proposal_to_read(title),
        lambda _: asyncio.to_thread(_read, place, read, text.room_in(context), places.blobs),
    )


def _read(place: Place, read: Read, room: int, blobs: Blobs) -> Outcome:
    with reported("read", place.shown):
        if place.path.is_dir():
            raise ToolError(f"{place.shown} is a folder. Use list_dir.")
        if not place.path.exists():
            raise ToolError(f"There is no file {place.shown}. {_similar_names(place)}")
        size = size_of(place.path)
        with place.path.open("rb") as file:
            whole = size <= WHOLE_FILE_BYTES
            data = file.read(WHOLE_FILE_BYTES if whole else text.SAMPLE_BYTES)
            encoding = None if is_picture_or_document(data) else text.encoding_of(data)
            if encoding is None:
                outcome = describe_binary(place, size, blobs)
            elif whole:
                outcome = _page(_whole(place, data, encoding), place, read, room)
            else:
                source = _Source(text.stream_of(file, encoding), None, size, _remark(encoding))
                outcome = _page(source, place, read, room)
    return outcome.model_copy(update={"files_seen": {str(place.path): blob_name(data)}}) if whole else outcome


def _similar_names(place: Place) -> str:
    import difflib

    names = os.listdir(place.path.parent) if place.path.parent.is_dir() else []  # noqa: PTH208
    close = difflib.get_close_matches(place.path.name, names, 3)
    return f"That folder has {', '.join(map(text.printable, close))}." if close else "Look for it with list_dir."


def _whole(place: Place, data: bytes, encoding: str) -> _Source:
    remark = _remark(encoding)
    if is_notebook(place.path) and (notebook := parse_notebook(data)):
        body = notebook_text(notebook)
    else:
        body = text.with_lf(text.decode(data, encoding)).removeprefix(text.BOM)
        if is_notebook(place.path):
            remark = "This is not a valid notebook, so it is shown as text."
    lines = body.count("\n") + (body[-1:] not in ("", "\n"))
    # A StringIO would take four bytes for each character.
    stream = io.TextIOWrapper(io.BytesIO(text.printable(body).encode()), "utf-8")
    return _Source(stream, lines, len(data), remark)


def _remark(encoding: str) -> str:
    return "" if encoding == "utf-8" else f"The encoding appears to be {encoding}."


def _page(source: _Source, place: Place, read: Read, room: int) -> Outcome:
    first, column = read.offset or 1, read.column or 1
    window = _window(source.stream, first, column, room + 1, place)
    limit, advice = read.limit, ""
    is_table = place.path.suffix.lower() in _TABLES
    if is_table and len(window.encode()) > room and not (limit or read.offset or read.column):
        limit, advice = _TABLE_PREVIEW_LINES, "Load it with run_python to see all of the data."
    lines, used = [], 0
    for line in text.split_lines(window)[: limit or None]:
        if (used := used + len(line.encode())) > room:
            break
        lines.append(line)
    output, last = "".join(lines), first + max(len(lines), 1) - 1
    total = _estimated_lines(source.size, window) if source.lines is None else f"{source.lines:,}"
    extent = f"Lines {first:,}-{last:,} of {total} ({size_in_words(source.size)})."
    if not window:
        extent = "The file is empty."
    elif not lines:
        output = text.cut(window, room)
        extent = f"Line {first:,} of {total} is long. Go on with offset={first}, column={column + len(output)}."
    elif len(output) < len(window):
        extent += f" Go on with offset={last + 1}."
    elif first == column == 1:
        extent = ""
    summary = f"lines {first:,}–{last:,} of {total}" if extent and window else f"{total} line{'s' * (total != '1')}"
    return Outcome(output=output, note=" ".join(filter(None, (extent, source.remark, advice))), summary=summary)


def _estimated_lines(size: int, sample: str) -> str:
    estimate = size * sample.count("\n") // max(len(sample.encode()), 1)
    return f"about {round(estimate, 2 - len(str(estimate))):,}" if estimate else "an unknown number"


def _window(stream: TextIO, line: int, column: int, size: int, place: Place) -> str:
    """`size` characters from that line and column, in bounded memory."""
    to_skip, chunk, ended = line - 1, "", True
    while to_skip and (chunk := stream.read(_CHUNK)):
        if (count := chunk.count("\n")) >= to_skip:
            chunk, to_skip, ended = chunk.split("\n", to_skip)[-1], 0, True
        else:
            to_skip, ended = to_skip - count, chunk.endswith("\n")
    chunk = chunk or stream.read(_CHUNK)
    if not chunk and line > 1:
        raise ToolError(f"{place.shown} has only {line - to_skip - ended:,} lines.")
    to_skip = column - 1
    while chunk and to_skip >= len(chunk) and "\n" not in chunk:
        to_skip, chunk = to_skip - len(chunk), stream.read(_CHUNK)
    if column > 1 and (to_skip >= len(chunk) or "\n" in chunk[:to_skip]):
        raise ToolError(f"Line {line} of {place.shown} ends before column {column}.")
    window = (chunk[to_skip : to_skip + size] + stream.read(size))[:size]
    return text.readable(window, stream.encoding)
