"""Turns a conversation into the messages of the next request. The same entries and marks give the same messages."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from mel_jupyter.engine import prompts, tasks
from mel_jupyter.engine.events import Compacted, Said, Summarised
from mel_jupyter.engine.messages import Message, Reply, Request, ToolResult, UserMessage
from mel_jupyter.engine.output import RESULT_BYTES, cap, size
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.state import Call, ContextEntry, RunState, Step

_STUB_BYTES = 160
_FOLDED_REQUESTS = 3
_FOLDED_ROUNDS = 8
_rounds: WeakKeyDictionary[Step, tuple[object, list[Message]]] = WeakKeyDictionary()


def entries_of(history: Sequence[RunState], *, inbox: bool = True) -> list[ContextEntry]:
    """What a model knows of these runs: the last summary that still holds, and all that came after it."""
    entries: list[ContextEntry] = []
    last_spoken = 0.0
    for index, run in enumerate(history):
        for entry in run.entries:
            if not isinstance(entry, Summarised):
                entries.append(entry)
            elif entry.holds_after([earlier.id for earlier in history[:index]], last_spoken):
                entries = [entry]
        last_spoken = max(last_spoken, run.last_spoken)
        if inbox or run is not history[-1]:
            entries.extend(message.said for message in run.inbox)
    return entries


def count_rounds(entries: Sequence[ContextEntry]) -> int:
    return sum(isinstance(entry, Step) for entry in entries)


def messages_for(entries: Sequence[ContextEntry], marks: Compacted, *, images: bool) -> tuple[Message, ...]:
    turn = max((index for index, entry in enumerate(entries) if _is_request(entry)), default=0)
    limit = marks.result_bytes or RESULT_BYTES
    messages: list[Message] = []
    folded: list[Said | Step] = []
    known = Scene()
    since: list[Step] = []
    rounds = 0
    for index, entry in enumerate(entries):
        if isinstance(entry, Summarised):
            messages.append(UserMessage(f"Summary of the conversation so far:\n{cap(entry.text, limit)}", "note"))
        elif rounds < marks.folded and (isinstance(entry, Step) or index < turn):
            folded.append(entry)
        elif isinstance(entry, Said):
            known, since = _after(since, known), []
            messages.extend(_said(entry, known, limit))
            known = entry.scene or known
        else:
            messages.extend(_round(entry, rounds, marks, images))
            since.append(entry)
        if isinstance(entry, Step):
            rounds += 1
            if rounds == marks.folded:
                messages.append(_fold(folded, limit, quote_last=rounds == marks.rounds))
            if rounds == marks.rounds and marks.tasks:
                messages.append(UserMessage(tasks.as_text(marks.tasks), "note"))
    return tuple(messages)


def as_text(request: Request) -> str:
    """Every part of a request, with its size."""
    parts = [("system", request.system)]
    parts += [(f"tool {tool.name}", tool.model_dump_json(exclude={"name"})) for tool in request.tools]
    for message in request.messages:
        match message:
            case UserMessage():
                parts.append((f"user ({message.kind})", message.text))
            case Reply():
                calls = [f"{call.name} {call.arguments}" for call in message.calls]
                thinking = message.thinking and f"(thinking) {message.thinking}"
                parts.append(("assistant", "\n".join(filter(None, [thinking, message.text, *calls]))))
            case ToolResult():
                pictures = [f"(image: {image.media_type})" for image in message.images]
                parts.append((f"result of {message.call.name}", "\n".join([message.text, *pictures])))
    return "\n\n".join(f"── {title} · {size(text):,} bytes\n{text}" for title, text in parts)


def _is_request(entry: ContextEntry) -> bool:
    return isinstance(entry, Said) and entry.kind == "request"


def _said(said: Said, known: Scene, limit: int) -> list[UserMessage]:
    background = [said.scene.changes_since(known) if said.scene else "", said.attached]
    return [
        *(UserMessage(cap(text, limit) if limit < RESULT_BYTES else text, "scene") for text in background if text),
        UserMessage(said.text, "note" if said.kind == "reminder" else said.kind),
    ]


def _after(steps: Sequence[Step], known: Scene) -> Scene:
    """What a step changed is described afresh in the next scene, even if the user has put it back."""
    changes = [change for step in steps for call in step.calls if call.outcome for change in call.outcome.variables]
    if not changes:
        return known
    return known.model_copy(update={"variables": known.variables | {change.name: "" for change in changes}})


def _round(step: Step, index: int, marks: Compacted, images: bool) -> list[Message]:
    """The same objects for as long as they hold, so that whoever reads each request can tell the old ones quickly."""
    images, stubbed = images and index >= marks.imageless, index < marks.stubbed
    limit = marks.result_bytes if index < marks.rounds else None
    shape = images, stubbed, limit, [call.version for call in step.calls]
    known = _rounds.get(step)
    if known is None or known[0] != shape:
        known = _rounds[step] = shape, _messages_of(step, images, stubbed, limit)
    return known[1]


def _messages_of(step: Step, images: bool, stubbed: bool, limit: int | None) -> list[Message]:
    assert step.reply is not None
    if not step.calls:
        return [step.reply] if step.text.strip() else []
    results = [_result(call, images) for call in step.calls]
    if stubbed:
        results = [ToolResult(result.call, _stub(result.text), result.status, result.effect) for result in results]
    elif limit:
        results = [replace(result, text=cap(result.text, limit)) for result in results]
    return [step.reply, *results]


def _result(call: Call, images: bool) -> ToolResult:
    effect = call.proposal.effect if call.proposal else "read"
    outcome = call.outcome or (prompts.UNKNOWN if call.started else prompts.NOT_RUN)
    edited = call.answer.edited if call.answer and call.started else None
    if outcome.images and not images:
        text = f"{outcome.text}\n[You cannot be shown the image. Work from the data, and do not describe its look.]"
        return ToolResult(call.request, text, outcome.status, effect, (), edited)
    return ToolResult(call.request, outcome.text, outcome.status, effect, outcome.images, edited)


def _stub(text: str) -> str:
    return text if len(text) <= _STUB_BYTES else f"{text[:80]}\n[compacted from {size(text)} bytes]"


def _fold(folded: Sequence[Said | Step], limit: int, *, quote_last: bool) -> UserMessage:
    steps = [entry for entry in folded if isinstance(entry, Step)]
    requests = [entry for entry in folded if isinstance(entry, Said) and entry.kind in ("request", "steering")]
    lines = [f"Earlier, the user said: {said.text[:300]}" for said in requests[-_FOLDED_REQUESTS:]]
    lines.append(f"{len(steps)} earlier rounds were folded away to save room. The last of them:")
    for step in steps[-_FOLDED_ROUNDS:]:
        calls = [(call.request, _result(call, False).status) for call in step.calls[:3]]
        lines += [f"- {call.name} {call.arguments[:60]}: {status}" for call, status in calls]
        if not calls:
            lines.append(f"- you said: {step.text[:120]}")
    text = cap("\n".join(lines), limit)
    if quote_last:
        results = [_result(call, False) for call in steps[-1].calls]
        text += "".join(f"\nResult of {result.call.name}:\n{cap(result.text, limit)}" for result in results)
    return UserMessage(text, "note")
