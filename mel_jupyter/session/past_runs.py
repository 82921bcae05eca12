"""The tool through which an `--ask` run reads the workspace's run log."""

import asyncio
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.tasks import progress
from mel_jupyter.engine.tool import Action, CallContext, Tool, ToolError, Write, typed_tool
from mel_jupyter.errors import MelError
from mel_jupyter.store.runs import RunStore, load
from mel_jupyter.view.record import record_text

PAST_RUNS = "past_runs"
_LISTED = 30


class Lookup(BaseModel):
    run: str | None = None


def past_runs_tool(store: RunStore, asking: str) -> Tool:
    def listing() -> str:
        lines = []
        for run in [run for run in store.ids() if run != asking][:_LISTED]:
            with suppress(MelError):
                state = load(store.journal(run))
                when = datetime.fromtimestamp(state.started.time)
                done, total = progress(state.tasks)
                lines.append(
                    f"{run} {when:%a %d %b %H:%M} {state.status} {done}/{total}: {state.started.prompt[:200]!r}"
                )
        return "\n".join(lines) or "There are no earlier runs."

    def record(name: str) -> str:
        try:
            state = load(store.journal(store.find(name)))
        except MelError as error:
            raise ToolError(str(error)) from None
        return f"Request: {state.started.prompt}\n{record_text(state)}"

    async def prepare(lookup: Lookup, context: CallContext) -> Action:
        async def apply(write: Write) -> Outcome:
            return Outcome(
                output=await (asyncio.to_thread(record, lookup.run) if lookup.run else asyncio.to_thread(listing))
            )

        return Action(
            Proposal(effect="read", title=f"Read run {lookup.run}" if lookup.run else "Listed past runs"), apply
        )

    return typed_tool(PAST_RUNS, "List this workspace's earlier runs, or read one by its id.", Lookup, prepare)
