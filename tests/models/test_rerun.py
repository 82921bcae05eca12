import json
import shutil

import pytest

from mel_jupyter.engine.actions import Image
from mel_jupyter.engine.messages import Reply, ToolCall, ToolResult
from mel_jupyter.models import rerun
from tests.session.scripts import plan, python
from tests.support.server import KEY, call, reply


@pytest.fixture
def again(server, connect_to):
    """Each call is a new run, which may look replies up."""
    server.respond = lambda request: reply(f"Answer {len(server.requests)}.")
    return lambda *messages, **options: connect_to(server.env(), fresh=False)(*messages, **options)


def seeing(text, id="a", images=()):
    made = ToolCall(id=id, name="read_file", arguments="{}")
    return "Go.", Reply(calls=(made,)), ToolResult(made, text, images=images)


def test_the_same_request_is_replayed_with_what_it_cost(server, again):
    first, second = again(), again()
    assert (first.source, second.source, len(server.requests)) == ("model", "replayed", 1)
    assert second == first.model_copy(update={"source": "replayed"})


def test_a_replayed_reply_keeps_its_signatures_for_the_live_model(server, env, connect_to):
    server.script(reply(call("read_file", path="a"), thinking="Look."), reply("Done."))
    connect_to(env)()
    ask = connect_to(env, fresh=False)
    first = ask()
    assert (first.source, ask("Go.", first, ToolResult(first.calls[0], "new")).text) == ("replayed", "Done.")


def test_fresh_asks_again_and_its_reply_is_the_one_kept(server, again, connect_to):
    again()
    assert connect_to(server.env(), fresh=True)().text == again().text == "Answer 2."


def test_another_model_prompt_or_tool_set_misses(server, again, connect_to):
    again()
    others = [again(system="Other."), again(tools=()), again("Go!"), connect_to(server.env(model="b"), fresh=False)()]
    assert [other.source for other in others] == ["model"] * 4


@pytest.mark.parametrize(
    ("before", "after", "source"),
    [
        ("<Axes at 0x7f3a2c1d4e50>", "<Axes at 0x7f99aa000010>", "replayed"),
        ("/tmp/ipykernel_41/123.py:1: Warning", "/tmp/ipykernel_977/456.py:1: Warning", "replayed"),
        ("Cell In[3], line 1", "Cell In[14], line 1", "replayed"),
        ("mean 14.2", "mean 14.3", "model"),
        ("2026-01-01 10:00:00", "2026-01-01 10:00:01", "model"),
        ("took 0.12s", "took 0.13s", "model"),
        ("hash 0x7f3a2c1d4e50", "hash 0x7f3a2c1d4e51", "model"),
        ("fault at 0x00401000\n", "fault at 0x00402000\n", "model"),
        ("fault at 0x00401000, core 1", "fault at 0x00402000, core 1", "model"),
        ("id 550e8400-e29b-41d4-a716-446655440000", "id 550e8400-e29b-41d4-a716-446655440001", "model"),
        ("/data/2025/a.csv", "/data/2026/a.csv", "model"),
    ],
)
def test_accidents_of_a_kernel_are_ignored_and_data_never_is(again, before, after, source):
    again(*seeing(before, "a"))
    assert again(*seeing(after, "b")).source == source


def test_a_changed_figure_misses(again):
    drawn = [again(*seeing("A figure.", images=(Image(blob=name, media_type="image/png"),))) for name in "aab"]
    assert [made.source for made in drawn] == ["model", "replayed", "model"]


def test_a_moved_workspace_replays_and_acts_on_its_own_files(server, connect_to, work):
    server.script(reply(call("read_file", path=f"{work}/a.csv")))
    connect_to(server.env())(f"Files:\n{work}/b.csv")
    moved = shutil.copytree(work, work.with_name("cöpy"))
    replayed = connect_to(server.env(), fresh=False, root=moved)(f"Files:\n{moved}/b.csv")
    assert (replayed.source, json.loads(replayed.calls[0].arguments)) == ("replayed", {"path": f"{moved}/a.csv"})


@pytest.mark.parametrize("poor", [reply(" "), reply("Cut", finish="length"), reply("No", finish="refusal"), reply(KEY)])
def test_a_poor_reply_or_one_with_a_secret_is_not_recorded(server, again, work, poor):
    server.script(poor)
    again()
    assert not (work / "replies").exists()


def test_replies_that_came_with_a_clone_are_not_used(again, monkeypatch, tmp_path):
    again()
    monkeypatch.setenv("MEL_HOME", str(tmp_path / "another user"))
    assert again().source == "model"


@pytest.mark.parametrize("damage", [lambda data: data.replace(b"Answer", b"Forged"), lambda data: data[:-9] + b"\xff"])
def test_an_altered_or_torn_reply_is_asked_for_again(again, work, damage):
    again()
    [shelf] = (work / "replies").iterdir()
    shelf.write_bytes(damage(shelf.read_bytes()))
    assert [again().source for _ in range(2)] == ["model", "replayed"]


def test_a_folder_that_cannot_be_written_does_not_fail_the_run(again, work):
    (work / "replies").write_text("in the way")
    assert [again().text for _ in range(2)] == ["Answer 1.", "Answer 2."]


def test_a_prompt_that_is_run_for_ever_keeps_a_bounded_file(again, work, monkeypatch):
    monkeypatch.setattr(rerun, "LARGEST_SHELF_BYTES", 2000)
    for number in range(12):
        again(*seeing(f"reading {number}"))
    assert sum(path.stat().st_size for path in (work / "replies").iterdir()) < 3000
    assert again(*seeing("reading 11")).source == "replayed"


def test_restart_and_run_all_is_free_until_a_result_differs(notebook, server, work):
    def run_all():
        kernel = notebook()
        cells = ["scale = 2", "%%agent --auto\nTotal the file.", "%%agent --auto\nNow scale it."]
        results = [kernel.run(cell) for cell in cells]
        assert not any(result.error for result in results)
        return kernel.value("(total, scaled)"), results[1].text

    (work / "n.txt").write_text("1 2 3")
    total = python("total = sum(map(int, open('n.txt').read().split())); print(total)")
    scale = [reply(python("scaled = total * scale")), "Scaled."]
    server.script(reply(plan("in_progress"), python("import os; print(object(), os.getcwd())")), reply(total))
    server.script(reply(plan("completed")), "It is 6.", *scale)
    assert run_all()[0] == (6, 12)
    values, card = run_all()
    assert (values, len(server.requests)) == ((6, 12), 6)
    assert "It is 6." in card and "replayed" in card.lower()

    (work / "n.txt").write_text("1 2 4")
    server.script(reply(plan("completed")), "It is 7.", *scale)
    values, card = run_all()
    assert (values, len(server.requests)) == ((7, 14), 10)
    assert server.requests[6].results[-1].startswith("7")
    assert "It is 7." in card and "It is 6." not in card
