"""edit_notebook. It splices the file's JSON text, so every byte outside the cell stays as it was."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, WithJsonSchema

from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, ToolError, Write
from mel_jupyter.store.blobs import blob_name
from mel_jupyter.tools import text
from mel_jupyter.tools.changes import Draft, propose_change
from mel_jupyter.tools.diffs import hunks_between
from mel_jupyter.tools.disk import read_whole, reported
from mel_jupyter.tools.notebooks import Cell, cells_of, is_notebook, parse_notebook, source_of
from mel_jupyter.tools.open_notebook import OpenNotebook
from mel_jupyter.tools.places import Place, Places

_EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
Span = tuple[int, int]


class CellEdit(BaseModel):
    path: str
    cell: Annotated[int | str, WithJsonSchema({"type": "string"})]
    action: Literal["replace", "insert", "delete"]
    source: str | None = None
    cell_type: Literal["code", "markdown"] | None = None


def prepare_cell_edit(places: Places, open_notebook: OpenNotebook, edit: CellEdit, context: CallContext) -> Action:
    place = places.locate(edit.path)
    if not is_notebook(place.path):
        raise InvalidCall(f"{place.shown} is not an .ipynb file. Use edit_file.")
    if edit.source is None and edit.action != "delete":
        raise InvalidCall(f"`source` is needed to {edit.action} a cell.")
    with reported("edit", place.shown):
        is_open = open_notebook.is_at(place.path, read_whole(place.path))
    if is_open:
        return _offer_cell(place, edit)
    return propose_change(place, places.blobs, context, lambda data: _draft(place, edit, data))


def _offer_cell(place: Place, edit: CellEdit) -> Action:
    unchanged = f"{place.shown} is open in Jupyter, so it was not changed."
    if edit.action == "delete":
        raise ToolError(f"{unchanged} Ask the user to delete the cell.")
    source = f"%%markdown\n{edit.source}" if edit.cell_type == "markdown" else edit.source

    async def offer(_: Write) -> Outcome:
        return Outcome(output=f"{unchanged} The source is offered as a new cell, and has not run.", new_cell=source)

    return Action(Proposal(effect="read", title=f"Offer a new cell for {place.shown}"), offer)


def _draft(place: Place, edit: CellEdit, data: bytes | None) -> Draft:
    if data is None and edit.action != "insert":
        raise ToolError(f"There is no file {place.shown}. Inserting cell 0 makes it.")
    data = data or _EMPTY
    notebook = parse_notebook(data)
    if notebook is None:
        raise ToolError(f"{place.shown} is not a valid notebook. read_file shows its text, and edit_file can mend it.")
    if notebook.get("nbformat") != 4 or "worksheets" in notebook:
        raise ToolError(
            f"{place.shown} is in notebook format {notebook.get('nbformat')!r}, and only format 4 is edited. "
            "Saving it in Jupyter converts it."
        )
    cells = cells_of(notebook)
    index = _index(cells, edit)
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding != "utf-8":
        raise ToolError(f"{place.shown} is saved as {encoding}, which Jupyter cannot open. Convert it to UTF-8 first.")
    file = _JsonText(text.decode(data, encoding))
    old = "" if edit.action == "insert" else source_of(cells[index])
    new = "" if edit.action == "delete" else text.with_lf(edit.source or "")
    details = {}
    if edit.action == "insert":
        kind = edit.cell_type or "code"
        # The id follows from the content, so that the same edit gives the same file.
        named = notebook.get("nbformat_minor") not in range(5)
        result = file.insert(index, _new_cell(kind, new, blob_name(data + new.encode())[:8] if named else None))
        report = f"Inserted cell {index} in {place.shown}. Later cells moved down by one."
    elif edit.action == "delete":
        kind, result = cells[index].get("cell_type", "code"), file.delete(index)
        report = f"Deleted cell {index} of {place.shown}. Later cells moved up by one."
    else:
        kind = cells[index].get("cell_type", "code")
        if edit.cell_type not in (None, kind):
            raise ToolError(f"Cell {index} is a {kind} cell. To change its type, delete it and insert another.")
        result = file.text if new == old else file.replace(index, _replacements(cells[index], new))
        report = f"Replaced cell {index} of {place.shown}. It has not run."
    if edit.action != "insert" and cells[index].get("outputs"):
        details["Outputs"] = f"Those of cell {index} are removed."
    label = f"{edit.action.capitalize()} cell {index} ({kind})"
    old_lines, new_lines = (text.with_lf(side).split("\n") if side else [] for side in (old, new))
    hunks = hunks_between(old_lines, new_lines, label=label)
    return Draft(text.encode(result, encoding), hunks, report, details if hunks else {"Change": label, **details})


def _index(cells: list[Cell], edit: CellEdit) -> int:
    if isinstance(edit.cell, str):
        named = [index for index, cell in enumerate(cells) if cell.get("id") == edit.cell]
        if len(named) > 1:
            raise ToolError(f"Cells {named} share that id. Name the cell by its index.")
        if named:
            return named[0]
    last = len(cells) - (edit.action != "insert")
    if re.fullmatch(r"\d{1,9}", str(edit.cell)) and int(edit.cell) <= last:
        return int(edit.cell)
    choices = f"Give a cell's id, or an index from 0 to {last}" if last >= 0 else "The notebook has no cells"
    raise ToolError(f"There is no cell {edit.cell}. {choices}.")


def _new_cell(kind: str, source: str, name: str | None) -> Cell:
    cell: Cell = {"cell_type": kind, "metadata": {}, "source": text.split_lines(source)}
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
    if name:
        cell["id"] = name
    return dict(sorted(cell.items()))


def _replacements(cell: Cell, source: str) -> Cell:
    if "source" not in cell:
        raise ToolError("That cell is damaged: it has no source. Delete it and insert another.")
    lines = source if isinstance(cell["source"], str) else text.split_lines(source)
    return {"source": lines, "outputs": [], "execution_count": None}


@dataclass
class _JsonText:
    """A notebook's valid JSON. Each edit returns the whole new text, written in the style of the old."""

    text: str

    def __post_init__(self) -> None:
        self.array = self._members(self.text.index("{"))["cells"]
        self.cells = self._values(self.array[0])
        on_one_line = not re.search(r"[\r\n]", self.text[: self.array[0]].lstrip())
        self.indent = None if on_one_line else self._margin(self.array[0])
        self.space = " " if self.text[self.array[0] - 1] == " " else ""

    def insert(self, index: int, cell: Cell) -> str:
        if not self.cells:
            return self._put(self.array, [cell])
        start, end = self.cells[min(index, len(self.cells) - 1)]
        gap = "," + (self.text[self.array[0] + 1 : self.cells[0][0]] or self.space)
        written = self._written(cell, start)
        if index < len(self.cells):
            return self.text[:start] + written + gap + self.text[start:]
        return self.text[:end] + gap + written + self.text[end:]

    def delete(self, index: int) -> str:
        if len(self.cells) == 1:
            return self._put(self.array, [])
        if index == 0:
            return self.text[: self.cells[0][0]] + self.text[self.cells[1][0] :]
        return self.text[: self.cells[index - 1][1]] + self.text[self.cells[index][1] :]

    def replace(self, index: int, values: Cell) -> str:
        result = self.text
        members = self._members(self.cells[index][0])
        for key, (start, end) in sorted(members.items(), key=lambda member: member[1], reverse=True):
            if key in values:
                result = result[:start] + self._written(values[key], start) + result[end:]
        return result

    def _put(self, span: Span, value: Any) -> str:
        return self.text[: span[0]] + self._written(value, span[0]) + self.text[span[1] :]

    def _written(self, value: Any, position: int) -> str:
        escaped = self.text.isascii() and re.search(r"(?<!\\)\\u(?!00[01])", self.text) is not None
        separators = ("," + self.space * (self.indent is None), ":" + self.space)
        written = json.dumps(value, indent=self.indent, separators=separators, ensure_ascii=escaped)
        return written.replace("\n", text.line_end_near(self.text, position) + self._margin(position))

    def _margin(self, position: int) -> str:
        line = self.text[max(self.text.rfind(end, 0, position) for end in "\r\n") + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _values(self, opening: int) -> list[Span]:
        """The spans of an array's items, or of an object's keys and values in turn."""
        spans: list[Span] = []
        decoder, end = json.JSONDecoder(), opening + 1
        while (gap := _BETWEEN_VALUES.match(self.text, end)) and self.text[gap.end()] not in "]}":
            end = decoder.raw_decode(self.text, gap.end())[1]
            spans.append((gap.end(), end))
        return spans

    def _members(self, opening: int) -> dict[str, Span]:
        spans = self._values(opening)
        return {json.loads(self.text[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}
