"""`run_python`: code in the user's live namespace."""

import asyncio

from pydantic import BaseModel

from mel_jupyter.engine.actions import Code, Image, Outcome, OutcomeStatus, Proposal, Table
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.output import clip
from mel_jupyter.engine.tool import Action, CallContext, Stopped, Tool, Write, typed_tool
from mel_jupyter.kernel.execution import Execution
from mel_jupyter.kernel.job import Job
from mel_jupyter.kernel.main_thread import Lane
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.settings import Settings

DESCRIPTION = "Run Python in the user's live kernel. Returns prints, the last expression and figures."
NOTED_CHANGES = 8


class Arguments(BaseModel):
    code: str


def python_tool(namespace: Namespace, lane: Lane, blobs: Blobs, settings: Settings) -> Tool:
    async def prepare(arguments: Arguments, context: CallContext) -> Action:
        async def apply(write: Write) -> Outcome:
            execution = Execution(namespace, context.run_id, arguments.code, write, settings.undo_mb << 20)
            try:
                in_time = await _run(lane, execution, settings.command_timeout)
            except asyncio.CancelledError:
                text = "Stopped by the user." if execution.started else "Stopped by the user before it ran."
                raise Stopped(_outcome(execution, blobs, settings, "stopped", text, "stopped")) from None
            if not in_time:
                text = f"{execution.traceback}\nTimed out after {settings.command_timeout:g} s.".lstrip()
                return _outcome(execution, blobs, settings, "error", text, "timed out")
            status: OutcomeStatus = "error" if execution.error else "ok"
            return _outcome(execution, blobs, settings, status, execution.traceback, execution.error)

        code = Code(language="python", text=arguments.code, argument="code")
        return Action(Proposal(effect="python", title="Run Python", code=code, rule="python"), apply)

    return typed_tool("run_python", DESCRIPTION, Arguments, prepare)


async def _run(lane: Lane, execution: Execution, seconds: float) -> bool:
    """Returns whether it ended in time. The clock starts with the snippet, which may first wait for the user's cell."""
    loop = asyncio.get_running_loop()
    timers: list[asyncio.TimerHandle] = []

    def work(job: Job) -> bool:
        loop.call_soon_threadsafe(lambda: timers.append(loop.call_later(seconds, job.cancel)))
        execution.run(job)
        return not job.cancelled

    try:
        return await lane.run(work)
    finally:
        for timer in timers:
            timer.cancel()


def _outcome(
    execution: Execution, blobs: Blobs, settings: Settings, status: OutcomeStatus, output: str, summary: str
) -> Outcome:
    displays: list[Image | Table] = []
    left_out = execution.displays_left_out
    for item in execution.displays:
        if isinstance(item, Table):
            displays.append(item)
            continue
        try:
            blob = blobs.put(item.data, "." + item.media_type.removeprefix("image/"))
            displays.append(Image(blob=blob, media_type=item.media_type, alt=item.alt))
        except OSError:
            left_out += 1
    images = tuple(item for item in displays if isinstance(item, Image))
    notes = [f"[{len(images)} figure{'s' * (len(images) > 1)} shown to the user]"] if images else []
    if left_out:
        notes.append(f"[{left_out} more figures or tables were not kept]")
    changes = [
        f"[{'' if change.kind == 'deleted' else change.kind + ' '}{change.name}: "
        f"{clip(change.summary(settings.share), 200)}]"
        for change in execution.differences[:NOTED_CHANGES]
    ]
    if more := len(execution.differences) + execution.differences_left_out - len(changes):
        changes.append(f"[and {more} more variables]")
    changes += [f"[{name}: nothing changed]" for name in execution.unchanged]
    return Outcome(
        status=status,
        output=output,
        note="\n".join([*notes, *changes]),
        images=images,
        summary=summary,
        displays=tuple(displays),
        variables=tuple(change.record() for change in execution.differences),
        finished_code=execution.finished_code,
    )
