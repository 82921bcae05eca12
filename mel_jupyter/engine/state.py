"""The state of a run. The card, the record, the model's context, resume and undo all read it; only `fold` writes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from mel_jupyter.engine import events
from mel_jupyter.engine.actions import READS, Answer, Gate, Outcome, Proposal
from mel_jupyter.engine.messages import Reply, ToolCall, Usage
from mel_jupyter.engine.tasks import Task

Status = Literal["running", "waiting"] | events.EndStatus


@dataclass(eq=False, kw_only=True)
class Item:
    """One entry of the transcript."""

    key: str
    """Unique in its run, and the same however often the journal is folded."""
    version: int = 0
    """Rises whenever the item changes, so that a view can skip the rest."""


@dataclass(eq=False, kw_only=True)
class Message(Item):
    said: events.Said
    heard: bool = False


@dataclass(eq=False, kw_only=True)
class Call(Item):
    request: ToolCall
    proposal: Proposal | None = None
    """None for the engine's own tools, and for a call that could not be prepared."""
    gate: Gate | None = None
    """The last thing that it asked. It is still waiting if `RunState.gates` holds it."""
    answer: Answer | None = None
    started: bool = False
    live_output: str = ""
    outcome: Outcome | None = None
    finished_at: int = 0
    child: "RunState | None" = None
    task: str | None = None
    """The title of the task that was in progress."""
    built_over: bool = False
    """It was undone, and the run then went on to change something else."""

    @property
    def acted(self) -> bool:
        """Whether it may have changed something."""
        return self.started and self.proposal is not None and self.proposal.effect not in READS


@dataclass(eq=False, kw_only=True)
class Step(Item):
    """One round-trip. Its calls follow it in the transcript."""

    number: int
    tokens: int
    started_at: int
    """How many structural events came before its request."""
    compacted: bool = False
    text: str = ""
    thinking: str = ""
    reply: Reply | None = None
    calls: list[Call] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class TaskCard(Item):
    tasks: tuple[Task, ...]
    unfinished: bool = False
    """Its turn is over, with tasks still open."""


@dataclass(eq=False, kw_only=True)
class Completion(Item):
    title: str
    done: int
    total: int

    @property
    def line(self) -> str:
        return f"✓ Completed {self.title} ({self.done}/{self.total})"


@dataclass(eq=False, kw_only=True)
class Notice(Item):
    event: events.Noticed | events.Compacted | events.Summarised | events.Resumed | events.Reverted | events.Trimmed


ContextEntry = events.Said | Step | events.Summarised


@dataclass(eq=False)
class RunState:
    started: events.Started
    status: Status = "running"
    ended: events.Ended | None = None
    connected: events.Connected | None = None
    activity: events.Progress | events.Retrying | None = None
    """What the run is held up by, until its next event."""
    items: list[Item] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)
    task_card: TaskCard | None = None
    """The current turn's."""
    inbox: list[Message] = field(default_factory=list)
    entries: list[ContextEntry] = field(default_factory=list)
    """What the model has heard and said, in order."""
    compaction: events.Compacted = field(default_factory=lambda: events.Compacted(time=0))
    files_seen: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    """Paid for, by this run and its sub-agents."""
    saved: Usage = field(default_factory=Usage)
    """Not paid for, because the replies were replayed."""
    seconds: float = 0
    """Time spent running, up to `updated`."""
    last_spoken: float = 0
    """When its part of the conversation last grew."""
    updated: float = 0
    structural_events: int = 1
    kernel: str = ""
    auto: bool = False
    prompt: str = ""
    """The request that began the current turn."""
    turn_start: int = 0
    """The index in `steps` of the current turn's first step."""
    plan_approved: bool = False
    reminded: bool = False
    undone: bool = False

    @property
    def id(self) -> str:
        return self.started.id

    @property
    def active(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self.task_card.tasks if self.task_card else ()

    @property
    def summary(self) -> events.Summarised | None:
        """Its latest."""
        return next((entry for entry in reversed(self.entries) if isinstance(entry, events.Summarised)), None)

    @property
    def answer(self) -> str:
        """The last thing that the model said in this turn, once the turn is complete."""
        if self.status != "completed":
            return ""
        *earlier, last = [step.reply for step in self.steps[self.turn_start :] if step.reply] or [Reply()]
        cut_off = takewhile(lambda reply: reply.finish == "length" and not reply.calls, reversed(earlier))
        return "".join(reply.text for reply in reversed([last, *cut_off]))

    def all_calls(self) -> Iterator[Call]:
        """Its own calls and its sub-agents'."""
        for call in self.calls.values():
            yield call
            if call.child:
                yield from call.child.all_calls()

    def acts(self) -> list[Call]:
        """The calls that may have changed something, its sub-agents' too, in the order in which they ended."""
        calls = [call for call in self.all_calls() if call.acted and not call.child and not call.built_over]
        return sorted(calls, key=lambda call: (call.outcome is None, call.finished_at))

    def open_gates(self) -> Iterator[tuple[Gate, Call | None]]:
        """What it and its sub-agents wait for."""
        for gate in self.gates.values():
            yield gate, self.calls.get(gate.call or "")
        for call in self.steps[-1].calls if self.steps else ():
            if call.child:
                yield from call.child.open_gates()
