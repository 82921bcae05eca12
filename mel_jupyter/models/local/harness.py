"""Carries a small model through a job: plan, act until something has really done the step, tick, and answer.

The model fills in one constrained piece at a time. Ticks are never its to write.
"""

import json
import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mel_jupyter.engine.messages import Reply, Request, ToolCall, Usage, UserMessage
from mel_jupyter.engine.model import Channel, OnFragment, Profile
from mel_jupyter.engine.output import cap
from mel_jupyter.engine.tasks import TOOL_NAME, Task
from mel_jupyter.models.local import blocks, cues, modules, plans, previews, review
from mel_jupyter.models.local.client import Ask, Completion
from mel_jupyter.models.local.evidence import claims_a_change, found_nothing_to_change, shortfall
from mel_jupyter.models.local.plans import Step
from mel_jupyter.models.local.turn import Turn

Complete = Callable[[Ask, Callable[[str], None]], Awaitable[Completion]]

ATTEMPTS = 4
"""Actions for one step."""
_DRAFTS = 3
_PREVIEWS = 3
_OWN_TOOLS = frozenset({TOOL_NAME, previews.INSPECT})
"""Called by the harness, never by the model."""


class Harness:
    def __init__(self, complete: Complete, label: str, window: int) -> None:
        self._complete = complete
        self.profile = Profile(label, window, instructions=cues.SYSTEM, tools=blocks.WITH_FORM | _OWN_TOOLS)

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0

    async def reply(self, request: Request, on_fragment: OnFragment) -> Reply:
        move = _Move(self._complete, request, on_fragment)
        reply = await move.make()
        return reply.model_copy(update={"thinking": move.plan, "usage": move.usage})


