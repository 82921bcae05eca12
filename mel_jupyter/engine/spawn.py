"""Sub-agents: the same loop with a fresh context, inside the parent's journal, rights and budget."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from mel_jupyter.engine import events as e
from mel_jupyter.engine import native, prompts, tasks
from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.log import ChildLog, Log, Pause, conclude
from mel_jupyter.engine.loop import Loop
from mel_jupyter.engine.model import Model
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.state import Call, RunState
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, Tool, ToolError, Write, typed_tool
from mel_jupyter.errors import MelError

SPAWN = "spawn_agent"
MAX_DEPTH = 2
MAX_CHILDREN = 8


@dataclass(frozen=True)
class Agent:
    name: str
    description: str = ""
    instructions: str = ""
    model: str | None = None
    tools: frozenset[str] | None = None


class Job(BaseModel):
    task: str
    agent: str | None = None


@dataclass(frozen=True)
class Team:
    """Builds the loop of a run, and of each sub-agent that it spawns."""

    rig: Rig
    tools: Sequence[Tool]
    agents: Mapping[str, Agent]
    connect: Callable[[str], Awaitable[Model]]
    look: Callable[[], Awaitable[Scene]]
    instructions: str
    allowed: frozenset[str]
    """The names of the tools that this level may use. A child's are never more."""
    depth: int = 0
    spawned: set[Call] = field(default_factory=set)

    def loop(self, log: Log, model: Model, agent: Agent | None, history: Sequence[RunState] = ()) -> Loop:
        team = self._narrowed(agent)
        tools = [tool for tool in self.tools if tool.spec.name in team.allowed]
        if SPAWN in team.allowed and log.state.started.mode != "ask":
            tools.append(team._spawn_tool(log, model))
        instructions = [prompts.SUB_AGENT if self.depth else "", self.instructions, agent.instructions if agent else ""]
        asks_user = native.ASK_USER in team.allowed
        return Loop(log, self.rig, model, tools, instructions=instructions, history=history, asks_user=asks_user)

    def _narrowed(self, agent: Agent | None) -> "Team":
        allowed = self.allowed & agent.tools if agent and agent.tools is not None else self.allowed
        return replace(self, allowed=allowed - {SPAWN} if self.depth >= MAX_DEPTH else allowed)

    def _spawn_tool(self, log: Log, model: Model) -> Tool:
        below = replace(self, depth=self.depth + 1)
        self.spawned.update(call for call in log.state.all_calls() if call.child)

        async def prepare(job: Job, context: CallContext) -> Action:
            if not job.task.strip():
                raise InvalidCall("The task is empty. Say what the sub-agent is to do.")
            agent = self.agents.get(job.agent) if job.agent else None
            if job.agent and agent is None:
                others = f", or use: {', '.join(self.agents)}" if self.agents else "."
                raise ToolError(f"No agent is named {job.agent!r}. Leave `agent` out{others}")
            call = log.state.calls[context.call]
            if (
                call.child is None
                and sum(bool(other.child or not other.outcome) for other in self.spawned) >= MAX_CHILDREN
            ):
                raise ToolError(f"A run may spawn at most {MAX_CHILDREN} sub-agents. Do the rest yourself.")
            self.spawned.add(call)
            details = {
                "Job": job.task,
                "Model": agent.model if agent and agent.model else model.profile.label,
                "Tools": ", ".join([tasks.TOOL_NAME, *sorted(below._narrowed(agent).allowed)]),
            }

            async def apply(write: Write) -> Outcome:
                try:
                    chosen = await self.connect(agent.model) if agent and agent.model else model
                except MelError as error:
                    raise ToolError(str(error)) from error
                return await below._run_child(ChildLog(log, call.key), call.child, job, chosen, agent)

            title = f"Spawn {agent.name if agent else 'a sub-agent'}"
            return Action(Proposal(effect="spawn", title=title, details=details, rule="spawn"), apply)

        named = "".join(f"\n- {agent.name}: {agent.description}" for agent in self.agents.values())
        description = "Hand a self-contained job to a sub-agent with a fresh context. Calls in one reply run together."
        return typed_tool(SPAWN, description + (named and f" Agents:{named}"), Job, prepare)

    async def _run_child(
        self, log: Log, state: RunState | None, job: Job, model: Model, agent: Agent | None
    ) -> Outcome:
        async def work() -> None:
            scene = await self.look()
            if log.state.prompt:
                log.emit(e.Said(kind="note", text=prompts.RESUMED, scene=scene))
            else:
                log.emit(e.Said(kind="request", text=job.task, scene=scene))
            await self.loop(log, model, agent).run()

        auto = self.rig.policy.auto
        if state is None:
            log.emit(e.Started(id=self.rig.run_id, prompt=job.task, agent=job.agent, auto=auto))
        elif state.status != "completed":
            log.emit(e.Resumed(auto=auto))
        try:
            if log.state.active:
                await conclude(log, work())
        except Pause as pause:
            if pause.cause not in ("steps", "stuck"):
                raise
            return Outcome(
                status="error", note=f"The sub-agent did not finish. {pause}\n{tasks.as_text(log.state.tasks)}"
            )
        return Outcome(output=log.state.answer)
