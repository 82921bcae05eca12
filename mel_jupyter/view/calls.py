"""A tool call on the card: one quiet line for a read, and a box for anything that acts or asks."""

from collections.abc import Iterator

from mel_jupyter.engine.actions import READS, Outcome
from mel_jupyter.engine.state import Call, RunState
from mel_jupyter.view import wording
from mel_jupyter.view.blocks import Block, group, leaf, slot
from mel_jupyter.view.gates import gate_block
from mel_jupyter.view.markup import Html, button, el, fold, join
from mel_jupyter.view.previews import Look, display_html, height, output_html, preview, variable_html
from mel_jupyter.view.text import one_line

_OPEN_UP_TO = 16
"""A finished call of more lines than this folds away."""
_PROPOSAL_FACTOR = 3


def call_block(state: RunState, call: Call, look: Look, child: Block | None) -> Block | None:
    """`child` is the transcript of the sub-agent that it spawned."""
    if call.gate and call.gate.id in state.gates:
        return _asking(call, gate_block(call.gate, call.proposal, look.live), look)
    if wording.writes_tasks(call):
        line = wording.task_call_line(call)
        return leaf(call.key, el("p.quiet", line) if line else None)
    if call.gate and call.gate.kind == "question":
        answer = el("p.said", call.answer.text) if call.answer and call.answer.text else None
        return Block(call.key, el("div.call", look.prose(call.gate.text), answer))
    if call.outcome and call.outcome.status == "suggested":
        return _suggestion(state, call, look)
    return group(call.key, slot("div.call"), [_report(state, call, look, child), *_results(call.outcome, look)])


def _asking(call: Call, gate: Block, look: Look) -> Block:
    proposal = call.proposal if call.gate and call.gate.kind == "approval" else None
    edited = None if call.request.edited is None else el("span.quiet", " · as you edited it last time")
    title = Block("title", el("p.title", wording.call_title(call), edited))
    parts = [title, leaf("preview", preview(proposal, look, None))] if proposal else []
    return group(f"{call.key} asks", slot("div.box.asking"), [*parts, gate])


def _suggestion(state: RunState, call: Call, look: Look) -> Block:
    title = el("p.title", el("span.badge", "Suggested"), " ", wording.call_title(call))
    # Pressing it is an approval, so nothing is left out.
    shown = preview(call.proposal, look, None if look.live else look.times(_PROPOSAL_FACTOR)) if call.proposal else None
    label = "Apply" if call.proposal and call.proposal.diff else "Run"
    press = (
        el("div.gate", button(label, "accept", call.key, style=".primary")) if look.live and not state.active else None
    )
    return Block(f"{call.key} suggests", el("div.box", title, shown, press))


def _report(state: RunState, call: Call, look: Look, child: Block | None) -> Block:
    proposal, outcome = call.proposal, call.outcome
    output = wording.call_output(call)
    is_quiet = child is None and (proposal is None or proposal.effect in READS)
    is_running = outcome is None and state.active and call.started
    is_short = height(proposal) + output.count("\n") + len(output) // 200 <= _OPEN_UP_TO
    was_refused = outcome is not None and outcome.status in ("denied", "skipped", "blocked")
    is_open = not is_quiet and (is_running or child is not None or (is_short and not was_refused))
    command = proposal.code if proposal and proposal.effect == "command" else None
    is_in_title = command is not None and wording.call_title(call).endswith(f" {command.text}")
    shown = preview(proposal, look, look.times(_PROPOSAL_FACTOR)) if proposal and not is_in_title else None
    parts = [leaf("preview", shown), child, leaf("output", output_html(output, look.limit))]
    heading = _heading(state, call, is_running, with_code=not is_open)
    selector = "details.line" if is_quiet else "details.box"
    return group("report", fold(selector, heading, slot(), open=is_open), parts)


def _heading(state: RunState, call: Call, is_running: bool, with_code: bool) -> Html:
    title, result = wording.call_title(call), wording.call_result(call, state.active)
    code = call.proposal.code if call.proposal and with_code else None
    gist = one_line(code.text, 60) if code else ""
    has_failed = call.outcome is not None and call.outcome.status in ("error", "invalid")
    return join(
        title,
        [" ", el("code", gist)] if gist and gist[:20] not in title else None,
        el("span.bad" if has_failed else "span.quiet", " · ", result) if result else None,
        el("span.spinner", role="img", aria_label="running") if is_running else None,
    )


def _results(outcome: Outcome | None, look: Look) -> Iterator[Block]:
    if outcome is None:
        return
    for index, display in enumerate(outcome.displays):
        yield Block(f"display {index}", display_html(display, look))
    if outcome.variables:
        yield Block("variables", el("div.changes", map(variable_html, outcome.variables)))
    if outcome.new_cell is not None:
        copy = el("div.gate", button("Copy", "copy", outcome.new_cell)) if look.live else None
        title = el("p.title", "Code for a new cell")
        yield Block("cell", el("div.box", title, look.code(outcome.new_cell, "python"), copy))
