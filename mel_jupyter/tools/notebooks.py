"""A notebook file as the model reads it: cells, with short stand-ins for bulky outputs."""

import json
import re
from pathlib import Path
from typing import Any

from mel_jupyter.tools.text import cut, printable, with_lf

Notebook = dict[str, Any]
Cell = dict[str, Any]

_OUTPUT_BYTES = 600
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_OUR_MAGIC = re.compile(r"^\s*%%?(agent|mel)\b", re.MULTILINE)


def is_notebook(path: Path | str) -> bool:
    return str(path).lower().endswith(".ipynb")


def parse_notebook(data: bytes) -> Notebook | None:
    """None for anything else. It is lenient, as Jupyter opens many files that fail nbformat's schema."""
    try:
        notebook: Notebook = json.loads(data)
        for cell in cells_of(notebook):
            source_of(cell)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    return notebook


def cells_of(notebook: Notebook) -> list[Cell]:
    if "worksheets" in notebook:
        return [cell for sheet in notebook["worksheets"] for cell in sheet["cells"]]
    if not isinstance(cells := notebook["cells"], list):
        raise TypeError("the cells are not a list")
    return cells


def source_of(cell: Cell) -> str:
    return printable("".join(cell.get("source") or cell.get("input") or ""))


def cell_texts(notebook: Notebook) -> list[str]:
    """Each cell's source and outputs. Execution counts are left out, as they differ from one run to the next."""
    texts = []
    for cell in cells_of(notebook):
        source, outputs = source_of(cell), cell.get("outputs")
        # The agent's own cards would show it its earlier answers, and change with every run.
        if not isinstance(outputs, list) or _OUR_MAGIC.search(source):
            outputs = []
        shown = [f"#> {line}" for output in outputs for line in _stand_in(output).splitlines()]
        texts.append(with_lf("\n".join([source, *shown])))
    return texts


def notebook_text(notebook: Notebook) -> str:
    blocks = []
    for index, (cell, body) in enumerate(zip(cells_of(notebook), cell_texts(notebook), strict=True)):
        name = f", id {cell['id']}" if "id" in cell else ""
        blocks.append(printable(f"# %% cell {index} ({cell.get('cell_type')}{name})\n{body}\n"))
    return "".join(blocks) or "(a notebook with no cells)"


def _stand_in(output: Any) -> str:
    try:
        # Format 3 keeps an output's data beside its other keys.
        bundle = output.get("data", output)
        if "ename" in output:
            plain = f"{output['ename']}: {output.get('evalue', '')}"
        else:
            plain = "".join(bundle.get("text/plain", bundle.get("text", "")))
        rich = [kind for kind in bundle if kind != "text/plain" and ("/" in kind or kind in ("png", "jpeg", "html"))]
    except (TypeError, AttributeError):
        return "[an output that cannot be read]"
    plain = printable(_COLOUR.sub("", plain)).rstrip()
    head = cut(plain, _OUTPUT_BYTES)
    more = f"[{len(plain) - len(head):,} more characters]" if head != plain else ""
    return "\n".join(part for part in (head, more, f"[{', '.join(rich)}]" if rich else "") if part)
