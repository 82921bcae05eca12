"""What a release stored opens whole. That release wrote the samples, with scripted replies: never edit them."""

import json
import shutil
from pathlib import Path

from mel_jupyter.engine.fold import fold
from mel_jupyter.options import Options
from mel_jupyter.store.recording import read_recording
from mel_jupyter.store.rules import Rules
from mel_jupyter.store.runs import RunStore, load
from mel_jupyter.store.schedules import Schedules
from mel_jupyter.view.record import record_text

FORMAT_1 = Path(__file__).parent / "released" / "1"


def holds(read, stored):
    """Whether nothing that was stored has been dropped or changed."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_a_format_1_journal(work):
    journal = RunStore(work).journal("sample")
    journal.path.parent.mkdir(parents=True)
    shutil.copy(FORMAT_1 / "journal.jsonl", journal.path)
    stored = [json.loads(line) for line in journal.path.read_bytes().splitlines()]
    assert holds([event.model_dump(mode="json") for event in journal.read()], stored)
    state = load(journal)
    assert (state.status, state.answer, state.undone) == ("completed", "Done.", True)
    assert all(text in record_text(state) for text in ("✓ Completed T2 (2/2)", "+ bye", "Hi."))


def test_a_format_1_recording():
    [events] = read_recording(FORMAT_1 / "recording.jsonl").runs
    _header, *stored, _end = map(json.loads, (FORMAT_1 / "recording.jsonl").read_bytes().splitlines())
    assert holds([event.model_dump(mode="json") for event in events], stored)
    assert fold(events).answer == "Done."


def test_format_1_rules_and_schedules(home):
    shutil.copy(FORMAT_1 / "rules.json", home)
    assert "command:true" in Rules(Path("/workspace"))
    (home / "schedules").mkdir()
    shutil.copy(FORMAT_1 / "schedule.json", home / "schedules")
    schedule = Schedules().get("schedule")
    assert holds(schedule.model_dump(mode="json"), json.loads((FORMAT_1 / "schedule.json").read_text()))
    assert Options.from_keywords(schedule.options) == Options(auto=True)
