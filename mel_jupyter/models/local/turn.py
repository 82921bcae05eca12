"""Reads a request's messages into the chat that the model sees, and into how far the job has come.

Nothing is kept between replies, so a resumed or replayed run takes the same path. Each cue depends only on what came
before it, so the chat only grows, and the server's prompt cache stays warm.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mel_jupyter.engine import prompts
from mel_jupyter.engine.messages import Message, Reply, ToolResult, UserMessage
from mel_jupyter.engine.tasks import TOOL_NAME, Task, TaskList
from mel_jupyter.engine.tool import InvalidCall, validate
from mel_jupyter.models.local import blocks, cues, previews
from mel_jupyter.models.local.client import Chat
from mel_jupyter.models.local.evidence import drew, may_change, name_asked_for, shortfall, variables_made
from mel_jupyter.models.local.plans import Step, steps_in

_LISTED_TASK = re.compile(r"^- \[(pending|in_progress|completed|cancelled)\] (.+)$", re.MULTILINE)


@dataclass
class Turn:
    chat: Chat = field(default_factory=list)
    unsaid: list[str] = field(default_factory=list)
    """What the next user message begins with."""
    background: str = ""
    """Every scene so far."""
    mode: str = "act"
    request: str = ""
    steps: list[Step] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    """Empty until the engine has accepted a list."""
    sent_back: list[str] = field(default_factory=list)
    """The user's note on each plan that they refused."""
    results: list[ToolResult] = field(default_factory=list)
    """Of the current step."""
    steered: str = ""
    """What is left of the current step, once the user has added to it."""
    previewed: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The text of each file that the model has seen in this turn."""
    edited: set[str] = field(default_factory=set)
    """Those of them that it has changed."""
    _made: dict[str, str] = field(default_factory=dict)
    changed: bool = False
    """Whether anything that ran in this turn can have changed something."""
    drew: bool = False
    answer: str = ""
    _next_mode: str = "act"

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Turn":
        turn = cls()
        for message in messages:
            match message:
                case UserMessage():
                    turn._hear(message)
                case Reply():
                    turn._recall(message)
                case ToolResult():
                    turn._see(message)
        return turn

    @property
    def step(self) -> Step | None:
        """The step under way. None before the plan and after the last tick."""
        if self.tasks:
            title = next((task.title for task in self.tasks if task.is_open), None)
            known = next((step for step in self.steps if step.title == title), None)
            step = known or (Step("any", title) if title else None)
        else:
            whole = len(self.steps) == 1 and not self.sent_back
            step = Step(self.steps[0].kind, self.request) if whole else next(iter(self.steps), None)
        return Step("any", self.steered) if self.steered else step

    @property
    def variables(self) -> dict[str, str]:
        """What each is, from the scenes and from this turn's results."""
        return previews.variables_in(self.background) | self._made

    def chat_with(self, cue: str) -> Chat:
        return [*self.chat, {"role": "user", "content": "\n\n".join(filter(None, [*self.unsaid, cue]))}]

    @property
    def action_cue(self) -> str:
        step = self.step or Step("any", self.request)
        if self.results:
            return shortfall(step, self.results) or cues.GO_ON.format(title=step.title)
        hint = cues.PRINT if step.kind == "tell" else name_asked_for(step.title, self.background)
        return f"{step.title}\n{hint}".strip()

    @property
    def done(self) -> list[Step]:
        """For the answer. A step with no list has no tick."""
        if not self.tasks:
            return [self.step] if self.step else []
        known = {step.title: step for step in self.steps}
        return [known.get(task.title, Step("any", task.title)) for task in self.tasks if task.status == "completed"]

    @property
    def answer_cue(self) -> str:
        if not self.results and not self.tasks:
            return self.step.title if self.step else self.request
        if asked := [step.title for step in self.done if step.kind == "tell"]:
            return cues.ANSWER_TO.format(title=" ".join(asked))
        return cues.ANSWER_FOR_ALL if len(self.done) > 1 else cues.ANSWER

    def _hear(self, message: UserMessage) -> None:
        text = message.text
        if message.kind == "request":
            fresh = Turn(self.chat, self.unsaid, self.background, self._next_mode, text)
            vars(self).update(vars(fresh))
        elif message.kind == "steering":
            # What has been done is not asked for again: doubling a column twice is no harmless repeat.
            if (step := self.step) and not (self.results and shortfall(step, self.results) is None):
                text = f"{step.title}\n{text}"
            self.steered, self.results, self.answer = text, [], ""
        elif message.kind == "scene":
            for mode in ("ask", "plan"):
                if text.endswith(said := prompts.with_mode("", mode)):
                    self._next_mode, text = mode, text.removesuffix(said)
            self.background += text
            self.unsaid.append(text.removeprefix("<notebook>").removesuffix("</notebook>").strip())
        elif text.startswith("Task list ("):
            self.tasks, self.changed = _listed(text), True  # Compaction may have hidden what ran.
        elif text != prompts.REMINDER:
            self.unsaid.append(text)

    def _recall(self, reply: Reply) -> None:
        self.steps = steps_in(reply.thinking) or self.steps
        made = [call for call in reply.calls if call.name != TOOL_NAME and not previews.is_preview(call)]
        if made:
            self._exchange(self.action_cue, "\n".join(map(blocks.render, made)))
        elif not reply.calls and reply.text != self.answer:
            self._exchange(self.answer_cue, reply.text)
            self.answer = reply.text if reply.finish == "stop" else ""

    def _exchange(self, cue: str, reply: str) -> None:
        self.chat, self.unsaid = [*self.chat_with(cue), {"role": "assistant", "content": reply}], []

    def _see(self, result: ToolResult) -> None:
        arguments = blocks.arguments_of(result.call)
        if result.call.name == TOOL_NAME:
            self._see_tasks(result)
            return
        path, name = str(arguments.get("path")), result.call.name
        if result.status == "ok" and name in ("read_file", "write_file"):
            self.files[path] = result.text if name == "read_file" else str(arguments.get("content"))
        elif result.status == "ok" and name == "edit_file" and path in self.files:
            self.files[path] = self.files[path].replace(str(arguments.get("old")), str(arguments.get("new")))
        if result.status == "ok" and name in ("edit_file", "write_file"):
            self.edited.add(path)
        self._made.update(variables_made(result))
        if previews.is_preview(result.call):
            self.previewed.append(arguments)
            self.unsaid.append(previews.as_text(result))
        else:
            self.results.append(result)
            self.drew |= drew(result)
            self.changed |= result.status in ("ok", "error", "stopped", "unknown") and may_change(result)
            self.unsaid.append(f"Result: {result.text.strip()}")

    def _see_tasks(self, result: ToolResult) -> None:
        if result.status == "denied":
            self.sent_back.append(result.text.partition(".")[2].strip())
            self.steps = []
        elif result.status == "ok":
            try:
                written = list(validate(TaskList, blocks.arguments_of(result.call)).tasks)
            except InvalidCall:
                return
            self.results, self.steered = [], "" if self.tasks else self.steered
            # Where the user changed the plan, the result holds their version.
            self.tasks = _listed(result.text) or written


def _listed(text: str) -> list[Task]:
    return [Task(title=title, status=status) for status, title in _LISTED_TASK.findall(text)]
