import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import FileChange, Image, Outcome, Proposal
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.messages import Reply, ToolCall
from mel_jupyter.errors import MelError
from mel_jupyter.store import recording
from mel_jupyter.store.portable import Aliases
from mel_jupyter.store.recording import Figures, read_recording, write_recording

SECRET = "sk-live-0123456789"
LESSON = """\
[[reply]]
prompt = "Größe?"
tasks = ["[x] Load", "[>] Clean", "[ ] Plot", "[-] Fit"]
run_python.code = '''
for row in rows:
    print("\\n")
'''
"""


def round_of(number, proposal, outcome, arguments="{}"):
    reply = Reply(calls=(ToolCall(id=f"c{number}", name="tool", arguments=arguments),), native={"signature": "OPAQUE"})
    yield from (e.StepStarted(), e.Fragment(channel="text", text="chatter"), e.Replied(reply=reply))
    yield e.Proposed(call=f"{number}.0", proposal=proposal)
    yield e.CallFinished(call=f"{number}.0", outcome=outcome)


@pytest.fixture
def exported(work, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    (work / ".git").mkdir()
    blobs = Figures()
    figure = Image(blob=blobs.put(b"a figure", ".png"), media_type="image/png")
    change = FileChange(path=f"{work}/a.py", before=blobs.put(b"BACKUP"), after=blobs.put(b"BACKUP 2"))
    output = f"{work}/sub/a.py\u2028{work}/data.csv {Path.home()}/notes {SECRET}"
    outcome = Outcome(output=output, displays=(figure,), files_seen={f"{work}/a.py": "STAMP"})
    run = [
        e.Started(id="r1", prompt="Größe?", cwd=f"{work}/sub", notebook=f"{work}/PRIVATE.ipynb", kernel="KERNEL"),
        e.Said(kind="request", text="Größe?"),
        *round_of(
            1, Proposal(effect="write", title="Edit", change=change), outcome, json.dumps({"path": f"{work}/sub/a.py"})
        ),
        *round_of(2, Proposal(effect="private_read", title="Read .env"), Outcome(output="PIN=1234")),
        e.Ended(status="completed"),
    ]
    write_recording(work / "out.jsonl", [run, [e.Started(id="r2", prompt="More")]], blobs)
    return work / "out.jsonl"


def test_a_recording_reads_back_with_its_figures_and_relative_paths(exported):
    read = read_recording(exported)
    first, second = map(fold, read.runs)
    call = first.calls["1.0"]
    assert (first.status, first.prompt, second.id) == ("completed", "Größe?", "r2")
    assert json.loads(call.request.arguments) == {"path": "./a.py"}
    assert call.outcome.output == "./a.py\u2028../data.csv ~/notes [redacted]"
    assert read.blobs == {call.outcome.displays[0].blob: b"a figure"}


def test_nothing_private_is_in_it(exported, work):
    text = exported.read_text()
    private = [SECRET, str(work), "PIN=", "OPAQUE", "QkFDS1VQ", "STAMP", "PRIVATE", "KERNEL", "chatter"]
    assert [word for word in private if word in text] == []


def test_only_a_whole_folder_name_is_replaced():
    hide = Aliases({Path("/srv/a"): ".", Path("/"): "!"}).hide
    assert (
        hide('/srv/a/x "/srv/a" /srv/ab /srv/a.csv /old/srv/a \\n/srv/a')
        == './x "." /srv/ab /srv/a.csv /old/srv/a \\n.'
    )


def test_a_bom_and_crlf_make_no_difference(exported, work):
    (work / "l.toml").write_text(LESSON, "utf-8")
    for path in (exported, work / "l.toml"):
        clean = fold(read_recording(path).runs[0])
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        assert [step.reply for step in fold(read_recording(path).runs[0]).steps] == [step.reply for step in clean.steps]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "not a recording"),
        (lambda lines: lines[2:], "not a recording"),
        (lambda lines: ['{"type":"recording","format":99}', "?"], "newer mel-jupyter"),
        (lambda lines: lines[:6], "cut short: it stops at line 6"),
        (lambda lines: [*lines[:4], "{oops", *lines[5:]], "damaged at line 5"),
        (lambda lines: [*lines[:4], *lines[5:]], "damaged at line 5"),
        (lambda lines: [lines[0], lines[1].replace("YSBm", "YiBm"), *lines[2:]], "damaged at line 2"),
        (lambda lines: [*lines[:2], lines[-1]], "holds no run"),
    ],
)
def test_a_damaged_or_newer_recording_is_refused_with_the_line(exported, damage, message):
    exported.write_text("\n".join(damage(exported.read_text().rstrip().split("\n"))))
    with pytest.raises(MelError, match=message):
        read_recording(exported)


@pytest.mark.parametrize("name", ["out.jsonl", "l.toml"])
def test_any_damage_is_refused_clearly_or_leaves_runs_that_fold(exported, work, name):
    whole = exported.read_bytes() if name == exported.name else LESSON.encode()

    @given(st.integers(0, len(whole)), st.integers(0, 300), st.binary(max_size=3))
    def check(start, length, noise):
        (work / name).write_bytes(whole[:start] + noise + whole[start + length :])
        try:
            assert [fold(run) for run in read_recording(work / name).runs]
        except MelError as error:
            assert name in str(error)

    check()


def test_a_missing_or_huge_file_is_refused(exported, work, monkeypatch):
    with pytest.raises(MelError, match="no recording or lesson"):
        read_recording(work)
    monkeypatch.setattr(recording, "LARGEST_BYTES", 10)
    with pytest.raises(MelError, match="is over"):
        read_recording(exported)


def test_a_lesson_plays_with_its_list_ticked_and_its_calls_not_run(work):
    (work / "l.toml").write_text(LESSON, "utf-8")
    [state] = map(fold, read_recording(work / "l.toml").runs)
    snippet = state.calls["1.1"]
    assert [task.status for task in state.tasks] == ["completed", "in_progress", "pending", "cancelled"]
    assert snippet.proposal.code.text == 'for row in rows:\n    print("\\n")\n'
    assert (snippet.outcome.status, snippet.started, state.steps[0].reply.source) == ("skipped", False, "scripted")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`reply`: Field required"),
        ('[[reply]]\ntext = "a', "line 2|end of document"),
        ('[[reply]]\ntext = "a"\n[[reply]]\ntxet = "b"', "reply 2: `txet` is not one of"),
        ('[[reply]]\nprompt = "a"', "no text and no call"),
        ('[[reply]]\ntasks = ["Load"]', "then its title"),
        ('windw = 9\n[[reply]]\ntext = "a"', "`windw`"),
    ],
)
def test_a_mistake_in_a_lesson_is_named(work, text, message):
    (work / "l.toml").write_text(text)
    with pytest.raises(MelError, match=message):
        read_recording(work / "l.toml")
