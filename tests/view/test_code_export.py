import ast
import subprocess
import sys

import nbformat
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.messages import Reply, ToolCall
from mel_jupyter.engine.tasks import Task
from mel_jupyter.view.code_export import as_cell, as_notebook, as_script
from tests.support import script
from tests.support.tools import Bench
from tests.view.story import snippet


def reply(calls):
    return [e.StepStarted(), e.Replied(reply=Reply(calls=[ToolCall(id="c", name="x", arguments="{}")] * calls))]


def begin(key, proposal):
    return [e.Proposed(call=key, proposal=proposal), e.CallStarted(call=key)]


def events_of(*steps, prompt="Tidy up"):
    """A scripted run. A step is a task's title, a proposal, or a proposal and its status."""
    events = [e.Started(id="run", prompt=prompt), *reply(len(steps))]
    for index, step in enumerate(steps):
        key = f"1.{index}"
        if isinstance(step, str):
            events.append(e.TasksWritten(call=key, tasks=[Task(title=step, status="in_progress")]))
        else:
            proposal, status = step if isinstance(step, tuple) else (step, "ok")
            events += [*begin(key, proposal), e.CallFinished(call=key, outcome=Outcome(status=status))]
    return events


def run(*steps, **options):
    return fold(events_of(*steps, **options))


