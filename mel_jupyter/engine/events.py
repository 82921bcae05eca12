"""A run is a list of these events. docs/formats.md describes how they are stored."""

import time
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from mel_jupyter.engine.actions import Answer, Gate, Outcome, Proposal
from mel_jupyter.engine.messages import Reply, ToolSpec, Usage
from mel_jupyter.engine.model import Channel
from mel_jupyter.engine.record import Record
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.tasks import Task

FORMAT = 1

Mode = Literal["act", "ask", "plan"]
EndStatus = Literal["paused", "stopped", "failed", "completed"]
PauseCause = Literal["gate", "steps", "budget", "stuck", "disk", "killed"]


class BaseEvent(Record):
    time: float = Field(default_factory=lambda: round(time.time(), 3))


class Turn(Record):
    """An earlier run of the conversation, as it stood after `events` structural events."""

    run: str
    events: int


class Started(BaseEvent):
    type: Literal["started"] = "started"
    format: int = FORMAT
    id: str
    prompt: str
    history: tuple[Turn, ...] = ()
    mode: Mode = "act"
    auto: bool = False
    """For the record only: a journal never grants rights."""
    model: str | None = None
    """Set where the cell named one."""
    agent: str | None = None
    max_steps: int | None = None
    budget: float | None = None
    kernel: str = ""
    cwd: str = ""
    notebook: str | None = None
    schedule: str | None = None


class Resumed(BaseEvent):
    type: Literal["resumed"] = "resumed"
    kernel: str = ""
    auto: bool = False


class Connected(BaseEvent):
    type: Literal["connected"] = "connected"
    model: str
    window: int
    takes_images: bool = False
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()


class Said(BaseEvent):
    """A message for the model, which hears it at its next step. A request begins a turn."""

    type: Literal["said"] = "said"
    kind: Literal["request", "steering", "note", "reminder"]
    text: str
    scene: Scene | None = None
    attached: str = ""


class StepStarted(BaseEvent):
    type: Literal["step_started"] = "step_started"
    tokens: int = 0
    """The request's estimated size."""


class Fragment(BaseEvent):
    type: Literal["fragment"] = "fragment"
    channel: Channel
    text: str


class Progress(BaseEvent):
    """Something slow outside a step, such as a download."""

    type: Literal["progress"] = "progress"
    text: str
    share: float | None = None


class Retrying(BaseEvent):
    """The step's attempt failed, and its fragments are void."""

    type: Literal["retrying"] = "retrying"
    reason: str
    wait: float = 0


class Replied(BaseEvent):
    type: Literal["replied"] = "replied"
    reply: Reply


class Proposed(BaseEvent):
    type: Literal["proposed"] = "proposed"
    call: str
    """The call's key: its step's number and its place in the reply, such as `3.0`."""
    proposal: Proposal


class Asked(BaseEvent):
    type: Literal["asked"] = "asked"
    gate: Gate


class Answered(BaseEvent):
    type: Literal["answered"] = "answered"
    gate: str
    answer: Answer


class CallStarted(BaseEvent):
    """On disk before the call has any effect."""

    type: Literal["call_started"] = "call_started"
    call: str


class Printed(BaseEvent):
    type: Literal["printed"] = "printed"
    call: str
    text: str


class CallFinished(BaseEvent):
    type: Literal["call_finished"] = "call_finished"
    call: str
    outcome: Outcome


class TasksWritten(BaseEvent):
    """Replaces the list and finishes the call that wrote it, in one line, so that a kill cannot part the two."""

    type: Literal["tasks_written"] = "tasks_written"
    call: str
    tasks: tuple[Task, ...]
    note: str = ""


class Compacted(BaseEvent):
    """How the context is shortened from here on. Rounds count from the start of the conversation's context."""

    type: Literal["compacted"] = "compacted"
    stubbed: int = 0
    """Results of the rounds before this one are stubs."""
    folded: int = 0
    """Rounds before this one are a line each, or less."""
    rounds: int = 0
    """How many rounds there were. The task list is restated after the last of them."""
    tasks: tuple[Task, ...] = ()
    result_bytes: int | None = None
    """A tighter cap on the results of that last round."""
    ceiling: int | None = None
    """A budget in tokens, learnt from the provider's refusal."""
    imageless: int = 0
    """Rounds before this one lose their images, because the provider refused one."""


class Summarised(BaseEvent):
    """Stands in for all of the conversation before it."""

    type: Literal["summarised"] = "summarised"
    text: str
    covers: tuple[str, ...] = ()
    """The earlier runs that it speaks of, those behind an older summary too."""
    usage: Usage = Usage()

    def holds_after(self, runs: Sequence[str], last_spoken: float) -> bool:
        """It is outdated when an earlier cell is run again, or an earlier card goes on or is undone."""
        return not runs or (self.covers[-len(runs) :] == tuple(runs) and last_spoken <= self.time)


class Noticed(BaseEvent):
    """A line for the person alone."""

    type: Literal["noticed"] = "noticed"
    text: str


class Trimmed(BaseEvent):
    """The journal holds no chatty events past this one."""

    type: Literal["trimmed"] = "trimmed"


class Reverted(BaseEvent):
    type: Literal["reverted"] = "reverted"
    direction: Literal["undo", "redo"]
    restored: tuple[str, ...] = ()
    left: dict[str, str] = {}
    """What was left as it is, and why."""


class Ended(BaseEvent):
    type: Literal["ended"] = "ended"
    status: EndStatus
    cause: PauseCause | None = None
    message: str = ""


class Nested(BaseEvent):
    """An event of the sub-agent that `call` spawned."""

    type: Literal["nested"] = "nested"
    call: str
    event: "Event"


Event = Annotated[
    Started
    | Resumed
    | Connected
    | Said
    | StepStarted
    | Fragment
    | Progress
    | Retrying
    | Replied
    | Proposed
    | Asked
    | Answered
    | CallStarted
    | Printed
    | CallFinished
    | TasksWritten
    | Compacted
    | Summarised
    | Noticed
    | Trimmed
    | Reverted
    | Ended
    | Nested,
    Field(discriminator="type"),
]


def innermost(event: Event) -> Event:
    return innermost(event.event) if isinstance(event, Nested) else event


def is_chatty(event: Event) -> bool:
    """Chatty events only show work under way. The state of a finished step never depends on them."""
    return isinstance(innermost(event), Fragment | Printed | Progress | Trimmed)
