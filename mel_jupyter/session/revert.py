"""Undo and redo of a whole run: its files, its variables, and a word to the model."""

import asyncio
from functools import partial

from mel_jupyter.engine import events as e
from mel_jupyter.engine.state import RunState
from mel_jupyter.kernel.undo import Direction
from mel_jupyter.session.assembly import Assembly
from mel_jupyter.tools.file_undo import revert_files


def can_revert(state: RunState, direction: Direction) -> bool:
    return not state.active and state.undone == (direction == "redo") and bool(state.acts())


async def revert(parts: Assembly, direction: Direction) -> e.Reverted:
    state, namespace = parts.log.state, parts.kit.namespace
    calls = state.acts()
    proposals = [call.proposal for call in calls if call.proposal]
    changes = [proposal.change for proposal in proposals if proposal.change]
    names, left = await parts.lane.call(partial(namespace.revert, state.id, direction))
    files, files_left = await asyncio.to_thread(
        revert_files, changes, parts.store.blobs, direction, parts.workspace.root, trusted=parts.first_hand
    )
    left |= files_left
    if not parts.first_hand:
        for change in (change for call in calls if call.outcome for change in call.outcome.variables):
            if change.name not in names:
                left.setdefault(change.name, "it was changed in another kernel")
    for proposal in proposals:
        if proposal.effect in ("command", "external"):
            what = proposal.code.text[:80] if proposal.effect == "command" and proposal.code else proposal.title
            left[what] = "its effects cannot be taken back" if direction == "undo" else "it is not run again"
    event = e.Reverted(direction=direction, restored=(*files, *names), left=left)
    parts.log.emit(event)
    parts.log.emit(e.Said(kind="note", text=f"The user pressed {direction} on your changes above. {describe(event)}"))
    return event


def describe(event: e.Reverted) -> str:
    verb = "Taken back" if event.direction == "undo" else "Reapplied"
    lines = [f"{verb}: {', '.join(event.restored) or 'nothing'}."]
    return "\n".join(lines + [f"Left as it is: {what} ({why})." for what, why in event.left.items()])
