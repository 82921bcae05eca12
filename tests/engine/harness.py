"""The engine alone, with a scripted model and toy tools."""

import asyncio
import json
from contextlib import suppress

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Answer, Code, Outcome, Proposal
from mel_jupyter.engine.budget import Budget
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.log import Pause, RunLog, conclude
from mel_jupyter.engine.messages import Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from mel_jupyter.engine.model import Profile
from mel_jupyter.engine.policy import Policy
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.engine.spawn import Team
from mel_jupyter.engine.tool import Action, Tool
from mel_jupyter.errors import MelError
from mel_jupyter.store.blobs import BlobStore
from mel_jupyter.store.journal import event_adapter

YES, ALWAYS, NO = Answer(verdict="approve"), Answer(verdict="always"), Answer(verdict="deny")


def call(name, **arguments):
    return ToolCall(id="c", name=name, arguments=json.dumps(arguments))


def plan(*statuses):
    return call("update_tasks", tasks=[{"title": f"T{n}", "status": status} for n, status in enumerate(statuses, 1)])


def says(*parts, **fields):
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text=text, calls=[part for part in parts if isinstance(part, ToolCall)], source="scripted", **fields)


def toy(name, effect, act):
    """`act(code, write)` gives the output, or an Outcome, and may be async."""

    async def prepare(arguments, context):
        code = arguments.get("code", "")

        async def apply(write):
            result = act(code, write)
            result = await result if asyncio.iscoroutine(result) else result
            return result if isinstance(result, Outcome) else Outcome(output=result)

        shown = Code(language="python", text=code, argument="code")
        return Action(Proposal(effect=effect, title=name, code=shown, rule=name), apply)

    return Tool(ToolSpec(name=name, description=name, parameters={"type": "object"}), prepare)


def assert_acceptable(messages):
    """What every provider asks of a history."""
    assert isinstance(messages[0], UserMessage)
    assert not isinstance(messages[-1], Reply)
    awaited = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.call is awaited.pop(0)
        else:
            assert not awaited
            awaited = list(getattr(message, "calls", ()))
        assert message.text.strip() or awaited or isinstance(message, ToolResult)
    assert not awaited


class Harness:
    def __init__(self, folder, *replies, mode="act", auto=True, window=100_000, answers=(), tools=(), **limits):
        self.replies, self.answers, self.limits = list(replies), list(answers), limits
        self.profile = Profile("scripted", window, takes_images=True)
        self.requests, self.ran, self.lines, self.asked = [], [], [], []
        self.tools = [toy("run", "python", self._run), toy("look", "read", lambda code, write: f"saw {code}"), *tools]
        self.agents, self.history, self.respond = {}, [], None
        self.policy = Policy(set(), auto)
        self.blobs = BlobStore(folder / "blobs")
        started = e.Started(id="run", prompt="Do the job", mode=mode)
        self.lines.append(started.model_dump_json())
        self.log = RunLog(fold([started]), self, Redactor(), lambda: None)
        self.log.emit(e.Said(kind="request", text="Do the job"))

    state = property(lambda self: self.log.state)
    events = property(lambda self: [event_adapter().validate_json(line) for line in self.lines])
    statuses = property(lambda self: [call.outcome and call.outcome.status for call in self.state.calls.values()])

    def told(self, index=-1):
        return "\n".join(message.text for message in self.requests[index].messages)

    def _run(self, code, write):
        self.ran.append(code)
        return f"ran {code}"

    def append(self, event, line):
        self.lines.append(line)

    def commit(self, *, durable):
        pass

    def price(self, input_tokens, output_tokens):
        return 0.1

    async def reply(self, request, on_fragment):
        assert_acceptable(request.messages)
        self.requests.append(request)
        reply = self.replies.pop(0) if self.replies else self.respond(request)
        reply = await reply if asyncio.iscoroutine(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, Reply) else says(reply)

    async def _human(self, gate):
        self.asked.append(gate)
        return self.answers.pop(0) if self.answers else None

    def loop(self):
        async def look():
            return Scene()

        async def connect(spec):
            return self

        limits = {"max_steps": 80, "retry_seconds": 5, "budget": None} | self.limits
        budget = Budget(limits.pop("budget"), self.state)
        rig = Rig("run", self.policy, budget, self.blobs, self._human, **limits)
        names = frozenset({"ask_user", "spawn_agent", *(tool.spec.name for tool in self.tools)})
        return Team(rig, self.tools, self.agents, connect, look, "", names).loop(self.log, self, None, self.history)

    def go(self):
        """Run, or resume, to an end. `self.task` is there for a tool or a reply to cancel."""

        async def main():
            self.task = asyncio.current_task()
            if not self.state.active:
                self.log.emit(e.Resumed())
            with suppress(Pause, MelError, asyncio.CancelledError):
                await conclude(self.log, self.loop().run())

        asyncio.run(main())
        return self
