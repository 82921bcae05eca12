"""Asks at a gate through `input()`, where there is a person but no card to press."""

import sys

from mel_jupyter.engine.actions import Answer, Gate
from mel_jupyter.engine.state import Call
from mel_jupyter.view import lines, wording
from mel_jupyter.view.text import plain, visible


def ask(gate: Gate, call: Call | None) -> Answer:
    """Blocks until the answer is clear. EOFError means that no one is there."""
    if gate.kind == "question":
        return _ask_question(gate)
    proposal = call.proposal if call and gate.kind == "approval" else None
    shown = [visible(gate.text)] if gate.text else []
    if call and proposal:
        shown += [wording.call_title(call), *lines.proposal_lines(proposal, None)]
    if gate.kind == "plan":
        shown += ["Proposed plan", *(f"  {number}. {visible(task.title)}" for number, task in enumerate(gate.tasks, 1))]
    _show(shown)
    offers_always = proposal is not None and proposal.rule is not None
    choices = "y = yes, a = always, n = no" if offers_always else "y = yes, n = no"
    while True:
        word, colon, reason = input(f"Approve? [{choices}, n: reason] ").partition(":")
        match word.strip().lower():
            case "y" | "yes" if not colon:
                return Answer(verdict="approve")
            case "a" | "always" if offers_always and not colon:
                return Answer(verdict="always")
            case "n" | "no":
                return Answer(verdict="deny", text=reason.strip())


def _ask_question(gate: Gate) -> Answer:
    # Numbering options that are themselves numbers would make an answer ambiguous.
    numbered = not any(option.strip().isdigit() for option in gate.options)
    options = {str(number) if numbered else option: option for number, option in enumerate(gate.options, 1)}
    _show(
        [plain(gate.text), *(plain(f"  {key}. {text}" if numbered else f"  - {text}") for key, text in options.items())]
    )
    while not (typed := input("Your answer: ").strip()):
        pass
    return Answer(verdict="approve", text=options.get(typed, typed))


def _show(shown: list[str]) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print("\n".join(shown).encode(encoding, "backslashreplace").decode(encoding), flush=True)
