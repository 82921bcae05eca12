"""A conversation as one portable file of JSON Lines: a header, the figures, each run's events, and an end mark."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Image
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.fold import apply, fold
from mel_jupyter.engine.secrets import Redactor, secrets_in
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.store import lesson
from mel_jupyter.store.blobs import blob_name
from mel_jupyter.store.files import write_private
from mel_jupyter.store.journal import event_adapter
from mel_jupyter.store.portable import Aliases

FORMAT = 1
LARGEST_BYTES = 200_000_000
WITHHELD = "[A private read. What it found is left out of the recording.]"
_END = {"type": "end"}
# What ties a run to its author's machine or account.
_LEFT_OUT: dict[str, Any] = {
    **dict.fromkeys(["kernel", "cwd", "notebook", "schedule"], True),
    "reply": {"native"},
    "proposal": {"change", "rule"},
    "outcome": {"files_seen"},
}


class Figures(dict[str, bytes]):
    """Implements `engine.blobs.Blobs` in memory."""

    def put(self, data: bytes, suffix: str = "") -> str:
        name = blob_name(data, suffix)
        self[name] = data
        return name

    def path(self, name: str) -> Path:
        return Path(name)


@dataclass
class Recording:
    runs: list[list[e.Event]] = field(default_factory=list)
    blobs: Figures = field(default_factory=Figures)


def write_recording(path: Path, runs: Sequence[Sequence[e.Event]], blobs: Blobs) -> None:
    outcomes = [event.outcome for run in runs for event in map(e.innermost, run) if isinstance(event, e.CallFinished)]
    shown = {item.blob for outcome in outcomes for item in outcome.displays if isinstance(item, Image)}
    lines: list[Any] = [{"type": "recording", "format": FORMAT}]
    for name in sorted(shown):
        if data := blobs.get(name):
            lines.append({"type": "figure", "name": name, "data": base64.b64encode(data).decode()})
    lines += [*(line for run in runs for line in _portable(run)), _END]
    data = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines).encode()
    if len(data) > LARGEST_BYTES:
        raise MelError(f"The recording would be over {LARGEST_BYTES // 10**6} MB. Export a shorter conversation.")
    try:
        write_private(path, data)
        path.chmod(0o644)
    except OSError as error:
        raise MelError(f"Cannot write {path}: {error.strerror}. Choose another place with -o.") from None


def _portable(run: Sequence[e.Event]) -> Iterator[dict[str, Any]]:
    state = fold(run)
    aliases, redact = Aliases.around(Path(state.started.cwd)), Redactor(secrets_in(os.environ))
    private = {
        id(call.outcome) for call in state.all_calls() if call.proposal and call.proposal.effect == "private_read"
    }

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {clean(key): clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [clean(item) for item in value]
        return aliases.hide(redact(value)) if isinstance(value, str) else value

    def dump(event: e.Event) -> dict[str, Any]:
        if isinstance(event, e.Nested):
            return {"type": event.type, "call": event.call, "time": event.time, "event": dump(event.event)}
        fields = event.model_dump(mode="json", exclude=_LEFT_OUT, exclude_defaults=True)
        if isinstance(event, e.CallFinished) and id(event.outcome) in private and event.outcome.status == "ok":
            fields["outcome"] = {"output": WITHHELD}
        return {"type": event.type, **clean(fields)}

    return (dump(event) for event in run if not e.is_chatty(event))


def read_recording(path: Path) -> Recording:
    """A recording, or a lesson as if it were one."""
    found = read_script(path)
    return found if isinstance(found, Recording) else Recording(found.runs())


def read_script(path: Path) -> Recording | lesson.Lesson:
    try:
        if not path.is_file():
            raise MelError(f"There is no recording or lesson at {path.absolute()}. Check the path.")
        if path.stat().st_size > LARGEST_BYTES:
            raise MelError(f"{path} is over {LARGEST_BYTES // 10**6} MB, which no recording is. Check the path.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise MelError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise MelError(f"{path} is not UTF-8 text. Save it as UTF-8, or export it again.") from None
    return lesson.parse_lesson(path, text) if path.suffix.lower() == lesson.SUFFIX else _parse(path, text)


def _parse(path: Path, text: str) -> Recording:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    match _json(lines[0][1]) if lines else None:
        case {"type": "recording", "format": int(format)} if format > FORMAT:
            raise MelError(f"{path} is from a newer mel-jupyter (format {format}, line 1). Upgrade to use it.")
        case {"type": "recording", "format": int()}:
            pass
        case _:
            raise MelError(
                f"{path} is not a recording: line 1 is not its header. Make one with `%mel export -o FILE.jsonl`, "
                f"or end a lesson's name in {lesson.SUFFIX}."
            )
    if _json(lines[-1][1]) != _END or len(lines) < 3:
        raise MelError(f"{path} is cut short: it stops at line {lines[-1][0]}. Copy or export it again.")
    recording = Recording()
    state: RunState | None = None
    for number, line in lines[1:-1]:
        try:
            state = _take(line, recording, state)
        except (ValueError, LookupError, AssertionError) as error:
            reason = error.errors()[0]["msg"][:80] if isinstance(error, ValidationError) else "it does not fit there"
            raise MelError(f"{path} is damaged at line {number}: {reason}. Copy or export it again.") from None
    if not recording.runs:
        raise MelError(f"{path} is damaged at line {lines[-1][0]}: it holds no run. Export it again.")
    return recording


def _take(line: str, recording: Recording, state: RunState | None) -> RunState | None:
    """Each event is folded as it is read, so that whatever plays the recording can rely on it."""
    match _json(line):
        case {"type": "figure", "name": str(name), "data": str(data)}:
            if recording.blobs.put(base64.b64decode(data, validate=True), Path(name).suffix) != name:
                raise ValueError(name)
            return state
    event = event_adapter().validate_json(line)
    if isinstance(event, e.Started) or state is None:
        recording.runs.append([event])
        return fold([event])
    apply(state, event)
    recording.runs[-1].append(event)
    return state


def _json(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
