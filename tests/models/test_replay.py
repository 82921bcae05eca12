import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.messages import ToolCall, ToolResult
from mel_jupyter.engine.output import Output, cap
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.errors import MelError
from mel_jupyter.models.difference import difference
from mel_jupyter.store.portable import Aliases
from mel_jupyter.store.recording import Figures
from tests.session.scripts import plan, python
from tests.support.kernel import Kernel
from tests.support.server import call, reply

LESSON = """
[[reply]]
prompt = "Count the rows."
run_python.code = "print(3)"

[[reply]]
expect = "3"
text = "Three."

[[reply]]
prompt = "Go on."
text = "First."

[[reply]]
prompt = "Go on."
read_file = [{path = "a"}, {path = "b"}]

[[reply]]
text = "Second."
"""


@pytest.fixture
def lesson(work, connect_to):
    (work / "my lesson.toml").write_text(LESSON)
    return connect_to({}, "replay:my lesson.toml")


@pytest.fixture
def student(tmp_path):
    """Starts kernels in another folder, with no model and no key."""
    folder, kernels = tmp_path / "student", []
    folder.mkdir()

    def start():
        kernels.append(Kernel(folder))
        kernels[-1].run("%load_ext mel_jupyter\nimport mel_jupyter")
        return kernels[-1]

    start.folder = folder
    yield start
    for kernel in kernels:
        kernel.kill()


def test_a_lesson_finds_its_place_from_the_request(lesson):
    first = lesson("Count the rows.", prompt=" Count  the\nrows.\n")
    assert (first.source, first.calls[0].name) == ("scripted", "run_python")
    assert lesson("Folded.", first, ToolResult(first.calls[0], "3"), prompt="Count the rows.", step=1).text == "Three."
    once = lesson("Go on.", prompt="Go on.")
    twice = lesson("Go on.", once, "Go on.", prompt="Go on.")
    assert (once.text, len({made.id for made in twice.calls})) == ("First.", 2)


def test_a_lesson_stops_where_it_would_say_something_untrue(lesson):
    first = lesson(prompt="Count the rows.")
    with pytest.raises(MelError, match="expects '3' in this result:\n4"):
        lesson("Go.", first, ToolResult(first.calls[0], "4"), prompt="Count the rows.", step=1)
    with pytest.raises(MelError, match="run_python was denied"):
        lesson("Go on.", "Go on.", first, ToolResult(first.calls[0], "No.", "denied"), prompt="Go on.", step=1)
    with pytest.raises(MelError, match="no more replies"):
        lesson(prompt="Count the rows.", step=2)
    with pytest.raises(MelError, match=r"no reply to this prompt(?s:.*)- Count the rows"):
        lesson(prompt="Something else.")


def test_a_lesson_with_no_prompt_answers_any(work, connect_to):
    (work / "any.toml").write_text('[[reply]]\ntext = "Hello."')
    assert connect_to({}, "replay:any.toml")(prompt="Whatever.").text == "Hello."


def differ(recorded, now):
    result = ToolResult(ToolCall(id="a", name="f", arguments="{}"), now)
    return difference(Outcome(output=recorded), result, Aliases({Path("/srv/class"): "."}))


def test_a_difference_shows_its_line_and_place():
    assert differ("./a.csv\n<X at 0x7f0000000001>", "/srv/class/a.csv\r\n<X at 0x7f0000000002>") is None
    shown = differ(f"same\n{'x' * 900} 14.2", f"same\n{'x' * 900} 15.1")
    assert re.fullmatch(r"  line 2, recorded: x+ 14\.2\n  line 2, now: +x+ 15\.1", shown)
    assert "(nothing)" in differ("a", "a\nb")


@given(st.integers(250, 9000), st.integers(250, 9000), st.sampled_from(["\n", " "]))
def test_results_agree_wherever_two_windows_cut_them(first, second, separator):
    text = separator.join(f"row {number}" for number in range(1000))
    assert differ(cap(text, first), cap(text, second)) is None
    assert differ(cap(text, first), cap(text + "0", second)) is not None


def test_a_change_in_the_part_that_was_cut_is_noticed():
    then, now = (Output(Redactor(), print).finish(f"{'a' * 900}{n}{'z' * 900}", 500, Figures()) for n in (1, 2))
    assert "middle" in differ(then, now)
    assert differ(then, then) is None


def test_a_recording_runs_elsewhere_with_no_key_and_stops_at_changed_data(notebook, server, work, student):
    total = python(f"total = sum(map(int, open({str(work / 'n.txt')!r}).read().split())); print(total, object())")
    server.script(reply(plan("in_progress"), total), reply(plan("completed")), "It is 6.")
    server.script(
        reply(call("spawn_agent", task="Double it.")), reply(python("double = total * 2")), "Made.", "Doubled."
    )
    for folder in (work, student.folder):
        (folder / "n.txt").write_text("1 2 3")
    teacher = notebook()
    for cell in ("%agent --auto Total it.", "%agent --auto Now double.", f'%mel export -o "{student.folder}/l.jsonl"'):
        assert not teacher.run(cell).error
    (work / "n.txt").unlink()
    assert str(work) not in (student.folder / "l.jsonl").read_text()

    kernel = student()
    assert "%mel resume" in kernel.run("%agent -m replay:l.jsonl Total it.").error
    assert not kernel.value("'total' in globals()")
    kernel = student()
    assert "It is 6." in kernel.run("%mel resume --auto").text
    assert "Doubled." in kernel.run("%agent --auto -m replay:l.jsonl Now double.").text
    assert (kernel.value("double"), len(server.requests)) == (12, 7)

    (student.folder / "n.txt").write_text("1 2 4")
    stopped = kernel.run("%agent --auto -m replay:l.jsonl Total it.")
    assert re.search(r"after step 1(?s:.*)recorded: 6 .*\n.*now: +7 ", stopped.error)
    assert "It is 6." not in stopped.text


def test_a_lesson_runs_through_compaction_and_a_summary_and_plays_without_running(student):
    rounds = "".join(f"[[reply]]\nrun_python.code = '''\nn = {n}\nprint('{n} ' * 4000)\n'''\n" for n in range(1, 9))
    first = '[[reply]]\nprompt = "Work."\ntasks = ["[>] Print"]\n'
    last = '[[reply]]\nexpect = "8 8"\ntasks = ["[x] Print"]\n[[reply]]\ntext = "Printed."\n'
    (student.folder / "l.toml").write_text(f"window = 8000\n{first}{rounds}{last}")
    kernel = student()
    assert not kernel.run("%mel play l.toml").error
    assert not kernel.value("'n' in globals()")
    cell = kernel.run("%agent --auto -m replay:l.toml Work.")
    assert not cell.error
    assert all(text in cell.text.lower() for text in ("printed.", "scripted", "☰ 1/1"))
    assert "[compacted from" in kernel.run("%mel context").stdout
    assert not kernel.run("%mel compact").error
    assert kernel.value("n") == 8


def test_the_lesson_in_the_manual_runs(student):
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text()
    (student.folder / "fares.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    cell = student().run(re.search(r"%%agent -m replay:fares.toml.*?(?=```)", manual, re.DOTALL)[0], answers=["y"])
    assert not cell.error
    assert "The mean fare is 12.0." in cell.text + cell.stdout
