"""The controls with which a person answers a gate. js/actions.js reads the fields by their names."""

from mel_jupyter.engine.actions import Gate, Proposal
from mel_jupyter.engine.tasks import Task
from mel_jupyter.view.blocks import Block
from mel_jupyter.view.markdown import markdown
from mel_jupyter.view.markup import Content, Html, button, el, with_code
from mel_jupyter.view.text import visible


def gate_block(gate: Gate, proposal: Proposal | None, live: bool) -> Block:
    """Its HTML does not change while it waits, so what is typed in it is never disturbed."""
    shown: Content
    match gate.kind:
        case "approval":
            name, shown, controls = "Approval", el("p", visible(gate.text)) if gate.text else None, _approval(proposal)
        case "question":
            name, shown, controls = "Question", markdown(gate.text), _question(gate)
        case "plan":
            rows = (_plan_row(task) if live else el("li", task.title) for task in gate.tasks)
            name, shown = "Plan", [el("p.title", "Proposed plan"), el("ol.plan", rows, aria_label="Plan")]
            controls = [_verdicts("Note", "A note, to send the plan back")]
        case "download":
            name, shown, controls = "Download", el("p", gate.text), [_verdicts()]
    body = controls if live else el("p.quiet", "Waiting for an answer.")
    return Block(f"gate {gate.id}", el("div.gate", shown, body, role="group", aria_label=name, data_gate=gate.id))


def _verdicts(field: str = "", hint: str = "", always: Html | None = None, edit: Html | None = None) -> Html:
    reason = el("input", name="text", aria_label=field, placeholder=hint, data_enter="deny", autocomplete="off")
    approve, deny = button("Approve", "approve", style=".primary"), button("Deny", "deny")
    return el("div.row", approve, always, edit, deny, reason if field else None)


def _approval(proposal: Proposal | None) -> list[Html]:
    code = proposal.code if proposal and proposal.code and proposal.code.argument else None
    always = button("Always allow", "always") if proposal and proposal.rule else None
    edit = button("Edit", "edit", aria_pressed="false") if code else None
    controls = [_verdicts("Reason", "Reason for denying (optional)", always, edit)]
    if code:
        rows = min(30, code.text.count("\n") + 2)
        # A parser drops the first line end in a text area.
        editor = el(
            "textarea", "\n", code.text, name="edited", aria_label="Code", rows=rows, spellcheck="false", hidden=True
        )
        controls.insert(0, editor)
    if proposal and proposal.rule:
        controls.append(el("p.quiet", _scope(proposal)))
    return controls


def _scope(proposal: Proposal) -> str:
    if proposal.effect == "command":
        return "“Always” covers this exact command in this workspace."
    kinds = {"write": "edits in this workspace", "python": "all Python snippets", "spawn": "starting sub-agents"}
    return f"“Always” covers {kinds.get(proposal.effect, 'calls like this one')} for the rest of this run."


def _question(gate: Gate) -> list[Html]:
    field = el(
        "input",
        name="text",
        aria_label="Your answer",
        placeholder="Your answer",
        data_enter="reply",
        autocomplete="off",
    )
    options = [button(with_code(option), "choose", option) for option in gate.options]
    return [el("div.row", options, field, button("Answer", "reply", style=".primary"))]


def _plan_row(task: Task) -> Html:
    return el(
        "li",
        el("textarea", task.title, name="title", aria_label="Task", rows=1, data_enter=""),
        button("↑", "up", style=".icon", aria_label="Move up", title="Move up"),
        button("↓", "down", style=".icon", aria_label="Move down", title="Move down"),
        button("✕", "strike", style=".icon", aria_label="Strike", title="Strike", aria_pressed="false"),
        data_planned=task.status,
    )
