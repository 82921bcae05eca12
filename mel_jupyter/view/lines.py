"""A run's parts as plain text."""

from collections.abc import Iterator
from textwrap import indent

from mel_jupyter.engine.actions import READS, Image, Proposal
from mel_jupyter.engine.state import Call, Completion, Item, Message, Notice, RunState, TaskCard
from mel_jupyter.engine.tasks import GLYPHS
from mel_jupyter.view import wording
from mel_jupyter.view.diff import diff_text
from mel_jupyter.view.text import as_printed, dotted, duration, visible, without_middle

_LAST_LINES = 10


def status_line(state: RunState) -> str:
    facts = wording.model_name(state), duration(state.seconds), *wording.badges(state)
    return dotted(" ".join(wording.status(state)), *facts)


def closing_lines(state: RunState) -> list[str]:
    message = wording.ending(state)
    return [line for line in (message, dotted(wording.chip(state), wording.usage_line(state))) if line]


def task_lines(card: TaskCard) -> list[str]:
    return [
        f"  {GLYPHS[task.status]} {task.title}{' (unfinished)' if card.unfinished and task.is_open else ''}"
        for task in card.tasks
    ]


def proposal_lines(proposal: Proposal, limit: int | None) -> Iterator[str]:
    """With no limit, this is all that the call will do."""
    for name, fact in proposal.details.items():
        yield indent(without_middle(visible(f"{name}: {fact}"), limit), "    ")
    if proposal.diff:
        yield indent(diff_text(proposal.diff, limit), "    ")
    if proposal.code:
        yield indent(without_middle(visible(proposal.code.text.rstrip("\n")), limit), "    ")


def is_quiet(call: Call) -> bool:
    return call.child is None and (call.proposal is None or call.proposal.effect in READS)


def call_line(state: RunState, call: Call) -> str:
    if wording.writes_tasks(call):
        return wording.task_call_line(call)
    if call.gate and call.gate.kind == "question":
        return f"? {call.gate.text}" + (f"\n> {call.answer.text}" if call.answer else "")
    return ("  " if is_quiet(call) else "▸ ") + dotted(
        wording.call_title(call), wording.call_result(call, state.active)
    )


def last_output(call: Call, limit: int) -> Iterator[str]:
    printed = as_printed(wording.call_output(call)).splitlines()
    shown = ["…", *printed[-_LAST_LINES:]] if len(printed) > _LAST_LINES else printed
    if shown:
        yield indent(without_middle("\n".join(shown), limit), "    │ ", lambda line: True)


def result_lines(call: Call, limit: int | None) -> Iterator[str]:
    if (outcome := call.outcome) is None:
        return
    for display in outcome.displays:
        shown = f"[{display.alt or 'Figure'}]" if isinstance(display, Image) else without_middle(display.text, limit)
        yield indent(shown, "    ")
    for change in outcome.variables:
        yield f"    {change.name}: {wording.variable_change(change)}"
    if outcome.new_cell is not None:
        yield "    Code for a new cell:\n" + indent(visible(outcome.new_cell), "      ")


def fixed_lines(state: RunState, item: Item) -> list[str]:
    """The text of an item that never changes."""
    match item:
        case Completion():
            return [item.line]
        case Notice():
            return wording.notice_lines(item)
        case Message() if wording.is_shown(state, item):
            return [f"> {item.said.text}"]
    return []
