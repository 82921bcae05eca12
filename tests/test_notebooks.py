"""The shipped notebooks run top to bottom with no key, and their committed outputs are today's."""

import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from mel_jupyter.shipped import shipped

NOTEBOOKS = sorted(path.name for path in shipped("notebooks").glob("*.ipynb"))


def records(notebook):
    """Each card's ticks and totals."""
    bundles = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    cards = [bundle for bundle in bundles if bundle.get("text/html", "").startswith('<div id="mel-')]
    assert all("Scripted replies" in card["text/plain"] for card in cards)
    return [
        [line for line in card["text/plain"].splitlines() if line.startswith(("✓ Completed", "☰"))] for card in cards
    ]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_with_no_key_and_ends_with_a_live_cell(name, work):
    shutil.copytree(shipped("notebooks"), work, dirs_exist_ok=True, ignore=shutil.ignore_patterns("scratch", ".*"))
    committed, notebook = (nbformat.read(work / name, 4) for _ in range(2))
    NotebookClient(notebook, timeout=200).execute()
    assert records(notebook) == records(committed) != []
    assert committed.cells[-1].source.startswith("%%agent")
    text = (work / name).read_text()
    assert "widget-view" not in text
    assert str(shipped("notebooks").parent) not in text
