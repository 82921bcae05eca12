"""Takes each call of a reply through prepare, approve and act, and records what came of it."""

import asyncio
import json
from collections import ChainMap
from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mel_jupyter.engine import events as e
from mel_jupyter.engine import native, prompts, tasks
from mel_jupyter.engine.actions import READS, Outcome
from mel_jupyter.engine.guard import Guard, signature
from mel_jupyter.engine.log import Log, Pause
from mel_jupyter.engine.messages import ToolSpec
from mel_jupyter.engine.output import Output, cap, size
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.state import Call, Step
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, Stopped, Tool, ToolError
from mel_jupyter.errors import MelError

_LIVE_SECONDS = 0.05
_REPEATED = (
    "Blocked: this call keeps giving the same result, and nothing has changed since. "
    "Use the result that you have, or try something else."
)


@dataclass(frozen=True)
class _Cleared:
    """An action that may now run."""

    action: Action
    signature: Hashable
    note: str = ""


class Dispatcher:
    def __init__(
        self, log: Log, rig: Rig, tools: Sequence[Tool], *, asks_user: bool, files_seen: dict[str, str]
    ) -> None:
        self.guard = Guard()
        self.result_bytes = 0
        self._log = log
        self._rig = rig
        self._tools = {tool.spec.name: tool for tool in tools}
        self._files_seen: Mapping[str, str] = ChainMap(log.state.files_seen, files_seen)
        self._native: dict[str, Callable[[Call, dict[str, Any], Log, Rig], Coroutine[Any, Any, e.Event]]] = {
            tasks.TOOL_NAME: native.update_tasks,
            tasks.ALIAS: native.update_tasks,
            **({native.ASK_USER: native.ask_user} if asks_user else {}),
        }
        self.specs: tuple[ToolSpec, ...] = (
            native.UPDATE_TASKS_SPEC,
            *(tool.spec for tool in tools),
            *([native.ASK_USER_SPEC] if asks_user else []),
        )

    async def finish(self, step: Step) -> None:
        """Give each open call an outcome. Reads and sub-agents run side by side; anything else runs alone."""
        running: list[asyncio.Task[None]] = []
        try:
            for call in [call for call in step.calls if call.outcome is None]:
                cleared = await self._clear(call, running)
                if cleared and cleared.action.proposal.effect in (*READS, "spawn"):
                    running.append(asyncio.create_task(self._act(call, cleared)))
                elif cleared:
                    await self._act(call, cleared)
            await _join(running)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def accept(self, call: Call) -> None:
        """Run a suggestion. Pressing it was the approval, unless it would now do something else."""
        if cleared := await self._clear(call, [], pressed=True):
            await self._act(call, cleared)

    async def _clear(self, call: Call, running: list[asyncio.Task[None]], *, pressed: bool = False) -> _Cleared | None:
        """Prepare and approve a call, or else finish it."""
        if call.acted and call.child is None:
            return self._refuse(call, prompts.UNKNOWN)
        name, key = call.request.name, None
        try:
            arguments = _parse(call.request.arguments)
            key = signature(name, arguments)
            if name in self._native:
                await _join(running)
                self._log.emit(await self._native[name](call, arguments, self._log, self._rig))
                self.guard.saw(call, key)
                return None
            if self.guard.blocks(key):
                return self._refuse(
                    call, Outcome(status="blocked", note=_REPEATED, summary="it keeps giving the same result")
                )
            shown = call.proposal
            cleared = _Cleared(await self._prepare(call, arguments), key)
            cleared = await self._with_edit(call, arguments, cleared, call.request.edited)
            action = cleared.action
            if action.proposal.effect not in ("read", "spawn"):
                await _join(running)
            decision = self._rig.policy.decide(action.proposal, self._log.state)
            if pressed:
                decision = "allow" if call.proposal == shown else "ask"
            elif call.child and action.proposal.effect == "spawn":
                # Taking a sub-agent up again needs no second confirmation, as each of its actions is decided anew.
                decision = "allow"
            match decision:
                case "allow":
                    return cleared
                case "ask":
                    return await self._ask(call, arguments, cleared)
                case "suggest":
                    note = "Not run, as this turn is read-only. The user sees it as a suggestion that they can press."
                    return self._refuse(call, Outcome(status="suggested", note=note), key)
                case _:
                    note = "Not run: propose your plan with update_tasks first, and wait for its approval."
                    return self._refuse(call, Outcome(status="blocked", note=note, summary="needs a plan first"))
        except ToolError as error:
            return self._refuse(call, _failure(error), key)

    async def _prepare(self, call: Call, arguments: dict[str, Any]) -> Action:
        tool = self._tools.get(call.request.name)
        if tool is None:
            names = ", ".join(spec.name for spec in self.specs)
            raise InvalidCall(f"There is no tool named {call.request.name!r}. The tools are: {names}.")
        try:
            action = await tool.prepare(
                arguments, CallContext(self._rig.run_id, self._files_seen, self.result_bytes, call.key)
            )
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(f"{type(error).__name__}: {error}") from error
        self._log.emit(e.Proposed(call=call.key, proposal=action.proposal))
        return action

    async def _ask(self, call: Call, arguments: dict[str, Any], cleared: _Cleared) -> _Cleared | None:
        proposal = cleared.action.proposal
        answer = await self._rig.ask(self._log, f"“{proposal.title}” needs approval", kind="approval", call=call.key)
        if answer.verdict == "deny":
            note = "The user denied this, so it did not run." + (answer.text and f" Their reason: {answer.text}")
            return self._refuse(call, Outcome(status="denied", note=note), cleared.signature)
        cleared = await self._with_edit(call, arguments, cleared, answer.edited)
        if answer.verdict == "always":
            try:
                self._rig.policy.always_allow(cleared.action.proposal)
            except (OSError, MelError) as error:
                self._log.emit(e.Noticed(text=f"Allowed this once only, as the rule could not be saved: {error}"))
        return cleared

    async def _with_edit(self, call: Call, arguments: dict[str, Any], cleared: _Cleared, edit: str | None) -> _Cleared:
        code = cleared.action.proposal.code
        if not (code and code.argument) or edit in (None, code.text):
            return cleared
        action = await self._prepare(call, arguments | {code.argument: edit})
        return _Cleared(action, cleared.signature, f"The user edited it, and this ran instead:\n{edit}")

    async def _act(self, call: Call, cleared: _Cleared) -> None:
        effect = cleared.action.proposal.effect
        self._log.checkpoint()
        self._log.emit(e.CallStarted(call=call.key))
        try:
            self._log.checkpoint(durable=effect not in READS)
        except Pause:
            self._refuse(call, prompts.NOT_RUN)
            raise
        output = self._live_output(call)
        try:
            outcome = await cleared.action.apply(output.write)
        except (Stopped, asyncio.CancelledError) as stop:
            # A sub-agent stays open, so that it resumes with its parent.
            if effect != "spawn":
                note = "The user stopped this before it ended; part of it may have taken effect."
                outcome = stop.outcome if isinstance(stop, Stopped) else Outcome(status="stopped", note=note)
                self._record(call, outcome, output, cleared.note)
            raise asyncio.CancelledError from None
        except Exception as error:
            if effect == "spawn" and not isinstance(error, ToolError):
                raise
            outcome = _failure(error)
        self._record(call, outcome, output, cleared.note)
        self.guard.saw(call, cleared.signature)

    def _live_output(self, call: Call) -> Output:
        # These refer to each other. With `self` among them, the model and its conversation would outlive the run.
        loop, log = asyncio.get_running_loop(), self._log

        def show() -> None:
            if call.outcome is None and (text := output.take_live()):
                log.emit(e.Printed(call=call.key, text=text))

        output = Output(log.redact, lambda: loop.call_soon_threadsafe(loop.call_later, _LIVE_SECONDS, show))
        return output

    def _refuse(self, call: Call, outcome: Outcome, key: Hashable = None) -> _Cleared | None:
        self._record(call, outcome, Output(self._log.redact, lambda: None), "")
        if key:
            self.guard.saw(call, key)
        return None

    def _record(self, call: Call, outcome: Outcome, output: Output, note: str) -> None:
        self._log.redact.refresh()
        note = cap(self._log.redact("\n".join(filter(None, [outcome.note, note]))), self.result_bytes // 2)
        text = output.finish(outcome.output, self.result_bytes - (size(note) + 1 if note else 0), self._rig.blobs)
        self._log.emit(e.CallFinished(call=call.key, outcome=outcome.model_copy(update={"output": text, "note": note})))


async def _join(running: list[asyncio.Task[None]]) -> None:
    """Let every task end, even if one fails, and then raise the first failure."""
    if running:
        await asyncio.wait(running)
    for task in running:
        task.result()
    running.clear()


def _parse(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidCall(
            f"The arguments were cut off or are not valid JSON ({error}), so nothing was done. "
            "Send less at a time: write a long file or snippet in several smaller calls."
        ) from None
    if not isinstance(arguments, dict):
        raise InvalidCall("The arguments must be one JSON object. Nothing was done.")
    return arguments


def _failure(error: Exception) -> Outcome:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return Outcome(status="invalid" if isinstance(error, InvalidCall) else "error", output=text)
