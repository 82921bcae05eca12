import io
import sys

import pytest

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Answer, Gate, Outcome, Proposal
from mel_jupyter.engine.messages import Reply
from mel_jupyter.engine.tasks import Task
from mel_jupyter.errors import MelError
from mel_jupyter.view.config_form import config_form
from mel_jupyter.view.prompt import ask
from mel_jupyter.view.terminal import TextView
from tests.view.story import Story, edit, snippet


def watch(story):
    view = TextView(story.state)
    story.listeners.append(view.update)
    return view


def test_a_run_is_printed_as_it_goes_and_each_part_once(story, capsys):
    view = watch(story)
    story.tasks(Load="in_progress").tell(e.StepStarted(), e.Fragment(channel="text", text="Half"))
    assert capsys.readouterr().out == "Tasks\n  ◐ Load\nHalf"
    story.tell(e.Replied(reply=Reply(text="Half and half.")))
    key = story.propose(snippet("go()"))
    story.tell(e.CallStarted(call=key), e.Printed(call=key, text="one\n"))
    assert capsys.readouterr().out == " and half.\n▸ Run Python\n    go()\n    │ one\n"
    story.tell(e.CallFinished(call=key, outcome=Outcome(output="one\ntwo\n"))).tasks(Load="completed").end("Fine.")
    view.settle()
    view.settle()
    lines = capsys.readouterr().out.splitlines()
    assert lines[:5] == ["    │ two", "✓ Completed Load (1/1)", "Fine.", "Tasks", "  ✓ Load"]
    assert lines[5].startswith("✓ Done") and lines[6].startswith("☰ 1/1") and len(lines) == 7


def test_no_control_character_reaches_the_terminal(story, capsys):
    view, noisy = watch(story), "a\x1b[2J\x1b]0;title\x07\x9b\x08\rb"
    story.tasks(**{noisy: "completed"}).act(snippet(noisy), noisy, output=noisy, summary=noisy).end(noisy)
    view.settle()
    assert capsys.readouterr().out.replace("\n", "").isprintable()


def test_a_retry_and_a_sub_agent_get_lines_of_their_own(story, capsys):
    watch(story)
    story.tell(e.StepStarted(), e.Fragment(channel="text", text="Lost"), e.Retrying(reason="Dropped", wait=2))
    key = story.propose(Proposal(effect="spawn", title="Start a sub-agent"))
    child = Story("Count")
    child.end("Three.")
    story.tell(e.CallStarted(call=key), *(e.Nested(call=key, event=event) for event in child.events))
    assert capsys.readouterr().out == "Lost\nDropped · trying again in 2 s\n▸ Start a sub-agent\n    1.0 │ Three.\n"


def test_it_keeps_to_its_first_stream_whatever_that_can_encode(story, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    watch(story)
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    story.step("Köln")
    assert stream.buffer.getvalue().strip() == b"K?ln"


@pytest.fixture
def type_in(monkeypatch):
    return lambda *lines: monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["y"], Answer(verdict="approve")),
        ([" A "], Answer(verdict="always")),
        (["n"], Answer(verdict="deny")),
        (["", "maybe", "y: but not that", "n: use a: b"], Answer(verdict="deny", text="use a: b")),
    ],
)
def test_the_prompt_shows_the_change_and_asks_until_it_is_answered(story, type_in, capsys, typed, expected):
    type_in(*typed)
    assert ask(*story.ask(edit("-a = 1", "+a = 2\x1b[1A\u202e"))) == expected
    assert "1 - a = 1\n    1 + a = 2⟨U+001B⟩[1A⟨U+202E⟩\n" in capsys.readouterr().out


def test_always_is_refused_where_it_is_not_offered_and_no_answer_is_not_yes(story, type_in):
    type_in("a")
    with pytest.raises(EOFError):
        ask(*story.ask(snippet("x")))


@pytest.mark.parametrize(
    ("options", "typed", "expected"), [(("km", "mi"), "2", "mi"), (("km",), "feet", "feet"), (("2", "5"), "2", "2")]
)
def test_a_question_takes_an_option_or_free_text(type_in, options, typed, expected):
    type_in("", typed)
    assert ask(Gate(id="g", kind="question", text="Which?", options=options), None).text == expected


def test_a_plan_and_a_download_are_shown(type_in, capsys):
    type_in("n: shorter", "y")
    assert ask(Gate(id="g", kind="plan", tasks=(Task(title="Load"),)), None) == Answer(verdict="deny", text="shorter")
    assert ask(Gate(id="g", kind="download", text="Fetch 2 GB?"), None).verdict == "approve"
    shown = capsys.readouterr().out
    assert "1. Load" in shown and "Fetch 2 GB?" in shown


def test_the_form_reports_changes_and_shows_a_refusal():
    changes = []

    def on_change(key, value):
        if value == "bad":
            raise MelError("No such model.")
        changes.append((key, value))

    name, mode, result = config_form("local", False, on_change).children
    name.value, mode.value = " ", True
    name.value = "bad"
    assert changes == [("model", None), ("auto", True)] and result.value == "No such model."
