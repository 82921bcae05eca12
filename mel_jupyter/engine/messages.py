"""What passes between the engine and a model, in no provider's dialect."""

from dataclasses import dataclass
from typing import Any, Literal

from mel_jupyter.engine.actions import Effect, Image, OutcomeStatus
from mel_jupyter.engine.record import Record


class Usage(Record):
    input_tokens: int = 0
    """Cached tokens included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars, where the price is known."""
    requests: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=sum(costs) if costs else None,
            requests=self.requests + other.requests,
        )


class ToolCall(Record):
    id: str
    name: str
    arguments: str
    """JSON text exactly as the model sent it, which may be cut off or malformed."""
    edited: str | None = None
    """In a replayed call, the code or command that the user ran in its place last time."""


class Reply(Record):
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage = Usage()
    """For a replayed reply, what it cost when it was recorded."""
    source: Literal["model", "replayed", "scripted"] = "model"
    native: dict[str, Any] | None = None
    """The provider library's whole message, with its opaque signatures."""


@dataclass(frozen=True)
class UserMessage:
    text: str
    kind: Literal["request", "steering", "scene", "note"] = "request"
    """The user typed a request or steering. The engine wrote a scene (the notebook's state) or a note."""


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    status: OutcomeStatus = "ok"
    effect: Effect = "read"
    images: tuple[Image, ...] = ()
    edited: str | None = None
    """The code or command, where the user changed it at its approval. A model reads that in `text`."""


Message = UserMessage | Reply | ToolResult


class ToolSpec(Record):
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """Messages start with a `UserMessage`, and each reply's calls are followed at once by their results.

    A `Reply` is the same object from one request to the next, so a model may cache its conversion.
    """

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    prompt: str = ""
    """The request that began this turn. With `step`, it places a recording whatever was compacted."""
    step: int = 0
    """How many replies this turn has had."""
