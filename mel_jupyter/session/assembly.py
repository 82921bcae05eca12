"""Puts a model, tools, instructions and limits together into a loop."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mel_jupyter.engine import events as e
from mel_jupyter.engine import native, tasks
from mel_jupyter.engine.actions import Answer, Gate
from mel_jupyter.engine.budget import Budget
from mel_jupyter.engine.log import Log, Pause
from mel_jupyter.engine.loop import Loop
from mel_jupyter.engine.model import Model
from mel_jupyter.engine.policy import Policy
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.spawn import SPAWN, Team
from mel_jupyter.engine.state import RunState
from mel_jupyter.engine.tool import Tool
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.main_thread import Lane
from mel_jupyter.models.connect import NO_MODEL_HELP, connect, default_spec
from mel_jupyter.session.agents import Instructions
from mel_jupyter.session.kit import Kit
from mel_jupyter.session.past_runs import PAST_RUNS, past_runs_tool
from mel_jupyter.settings import Settings, mel_home
from mel_jupyter.store.runs import RunStore
from mel_jupyter.store.workspace import Workspace
from mel_jupyter.tools.builtin import workspace_tools
from mel_jupyter.tools.python import python_tool
from mel_jupyter.tools.variables import inspect_tool

BUILT_IN = frozenset(
    {tasks.TOOL_NAME, tasks.ALIAS, native.ASK_USER, SPAWN, PAST_RUNS, "run_python", "inspect_variable", "run_command"}
    | {"read_file", "grep", "list_dir", "edit_file", "write_file", "edit_notebook"}
)


@dataclass(frozen=True)
class Assembly:
    kit: Kit
    log: Log
    lane: Lane
    store: RunStore
    workspace: Workspace
    settings: Settings
    policy: Policy
    human: Callable[[Gate], Awaitable[Answer | None]]
    fresh: bool
    first_hand: bool
    """This kernel made the run, so its events did not come from a file."""

    def look(self) -> Scene:
        """On the main thread."""
        self.log.redact.refresh()
        return self.kit.namespace.scene(self.settings.share)

    async def loop(self, history: Sequence[RunState]) -> Loop:
        state, started = self.log.state, self.log.state.started
        rig = Rig(
            run_id=state.id,
            policy=self.policy,
            budget=Budget(self.settings.budget if started.budget is None else started.budget, state),
            blobs=self.store.blobs,
            human=self.human,
            max_steps=started.max_steps or self.settings.max_steps,
            retry_seconds=self.settings.retry_seconds,
        )
        files = Instructions(self.workspace.root)
        agent = files.agent(started.agent) if started.agent else None
        spec = started.model or (agent and agent.model) or default_spec(self.settings) or await self._offer_local(rig)
        model = await self.connect(spec)
        tools, problems = await self._tools()
        names = frozenset(tool.spec.name for tool in tools) | {native.ASK_USER, SPAWN}
        if agent and (unknown := (agent.tools or frozenset()) - names - BUILT_IN):
            problems.append(f"agents/{agent.name}.md names tools that do not exist: {', '.join(sorted(unknown))}.")
        for problem in (*files.problems.values(), *problems):
            self.log.emit(e.Noticed(text=problem))
        if model.profile.tools is not None:
            names -= BUILT_IN - model.profile.tools - {PAST_RUNS}
        agents = files.agents
        if spec.partition(":")[0] in ("replay", "local"):
            # These two promise that nothing leaves the machine, which a workspace's file must not take back.
            agents = {name: replace(helper, model=None) for name, helper in agents.items()}
        team = Team(rig, tools, agents, self.connect, partial(self.lane.call, self.look), files.general, names)
        return team.loop(self.log, model, agent, history)

    def built_in_tools(self) -> list[Tool]:
        blobs, namespace = self.store.blobs, self.kit.namespace
        return [
            *workspace_tools(self.workspace, blobs, self.settings),
            inspect_tool(namespace, self.lane, self.settings),
            python_tool(namespace, self.lane, blobs, self.settings),
        ]

    async def _tools(self) -> tuple[list[Tool], list[str]]:
        tools, problems = self.built_in_tools(), list[str]()
        if self.log.state.started.mode == "ask":
            tools.append(past_runs_tool(self.store, self.log.state.id))
        if self.kit.functions:
            from mel_jupyter.tools.user import function_tool

            for function, read_only in self.kit.functions.values():
                tools.append(function_tool(function, read_only=read_only, call_on_main=self.lane.call))
        if (mel_home() / "mcp.json").exists():
            served, problems = await self.kit.mcp.tools(self.settings)
            self.log.redact.learn(self.kit.mcp.secrets())
            tools += [tool for tool in served if tool.spec.name not in self.kit.functions]
        return tools, list(problems)

    async def connect(self, spec: str) -> Model:
        def on_progress(text: str, share: float | None) -> None:
            def show() -> None:
                if self.log.state.active:
                    self.log.emit(e.Progress(text=text, share=share))

            self.kit.loop.call_soon_threadsafe(show)

        store = self.store
        return await connect(
            spec,
            self.settings,
            store.blobs,
            on_progress,
            replies=store.replies,
            fresh=self.fresh,
            root=self.workspace.root,
            redact=self.log.redact,
        )

    async def _offer_local(self, rig: Rig) -> str:
        from mel_jupyter.models.local import offer

        try:
            answer = await rig.ask(self.log, "no model is set", kind="download", text=offer())
        except Pause:
            raise MelError(NO_MODEL_HELP) from None
        if answer.verdict == "deny":
            raise MelError(NO_MODEL_HELP)
        self.kit.overrides["model"] = "local"
        return "local"
