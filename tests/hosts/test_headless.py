"""nbconvert and papermill, where nobody is there to approve."""

import html
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from tests.hosts import job
from tests.support.server import reply
from tests.support.tools import eventually


def write_notebook(path, *cells):
    notebook = new_notebook(cells=[new_code_cell(cell) for cell in cells])
    notebook.cells[0].metadata.tags = ["parameters"]
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)


def run(model, module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, env=os.environ | model, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def record(path, index):
    return nbformat.read(path, 4).cells[index].outputs[0].data["text/plain"]


def test_nbconvert_does_the_job_and_exports_its_record(work, model):
    (work / "fares.csv").write_text(job.BROKEN)
    write_notebook(work / "job.ipynb", "%load_ext mel_jupyter", "%%agent --auto-headless\nTotal fares.csv")
    done = run(model, "nbconvert", "--execute", "--to=html", "job.ipynb")
    assert done.returncode == 0, done.stderr
    shown = (work / "job.html").read_text().partition("<main>")[2].partition("</main>")[0]
    job.assert_done(html.unescape(re.sub(r"<[^>]*>", "", shown)))
    assert "widget-view" not in shown
    assert (work / "fares.csv").read_text() == job.FIXED


def test_a_background_run_that_ends_between_two_cells_is_saved(work, model, server):
    go = threading.Event()
    server.script(reply("All counted.", hold=go))
    start = """import mel_jupyter, pathlib
job = mel_jupyter.run("count", background=True)
job._driver.done.add_done_callback(lambda _: pathlib.Path("ended").touch())"""
    notebook = new_notebook(cells=[new_code_cell(start), new_code_cell("await job")])

    def end_the_run(**_):
        go.set()
        eventually((work / "ended").exists)

    NotebookClient(notebook, on_cell_executed=end_the_run).execute(env=os.environ | model)
    assert "All counted." in notebook.cells[0].outputs[0].data["text/plain"]


def test_papermill_fails_at_an_approval_and_the_run_can_be_finished_from_a_terminal(work, model, server):
    (work / "fares.csv").write_text(job.BROKEN)
    write_notebook(work / "job.ipynb", *job.CELLS[:3])
    failed = run(model, "papermill", "job.ipynb", "out.ipynb")
    assert (failed.returncode, "--auto" in failed.stderr, "%mel resume" in failed.stderr) == (1, True, True)
    assert (work / "fares.csv").read_text() == job.BROKEN
    command = [Path(sys.executable).with_name("mel-jupyter"), "resume"]
    job.assert_done(subprocess.check_output(command, env=os.environ | model, input="y\ny\n", text=True))
    assert len(server.requests) == 5


@pytest.mark.parametrize("inputs", [2, pytest.param(12, marks=pytest.mark.hosts)])
def test_a_papermill_batch_keeps_each_inputs_run_apart(work, model, inputs):
    ask = 'import mel_jupyter\nrun = mel_jupyter.run(f"Total {name}", auto=True)'
    write_notebook(work / "job.ipynb", "name = ''", ask, "print(run.id, total)")

    def one(number):
        (work / f"{number}.csv").write_text(f"{job.BROKEN}{number * 100}\n")
        return run(model, "papermill", "job.ipynb", f"{number}.ipynb", "-p", "name", f"{number}.csv")

    with ThreadPoolExecutor(4) as pool:
        assert [done.stderr for done in pool.map(one, range(inputs)) if done.returncode] == []
    for number in range(inputs):
        job.assert_done(record(work / f"{number}.ipynb", 2), f"{number}.csv", 19 + number * 100)
        run_id, total = nbformat.read(work / f"{number}.ipynb", 4).cells[3].outputs[0].text.split()
        assert int(total) == 19 + number * 100
        assert f"Total {number}.csv" in (work / f".mel/runs/{run_id}.jsonl").read_text()
