import json
from pathlib import Path

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.tool import ToolError
from tests.support.tools import Bench

REPOSITORY = Path(__file__).parents[2]
SAMPLES = sorted((REPOSITORY.parent / "shared/data/notebooks").glob("*.ipynb"))


def code(name, source, *outputs, count=1):
    lines = source.splitlines(keepends=True)
    cell = {"cell_type": "code", "execution_count": count, "id": name, "metadata": {"tags": ["é"]}}
    return cell | {"outputs": list(outputs), "source": lines}


def notebook(*cells):
    return {"cells": list(cells), "metadata": {"cells": "decoy"}, "nbformat": 4, "nbformat_minor": 5}


def printed(text):
    return {"name": "stdout", "output_type": "stream", "text": text}


def test_a_notebook_reads_as_cells_with_stand_ins(bench, work):
    figure = {"output_type": "display_data", "data": {"image/png": "A" * 99_999, "text/plain": ["<Figure>"]}}
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'grade'", "traceback": ["long"] * 99}
    cells = [code("a", "plot()", figure, error), code("b", "%%agent\nWhy?", printed("an old answer"))]
    (work / "a.ipynb").write_text(json.dumps(notebook(*cells, code("c", "log()", printed("line\n" * 9999)))))
    shown = bench("read_file", path="a.ipynb").output
    assert shown.startswith(
        "# %% cell 0 (code, id a)\nplot()\n#> <Figure>\n#> [image/png]\n#> KeyError: 'grade'\n"
        "# %% cell 1 (code, id b)\n%%agent\nWhy?\n# %% cell 2"
    )
    assert shown.endswith("more characters]\n")
    assert len(shown) < 1500


styles = st.sampled_from(
    [{"indent": 1, "ensure_ascii": False}, {"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}]
)


@given(styles, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["replace", "insert", "delete"]), st.integers(0, 2))
def test_an_edit_changes_one_cell_and_keeps_the_files_style(bench, work, style, end, action, index):
    def saved(content):
        return (json.dumps(content, **style) + "\n").replace("\n", end).encode()

    cells = [code(name, f'{name} = "]}}"\n{name}', printed(["1"])) for name in "abc"]
    (work / "a.ipynb").write_bytes(saved(notebook(*cells)))
    bench.seen.clear()
    bench("edit_notebook", path="a.ipynb", cell="abc"[index], action=action, source="ü = 1\nü")
    data = (work / "a.ipynb").read_bytes()
    if action == "insert":
        cells.insert(index, code(json.loads(data)["cells"][index]["id"], "ü = 1\nü", count=None) | {"metadata": {}})
    else:
        cells[index : index + 1] = [code("abc"[index], "ü = 1\nü", count=None)] * (action == "replace")
    assert data == saved(notebook(*cells))


def test_a_notebook_can_be_built_from_nothing(bench, work):
    bench("edit_notebook", path="a.ipynb", cell=0, action="insert", source="x = 1")
    bench("edit_notebook", path="a.ipynb", cell="1", action="insert", source="x = 1")
    bench("edit_notebook", path="a.ipynb", cell=0, action="insert", source="# Title", cell_type="markdown")
    action = bench.prepare("edit_notebook", path="a.ipynb", cell=2, action="replace", source="x = 2")
    (hunk,) = action.proposal.diff.hunks
    assert (hunk.label, hunk.lines) == ("Replace cell 2 (code)", ("-x = 1", "+x = 2"))
    bench.apply(action)
    made = nbformat.read(work / "a.ipynb", 4)
    nbformat.validate(made)
    assert [cell.source for cell in made.cells] == ["# Title", "x = 1", "x = 2"]
    assert nbformat.writes(made) + "\n" == (work / "a.ipynb").read_text()


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("edit_notebook", {"cell": 1, "action": "delete"}, "index from 0 to 0"),
        ("edit_notebook", {"cell": -1, "action": "delete"}, "no cell -1"),
        ("edit_notebook", {"cell": 0, "action": "replace"}, "`source` is needed"),
        ("edit_file", {"old": "x", "new": "y"}, "Use edit_notebook"),
        ("write_file", {"content": "x = 1"}, "not a notebook"),
    ],
)
def test_an_edit_that_would_damage_a_notebook_is_refused(bench, work, tool, arguments, message):
    (work / "a.ipynb").write_text(json.dumps(notebook(code("a", "x"))))
    with pytest.raises(ToolError, match=message):
        bench(tool, path="a.ipynb", **arguments)


def test_a_damaged_notebook_is_read_and_mended_as_text(bench, work):
    (work / "a.ipynb").write_text('<<<<<<< HEAD\n{"cells": []}')
    assert "not a valid notebook" in bench("read_file", path="a.ipynb").note
    bench("edit_file", path="a.ipynb", old="<<<<<<< HEAD\n", new="")
    assert bench("read_file", path="a.ipynb").output == "(a notebook with no cells)"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_real_notebooks_are_read_and_edited_or_refused(bench, work, sample):
    (work / "a.ipynb").write_bytes(original := sample.read_bytes())
    assert "not a valid" not in bench("read_file", path="a.ipynb").note
    if json.loads(original)["nbformat"] != 4:
        with pytest.raises(ToolError, match="only format 4"):
            bench("edit_notebook", path="a.ipynb", cell=0, action="delete")
        return
    bench("edit_notebook", path="a.ipynb", cell=0, action="insert", source="one")
    bench("edit_notebook", path="a.ipynb", cell=0, action="replace", source="two")
    assert bench("read_file", path="a.ipynb").output.splitlines()[1] == "two"
    bench("edit_notebook", path="a.ipynb", cell=0, action="delete")
    assert (work / "a.ipynb").read_bytes() == original


def test_the_open_notebook_is_never_rewritten(work):
    (work / "a.ipynb").write_text(original := json.dumps(notebook(code("a", "x"))))
    (work / "link.ipynb").symlink_to("a.ipynb")
    bench = Bench(work, work / "a.ipynb")
    assert bench("edit_notebook", path="link.ipynb", cell=0, action="replace", source="y").new_cell == "y"
    for tool in ("edit_notebook", "edit_file", "write_file"):
        with pytest.raises(ToolError, match=r"is a notebook|open in Jupyter"):
            bench(tool, path="a.ipynb", cell=0, action="delete", old="x", new="y", content=json.dumps(notebook()))
    assert (work / "a.ipynb").read_text() == original


def test_the_open_notebook_is_recognised_after_a_rename_or_save_as(work, start_kernel):
    probe = "found = {path.stem for path in Path().glob('*.ipynb') if opened.is_at(path.resolve(), path.read_bytes())}"
    contents = {"renamed": code("a", "total = 1"), "saved as": code("a", probe, count=None), "other": code("a", "b")}
    for name, cell in contents.items():
        (work / f"{name}.ipynb").write_text(json.dumps(notebook(cell)))
    kernel = start_kernel()
    kernel.run("total = 1")
    kernel.run("from pathlib import Path; from mel_jupyter.tools.open_notebook import OpenNotebook")
    kernel.run("opened = OpenNotebook(Path('old.ipynb').resolve())")
    kernel.run(probe)
    assert kernel.value("found") == {"renamed", "saved as"}
