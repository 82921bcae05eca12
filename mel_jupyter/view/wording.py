"""The words that the card, the record and the text view have in common."""

from mel_jupyter.engine import events, tasks
from mel_jupyter.engine.actions import Table, VariableChange
from mel_jupyter.engine.messages import Usage
from mel_jupyter.engine.state import Call, Message, Notice, RunState, Step
from mel_jupyter.view.diff import tally
from mel_jupyter.view.text import count, dollars, dotted, duration, one_line, visible

_STATUSES = {
    "running": ("●", "Working"),
    "waiting": ("●", "Waiting for you"),
    "paused": ("‖", "Paused"),
    "stopped": ("■", "Stopped"),
    "failed": ("✕", "Failed"),
    "completed": ("✓", "Done"),
}
_OUTCOMES = {
    "error": "failed",
    "invalid": "invalid call",
    "unknown": "outcome unknown",
    "skipped": "not run",
}
_SOURCES = {
    "model": "The model answers from here.",
    "replayed": "Replayed from here: recorded replies, with no model call.",
    "scripted": "Scripted from here: replies written in advance, not by a live model.",
}


def status(state: RunState) -> tuple[str, str]:
    """A glyph and a label."""
    if state.ended and state.ended.cause == "killed":
        return "‖", "Ended with its kernel"
    if state.status == "completed" and state.task_card and state.task_card.unfinished:
        return "◐", "Unfinished"
    return _STATUSES[state.status]


def ending(state: RunState) -> str:
    """Why the run ended, where that says more than its status."""
    message = state.ended.message if state.ended else ""
    return "" if message.rstrip(".") == status(state)[1] else message


def model_name(state: RunState) -> str:
    return state.connected.model if state.connected else state.started.model or ""


def badges(state: RunState) -> list[str]:
    sources = [step.reply.source for step in state.steps if step.reply]
    replayed = sources.count("replayed")
    shown = {
        "Scripted replies": "scripted" in sources,
        "Replayed" if replayed == len(sources) else f"Replayed {replayed} of {len(sources)} steps": replayed,
        "Autonomous": state.auto,
        "Read-only": state.started.mode == "ask",
        "Undone": state.undone,
    }
    return [label for label, applies in shown.items() if applies]


def change_of_source(state: RunState, step: Step) -> str:
    """Marks a step whose reply came from elsewhere than the one before. `badges` covers a run with one source."""
    before = state.steps[step.number - 2].reply if step.number > 1 else None
    return _SOURCES[step.reply.source] if before and step.reply and before.source != step.reply.source else ""


def chip(state: RunState) -> str:
    return "☰ {}/{}".format(*tasks.progress(state.tasks)) if state.tasks else ""


def is_shown(state: RunState, message: Message) -> bool:
    """The first request is the cell's own text, and notes and reminders are for the model."""
    first = next((item for item in state.items if isinstance(item, Message) and item.said.kind == "request"), None)
    return message.said.kind in ("request", "steering") and message is not first


def writes_tasks(call: Call) -> bool:
    return call.request.name in (tasks.TOOL_NAME, tasks.ALIAS)


def call_title(call: Call) -> str:
    if call.proposal is None:
        return visible(call.request.name)
    return visible(call.proposal.title) + (f"  {tally(call.proposal.diff)}" if call.proposal.diff else "")


def call_result(call: Call, active: bool) -> str:
    """A few words on how a call went."""
    outcome, answer = call.outcome, call.answer
    if outcome is None:
        return "" if active else _OUTCOMES["unknown" if call.started else "skipped"]
    if outcome.status == "denied":
        return f"denied: {answer.text}" if answer and answer.text else "denied"
    word = "" if outcome.status == "ok" else _OUTCOMES.get(outcome.status, outcome.status)
    edited = "edited by you" if call.request.edited is not None or (answer and answer.edited is not None) else ""
    # A call that could not be prepared has only its tool's name for a title.
    summary = outcome.summary or (one_line(outcome.output, 80) if word and call.proposal is None else "")
    return dotted(word if word != summary else "", summary, edited)


def call_output(call: Call) -> str:
    """Without what only tells the model something that is already shown."""
    if (outcome := call.outcome) is None:
        return call.live_output
    is_drawn = call.child is not None or (call.proposal is not None and call.proposal.diff is not None)
    if outcome.status == "denied" or (outcome.status == "ok" and is_drawn):
        return ""
    output = outcome.output
    for display in outcome.displays:
        output = output.replace(display.text, "", 1) if isinstance(display, Table) else output
    return output


def variable_change(change: VariableChange) -> str:
    return f"new {change.summary}" if change.kind == "made" else change.summary or change.kind


def task_call_line(call: Call) -> str:
    """The Tasks card speaks for a write that went through."""
    if call.answer and call.answer.verdict == "deny":
        return f"Plan sent back: {call.answer.text}" if call.answer.text else "Plan sent back."
    if call.answer:
        return "Plan approved." if call.answer.tasks is None else "Plan approved, with your changes."
    if call.outcome and call.outcome.status == "blocked":
        return "The loop guard blocked a repeat of the task list."
    return ""


def notice_lines(notice: Notice) -> list[str]:
    match event := notice.event:
        case events.Noticed():
            return [event.text]
        case events.Compacted():
            return ["Context compacted."]
        case events.Summarised():
            return ["Conversation summarised."]
        case events.Resumed():
            return []  # The status says so, and the steps that follow.
        case events.Trimmed():
            return ["The journal keeps no more live output from here on. Steps and results are all kept."]
        case events.Reverted():
            done = "Undone" if event.direction == "undo" else "Redone"
            left = [f"Left as it is: {name} ({reason})" for name, reason in event.left.items()]
            return [f"{done}: {', '.join(event.restored) or 'nothing'}", *left]


def activity(held_by: events.Progress | events.Retrying, now: float | None) -> str:
    if isinstance(held_by, events.Progress):
        return held_by.text
    left = held_by.wait - (now - held_by.time if now else 0)
    return dotted(held_by.reason.rstrip("."), f"trying again in {duration(left)}" if left >= 0.5 else "trying again")


def spent(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    return dotted(count(tokens, "token") if tokens else "", dollars(usage.cost) if usage.cost else "")


def usage_line(state: RunState) -> str:
    saved = spent(state.saved) or count(state.saved.requests, "model call")
    return dotted(
        count(state.usage.requests + state.saved.requests, "round-trip"),
        spent(state.usage),
        f"replay saved {saved}" if state.saved.requests else "",
    )
