"""The pieces of work that a run can be set to: a new request, a resumption, a suggestion, a summary."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mel_jupyter.engine import events as e
from mel_jupyter.engine import prompts, tasks
from mel_jupyter.engine.log import Log
from mel_jupyter.engine.model import ModelError
from mel_jupyter.engine.output import RESULT_BYTES, cap
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.state import RunState
from mel_jupyter.engine.tool import CallContext, ToolError
from mel_jupyter.errors import MelError
from mel_jupyter.session.assembly import Assembly


async def request(
    parts: Assembly,
    history: Sequence[RunState],
    text: str,
    scene: Scene | None = None,
    attached: Sequence[str | Path] = (),
) -> None:
    log = parts.log
    _drop_open_calls(log)
    extras = "\n\n".join([await _read(parts, item) if isinstance(item, Path) else item for item in attached])
    extras = prompts.with_mode(extras, log.state.started.mode)
    try:
        scene = scene or await parts.lane.call(parts.look)
    finally:
        # The look waits for a busy cell, and a Stop meanwhile must not lose what was typed.
        log.emit(e.Said(kind="request", text=text, scene=scene, attached=extras))
    loop = await parts.loop(history)
    if loop.stepper.conversation_is_long():
        # Without a summary, compaction still makes it fit, and a failure of the model shows at the first step.
        with suppress(ModelError):
            await loop.stepper.summarise()
    await loop.run()


async def resumption(parts: Assembly, history: Sequence[RunState], *, new_kernel: bool) -> None:
    state = parts.log.state
    if not state.prompt:
        await request(parts, history, state.started.prompt)
        return
    if new_kernel:
        losses = _losses(history, state, await parts.lane.call(parts.kit.namespace.names))
        parts.log.emit(e.Noticed(text=f"This is a new kernel.{losses}"))
        note = f"The kernel was restarted, and this run has been resumed.{losses} Make again only what you still need."
        parts.log.emit(e.Said(kind="note", text=note))
    loop = await parts.loop(history)
    if new_kernel or any(message.said.kind == "request" and not message.said.scene for message in state.inbox):
        # The model reads the scene after the results of the calls that were still open, so it has to be as late.
        await loop.finish_round()
        parts.log.emit(e.Said(kind="note", text="That is the kernel now.", scene=await parts.lane.call(parts.look)))
    await loop.run()


async def suggestion(parts: Assembly, history: Sequence[RunState], key: str, *, answered: bool) -> None:
    """The run counts as completed afterwards, so the model goes on if it still owes an answer."""
    state, loop = parts.log.state, await parts.loop(history)
    await loop.dispatcher.accept(state.calls[key])
    if not answered or any(message.said.kind == "steering" for message in state.inbox):
        await loop.run()


async def summary(parts: Assembly, history: Sequence[RunState]) -> None:
    state = parts.log.state
    await (await parts.loop(history)).stepper.summarise()
    if state.status != "completed":
        # A resume then starts from the summary, so it needs the request and the plan word for word.
        _drop_open_calls(parts.log)
        text = f"This request is unfinished:\n{state.prompt}\n\n{tasks.as_text(state.tasks)}"
        parts.log.emit(e.Said(kind="note", text=text))


def _drop_open_calls(log: Log) -> None:
    """The conversation has moved on, so a later resume must not run them."""
    for call in log.state.steps[-1].calls if log.state.steps else ():
        if call.outcome is None:
            outcome = prompts.UNKNOWN if call.started else prompts.NOT_RUN
            log.emit(e.CallFinished(call=call.key, outcome=outcome))


def _losses(history: Sequence[RunState], state: RunState, present: set[str]) -> str:
    """A variable that the user has loaded again looks the same as before, but lacks what this run did to it."""
    changed = {change.name for call in state.acts() if call.outcome for change in call.outcome.variables}
    losses = {
        "These variables are gone": _names_known([*history, state]) - present,
        "These have lost this run's earlier changes": changed & present,
    }
    return "".join(f" {loss}: {', '.join(sorted(names))}." for loss, names in losses.items() if names)


def _names_known(runs: Sequence[RunState]) -> set[str]:
    names: set[str] = set()
    for run in runs:
        for entry in run.entries:
            if isinstance(entry, e.Said) and entry.scene:
                names |= entry.scene.variables.keys()
        for change in (change for call in run.all_calls() if call.outcome for change in call.outcome.variables):
            (names.discard if change.kind == "deleted" else names.add)(change.name)
    return names


async def _read(parts: Assembly, path: Path) -> str:
    """The user named this file, which is all the approval that reading it needs."""
    name = "list_dir" if await asyncio.to_thread(path.is_dir) else "read_file"
    tool = next(tool for tool in parts.built_in_tools() if tool.spec.name == name)
    written: list[str] = []
    try:
        action = await tool.prepare({"path": str(path)}, CallContext(parts.log.state.id, {}, RESULT_BYTES))
        outcome = await action.apply(written.append)
    except ToolError as error:
        raise MelError(f"Cannot attach {path}: {error}") from None
    look = "\nUse read_file to see the image." if outcome.images else ""
    return f"Attached file {path}:\n{cap(parts.log.redact(''.join(written) + outcome.text), RESULT_BYTES)}{look}"