def run_script(states, work):
    (work / "export.py").write_text(as_script(states), "utf-8")
    done = subprocess.run([sys.executable, "export.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_only_what_worked_and_was_not_undone_is_exported_under_its_title():
    first = run("Load", snippet("a = 1"), (snippet("oops"), "error"), snippet("b = 2"), "Sum", snippet("c = a + b"))
    undone = fold([*events_of(snippet("a = 0")), e.Reverted(direction="undo")])
    states = [first, undone, run(snippet("print(c)"), prompt="Show\nit")]
    assert as_script(states) == "# Load\na = 1\n\nb = 2\n\n# Sum\nc = a + b\n\n# Show it\nprint(c)\n"
    assert as_cell([undone]) == "# No code ran successfully."


def test_work_that_was_undone_and_built_over_is_left_out():
    later = [*reply(1), *begin("2.0", snippet("a = 2")), e.CallFinished(call="2.0", outcome=Outcome())]
    assert as_cell([fold([*events_of(snippet("a = 1")), e.Reverted(direction="undo"), *later])]) == "# Tidy up\na = 2"


def test_snippets_of_sub_agents_come_in_the_order_in_which_they_ran():
    spawn = Proposal(effect="spawn", title="Spawn")
    events = [*events_of(snippet("n = 0"), snippet("n = 1")), *reply(2), *begin("2.0", spawn), *begin("2.1", spawn)]
    left, right = events_of(snippet("n = 3")), events_of(snippet("n = 2"), snippet("n = 4"))
    for key, part in (("2.1", right[:-3]), ("2.0", left), ("2.1", right[-3:])):
        events += [e.Nested(call=key, event=event) for event in part]
    assert [line[-1] for line in as_cell([fold(events)]).splitlines() if line.startswith("n")] == list("01234")


AWKWARD = [
    "%matplotlib inline\nimport asyncio\nseen = []",
    "from __future__ import annotations\nseen.append(1)",
    "%%capture\nseen.append(2)",
    "words = !echo 3\nseen.append(int(words[0]))",
    "await asyncio.sleep(0)\nseen.append(len('''a\nbc'''))",
    "seen.append(asyncio.run(\n    asyncio.sleep(0, 5)\n).real)",
    "await asyncio.sleep(0); é = asyncio.run(asyncio.sleep(0, 6))\nseen.append(é)",
    "  seen.append(7)",
    "display(1)\nprint(seen)",
]
SEEN = "[1, 2, 3, 4, 5, 6, 7]\n"


def test_a_script_runs_magics_and_await_under_plain_python(work):
    assert run_script([run(*map(snippet, AWKWARD))], work).endswith(SEEN)


def test_a_cell_and_a_notebook_run_in_a_kernel(start_kernel):
    states, kernel = [run("Why?", *map(snippet, AWKWARD))], start_kernel()
    notebook = nbformat.reads(as_notebook(states), 4)
    nbformat.validate(notebook)
    assert notebook.cells[0].source == "## Why?"
    for sources in ([as_cell(states)], [cell.source for cell in notebook.cells[1:]]):
        cells = [kernel.run(source) for source in sources]
        assert [cell.error for cell in cells if cell.error] == []
        assert cells[-1].stdout.endswith(SEEN)


def test_a_run_in_a_real_kernel_is_redone_by_its_script(notebook, server, work):
    calls = [
        script.call("write_file", path="rates.py", content="RATE = 6\n"),
        script.call("run_python", code="1 / 0"),
        script.call("run_python", code="from rates import RATE\nprint(RATE * 7)"),
    ]
    server.script(*map(script.reply, calls), "42.")
    kernel = notebook()
    assert kernel.run("%agent --auto work it out").error + kernel.run("%mel export -o job.py").error == ""
    (work / "rates.py").unlink()
    assert subprocess.run([sys.executable, "job.py"], capture_output=True, text=True).stdout == "42\n"


def test_commands_and_edits_are_redone_and_a_changed_file_is_left_alone(work):
    bench, original = Bench(work), b"town;n\r\nK\xf6ln;14\r\nBonn;1"
    (work / "a.csv").write_bytes(original)
    proposals = []
    for tool, arguments in [
        ("write_file", {"path": "lib/load.py", "content": "A = 1\nB = 2"}),
        ("edit_file", {"path": "lib/load.py", "old": "2", "new": "3\n"}),
        ("edit_file", {"path": "a.csv", "old": "14\nBonn;1", "new": "15\nBonn;1\nMünster;2"}),
        ("write_file", {"path": ".env", "content": "TOKEN=hunter2"}),
        ("run_command", {"command": "echo '{x} $HOME' > made.txt"}),
    ]:
        bench.apply(action := bench.prepare(tool, **arguments))
        proposals.append(action.proposal)
    made = {path: path.read_bytes() for path in (work / "lib/load.py", work / "a.csv", work / "made.txt")}
    for path in made:
        path.unlink()
    (work / "a.csv").write_bytes(original)
    states = [run(*proposals, snippet("from lib.load import B; print(B)"))]
    assert run_script(states, work) == "3\n"
    assert {path: path.read_bytes() for path in made} == made
    assert "hunter2" not in as_script(states)
    (work / "a.csv").write_text("mine")
    assert "a.csv is left alone" in run_script(states, work)
    assert (work / "a.csv").read_text() == "mine"


@given(st.text())
@example("x\rimport os\x0cimport os\0")
@example("coding: utf-7 +AAo-import os")
def test_a_title_stays_a_comment(title):
    exported = as_script([run(snippet("a = 1"), prompt=title)])
    assert ast.unparse(ast.parse(exported.encode())) == "a = 1"


@pytest.mark.parametrize("title", ["<img src=x>", "![a](http://host/a.png)"])
def test_a_title_is_plain_text_in_a_notebook(title):
    from markdown_it import MarkdownIt

    heading = nbformat.reads(as_notebook([run(title, snippet("a = 1"))]), 4).cells[0].source
    assert "<img" not in MarkdownIt().render(heading)


def test_what_a_failed_snippet_finished_is_kept_for_the_snippets_that_build_on_it(work):
    events = events_of((snippet("import math\nmath.nothing"), "error"), snippet("print(math.floor(2.5))"))
    events[5] = e.CallFinished(call="1.0", outcome=Outcome(status="error", finished_code="import math"))
    assert run_script([fold(events)], work) == "2\n"


def test_the_work_of_a_later_message_goes_under_that_message():
    later = [e.Said(kind="request", text="Save it"), *reply(1), *begin("2.0", snippet("b = 2"))]
    state = fold([*events_of(snippet("a = 1")), *later, e.CallFinished(call="2.0", outcome=Outcome())])
    assert as_script([state]) == "# Tidy up\na = 1\n\n# Save it\nb = 2\n"