class _Move:
    """The making of one reply, from as many completions as it takes."""

    def __init__(self, complete: Complete, request: Request, on_fragment: OnFragment) -> None:
        self.plan = ""
        self.usage = Usage(cost=0, requests=1)
        self._complete = complete
        self._request = request
        self._on_fragment = on_fragment
        self._tools = [tool for tool in request.tools if tool.name not in _OWN_TOOLS]
        self._turn = Turn.of(request.messages)

    async def make(self) -> Reply:
        turn = self._turn
        if self._request.messages[-1] == UserMessage(self._request.prompt, "note"):
            return await self._say("", grammar="")  # The engine wants a summary.
        if turn.answer:
            return Reply(text=turn.answer)  # It was reminded of open tasks, and the answer says why they are.
        if turn.sent_back and not turn.sent_back[-1] and not turn.tasks:
            return Reply(text="You sent the plan back, so I changed nothing.")
        if not turn.steps and not turn.tasks:
            await self._plan()
        listed = len(turn.steps) > 1 or (turn.mode == "plan" and turn.steps[:1] and turn.steps[0].kind != "chat")
        if listed and not turn.tasks:
            return _write_tasks([Task(title=step.title) for step in turn.steps])
        step = turn.step
        if step is None:
            return await self._answer()
        if step.kind == "chat":
            return await self._answer(grammar="")
        return self._preview(step) or await self._advance(step)

    async def _plan(self) -> None:
        turn = self._turn
        request = "\n".join([turn.request, *turn.sent_back])
        about_data = previews.files_named(request) or previews.variables_named(request, turn.background)
        ask = plans.ask_for_plan(request, may_chat=not about_data)
        completion = await self._ask(ask, None)
        self.plan = "" if completion.cut_off else plans.plan_text(request, completion.text)
        turn.steps = plans.steps_in(self.plan) or [Step("any", request)]

    def _preview(self, step: Step) -> Reply | None:
        turn, offered = self._turn, {tool.name for tool in self._request.tools}
        calls = [
            _call(name, arguments)
            for name, arguments in list(previews.wanted(step.title, turn.background))[:_PREVIEWS]
            if name in offered and arguments not in turn.previewed and arguments.get("path") not in turn.files
        ]
        return Reply(calls=tuple(calls)) if calls and not turn.results else None

    async def _advance(self, step: Step) -> Reply:
        turn, results = self._turn, self._turn.results
        if results and shortfall(step, results) is None:
            return await self._finish()
        if results and (why := _reason_to_stop(turn)):
            return self._give_up(step, why)
        return await self._act(step)

    async def _finish(self) -> Reply:
        if any(task.is_open for task in self._turn.tasks):
            return _write_tasks(self._turn.tasks, tick=True)
        return await self._answer()

    async def _act(self, step: Step) -> Reply:
        """Draft until one is new and draws no objection. Failing that, the least doubtful draft runs."""
        turn = self._turn
        names = [tool.name for tool in self._tools]
        if step.kind == "tell":
            names = [name for name in names if name not in ("edit_file", "write_file")]
        files = {path: text for path, text in turn.files.items() if not path.lower().endswith(previews.TABLES)}
        grammar = blocks.grammar(names, files)
        if not grammar:
            return self._give_up(step, "I have no tool for it.")
        tried = [blocks.render(result.call) for result in turn.results]
        why, said, seed = "", {turn.action_cue: None}, 0
        doubted: list[tuple[int, ToolCall]] = []
        for draft in range(1, _DRAFTS + 1):
            ask = Ask(self._opening() + turn.chat_with("\n".join(filter(None, said))), grammar, seed=seed)
            completion = await self._ask(ask, "thinking")
            if completion.cut_off:
                why = "It takes more code than I can write at once; ask for a part of it."
                break
            call, seed = self._call_in(completion.text), draft + 10 * len(tried)
            if blocks.render(call) in tried:
                if found_nothing_to_change(turn.results[-1]):
                    return await self._finish()  # It stands by its code, so there was nothing to change.
                why = f"I kept coming back to the same attempt. {_last_result(turn)}"
                continue
            found = review.objections(call, step, turn)
            if not found:
                return Reply(calls=(call,))
            why = next((objection.refusal for objection in found if objection.refusal), "")
            doubted += [] if why else [(len(found), call)]
            news = [objection for objection in found if objection.cue not in said]
            if not news and not why:
                break
            seed = 0 if news else seed
            for objection in news:
                said[objection.cue] = None
                if objection.only and objection.only[0] in names:
                    grammar = blocks.grammar(objection.only[:1], objection.only[1]) or grammar
        if doubted:
            return Reply(calls=(min(doubted, key=lambda pair: pair[0])[1],))
        return self._give_up(step, why)

    def _call_in(self, block: str) -> ToolCall:
        turn = self._turn
        name, arguments = blocks.parse(block, turn.files)
        if name == "run_python" and isinstance(arguments, dict):
            arguments = {"code": modules.with_imports(arguments["code"], turn.files, turn.edited, turn.variables)}
        return _call(name, arguments)

    def _give_up(self, step: Step, why: str) -> Reply:
        """In the harness's words, as the model would claim success."""
        return Reply(text=f"I did not finish this: {cap(step.title, 200)}\n\n{why}")

    async def _answer(self, grammar: str = blocks.PROSE) -> Reply:
        if self._turn.drew and all(step.kind == "do" for step in self._turn.done):
            return Reply(text="Done. The figure is above; I cannot see it, so check it.")  # It would invent values.
        reply = await self._say(self._turn.answer_cue, grammar)
        if claims_a_change(reply.text) and not self._turn.changed:
            return Reply(text=f"{reply.text}\n\n**Nothing was changed in this turn:** no edit or assignment ran.")
        return reply

    async def _say(self, cue: str, grammar: str) -> Reply:
        ask = Ask(self._opening() + self._turn.chat_with(cue), grammar)
        completion = await self._ask(ask, "text")
        # Asked to carry on, a small model starts again.
        return Reply(text=completion.text + " …" * completion.cut_off)

    def _opening(self) -> list[dict[str, str]]:
        system = "\n\n".join(filter(None, [self._request.system, blocks.describe(self._tools)]))
        return [{"role": role, "content": text} for role, text in (("system", system), *cues.EXAMPLE)]

    async def _ask(self, ask: Ask, channel: Channel | None) -> Completion:
        def on_text(text: str) -> None:
            if channel:
                self._on_fragment(channel, text)

        completion = await self._complete(ask, on_text)
        # The engine reads input_tokens as the size of the context, so those are not summed.
        written = self.usage.output_tokens + completion.usage.output_tokens
        self.usage = completion.usage.model_copy(update={"output_tokens": written, "cost": 0, "requests": 1})
        return completion


def _reason_to_stop(turn: Turn) -> str | None:
    last = turn.results[-1]
    if last.status == "suggested":
        return "This turn is read-only, so nothing ran. Press the suggestion to run it."
    if last.status == "denied" and "Their reason:" not in last.text:
        return "You denied it, so it did not run."
    if last.status == "unknown":
        return "It was cut off while it ran, so I cannot tell what took effect. Check, and then ask again."
    return f"I tried {ATTEMPTS} times. {_last_result(turn)}" if len(turn.results) >= ATTEMPTS else None


def _last_result(turn: Turn) -> str:
    last = turn.results[-1]
    if last.status == "ok":
        return "What ran did not do it; its output is above."
    return f"The last attempt ended with: {cap(last.text.strip().rpartition(chr(10))[2], 300)}"


def _write_tasks(tasks: Sequence[Task], *, tick: bool = False) -> Reply:
    """Start the first open task; with `tick`, complete it and start the next."""
    statuses = iter(["completed", "in_progress"] if tick else ["in_progress"])
    rows = [
        {"title": task.title, "status": next(statuses, "pending") if task.is_open else task.status} for task in tasks
    ]
    return Reply(calls=(_call(TOOL_NAME, {"tasks": rows}),))


def _call(name: str, arguments: dict[str, Any] | str) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=f"call_{uuid.uuid4().hex[:12]}", name=name, arguments=text)
