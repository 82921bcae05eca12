import json
import os
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.stepper import request_at
from mel_jupyter.errors import MelError
from mel_jupyter.settings import load_settings
from mel_jupyter.store.rules import Rules
from mel_jupyter.store.runs import RunStore, load, new_run_id
from mel_jupyter.view.previews import Look
from mel_jupyter.view.record import record_html, record_text
from tests.engine.harness import Harness, call, plan


@pytest.fixture
def store(work):
    store = RunStore(work)
    store.prepare(load_settings())
    return store


@pytest.fixture
def events(work):
    return Harness(work, plan("in_progress"), call("run", code="é\u2028"), plan("completed"), "Done.").go().events


def write(store, events, cap=20_000):
    journal = store.journal(new_run_id(), cap)
    for event in events:
        journal.append(event, event.model_dump_json())
    journal.release()
    return journal


def reread(store, journal):
    return store.journal(journal.path.stem, 20_000)


def test_the_store_is_private_and_ignores_itself(store, events, work):
    journal = write(store, events)
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700
    assert stat.S_IMODE(journal.path.stat().st_mode) == 0o600
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""
    assert list(reread(store, journal).read()) == events


@given(st.data())
def test_a_journal_cut_at_any_byte_keeps_every_whole_event_and_takes_more(store, events, data):
    journal = write(store, events)
    whole = journal.path.read_bytes()
    kept = whole[: data.draw(st.integers(whole.index(b"\n") + 1, len(whole) - 1))]
    journal.path.write_bytes(kept)
    again = reread(store, journal)
    state = load(again)
    assert (state.status, state.ended.cause) == ("paused", "killed")
    assert ("cut short" in state.ended.message) == (not kept.endswith(b"\n"))
    resumed = e.Resumed()
    again.claim()
    again.append(resumed, resumed.model_dump_json())
    again.release()
    assert list(reread(store, journal).read()) == [*events[: kept.count(b"\n")], resumed]


@given(st.data())
def test_damage_anywhere_opens_or_is_refused_clearly(store, events, data):
    journal = write(store, events)
    lines = journal.path.read_bytes().splitlines(keepends=True)
    index = data.draw(st.integers(0, len(lines) - 1))
    lines[index] = data.draw(st.sampled_from([b"", lines[index] * 2, lines[index][9:], b"[]\n", b"\xff\n", *lines]))
    journal.path.write_bytes(b"".join(lines))
    try:
        outcome = load(reread(store, journal)).id
    except MelError as error:
        outcome = str(error)
    assert outcome == "run" or (journal.path.name in outcome and "damaged" in outcome)


def test_a_newer_format_is_refused(store):
    journal = write(store, [e.Started(id="x", prompt="", format=e.FORMAT + 1)])
    with pytest.raises(MelError, match="newer mel-jupyter"):
        load(reread(store, journal))


def test_past_the_cap_chatty_events_give_way_to_one_marker_and_the_rest_stay(store, events):
    chatter = [e.Fragment(channel="text", text="x")] * 10
    noisy = [each for event in events for each in [event, *chatter * isinstance(event, e.StepStarted)]]
    kept = list(reread(store, write(store, noisy, cap=15)).read())
    assert [event for event in kept if not e.is_chatty(event)] == events
    assert [event.type for event in kept if e.is_chatty(event)] == ["fragment"] * 15 + ["trimmed"]


def test_a_full_disk_loses_nothing_once_there_is_room(store, events, monkeypatch):
    journal, real_write, room = store.journal("full", 10), os.write, [300]

    def limited(descriptor, data):
        if not room[0]:
            raise OSError(28, "No space left on device")
        written = real_write(descriptor, data[: room[0]])
        room[0] -= written
        return written

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", limited)
        for event in events:
            journal.append(event, event.model_dump_json())
        with pytest.raises(OSError, match="No space"):
            journal.commit(durable=True)
    journal.release()
    journal.claim()
    journal.commit(durable=True)
    assert list(reread(store, journal).read()) == events


def test_one_writer_at_a_time_and_never_one_that_is_behind(store, events):
    first = write(store, events[:5])
    second = reread(store, first)
    load(second)
    first.claim()
    assert load(reread(store, first)).status == "running"
    with pytest.raises(MelError, match="another kernel"):
        second.claim()
    first.append(events[5], events[5].model_dump_json())
    first.release()
    with pytest.raises(MelError, match="carried this run on"):
        second.claim()


def test_a_linked_store_is_not_followed(work, tmp_path, home):
    (tmp_path / "elsewhere").mkdir()
    (work / ".mel").symlink_to(tmp_path / "elsewhere")
    store = RunStore(work)
    assert str(home) in store.prepare(load_settings())
    assert not list((tmp_path / "elsewhere").iterdir())
    assert RunStore(work).folder == store.folder


def test_a_full_store_refuses_new_runs_and_clean_frees_only_what_is_unused(store, events, work):
    old_blob, used_blob = store.blobs.put(b"x" * 1_100_000), store.blobs.put(b"kept", ".txt")
    write(store, [*events, e.Noticed(text=old_blob)])
    newest = write(store, [*events, e.Noticed(text=f"see {used_blob}")])
    fresh = RunStore(work)
    with pytest.raises(MelError, match="%mel clean"):
        fresh.prepare(load_settings(store_mb=1))
    assert len(fresh.ids()) == 2
    assert fresh.clean(keep=1)[0] == 1
    assert (fresh.ids(), fresh.blobs.get(old_blob), fresh.blobs.get(used_blob)) == ([newest.path.stem], None, b"kept")
    assert fresh.prepare(load_settings(store_mb=1)) is None


def test_rules_belong_to_one_workspace(work, home):
    Rules(work).add("command:ls")
    assert "command:ls" in Rules(work)
    assert "command:ls" not in Rules(Path("/elsewhere"))
    assert Rules(work).revoke(1) == "command:ls"
    assert Rules(work).all() == []
    (home / "rules.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(MelError, match="newer"):
        Rules(work).all()


def test_clean_does_not_follow_a_link_that_came_with_the_workspace(work, tmp_path):
    (tmp_path / "data.jsonl").write_text("{}\n")
    (work / ".mel").mkdir()
    (work / ".mel/runs").symlink_to(tmp_path)
    RunStore(work).clean(keep=0)
    assert (tmp_path / "data.jsonl").exists()


def test_events_held_for_a_full_disk_never_overwrite_another_kernels(store, events, monkeypatch):
    first = write(store, events[:5])
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", Mock(side_effect=OSError(28, "No space left on device")))
        first.append(events[5], events[5].model_dump_json())
    first.release()
    second = reread(store, first)
    load(second)
    for event in events[5:]:
        second.append(event, event.model_dump_json())
    with pytest.raises(OSError, match="another kernel"):
        first.commit(durable=False)
    assert list(reread(store, first).read()) == events


@given(st.data())
def test_events_in_any_order_are_refused_or_can_be_shown_and_sent(store, events, data):
    """Whole lines that are each valid, as a merge of two copies could leave them."""
    moves = data.draw(st.lists(st.tuples(*[st.integers(1, len(events) - 1)] * 2), max_size=4))
    mixed = list(events)
    for source, target in moves:
        mixed.insert(target, mixed.pop(source))
    with suppress(MelError):
        state = load(reread(store, write(store, mixed)))
        assert record_html(state, Look(store.blobs))
        assert "Do the job" in record_text(state) + context.as_text(request_at([state]))
