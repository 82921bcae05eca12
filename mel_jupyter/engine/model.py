"""What the loop needs of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from mel_jupyter.engine.messages import Reply, Request
from mel_jupyter.errors import MelError

Channel = Literal["text", "thinking"]
OnFragment = Callable[[Channel, str], None]
OnProgress = Callable[[str, float | None], None]
"""Takes what is happening, and the share of it that is done where that is known. Safe on any thread."""


class ModelError(MelError):
    """The loop retries a `passing` error, compacts on `too_long`, and drops images on `image`."""

    def __init__(
        self,
        message: str,
        kind: Literal["passing", "too_long", "image", "fatal"] = "fatal",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


@dataclass(frozen=True)
class Profile:
    label: str
    """The name on the card."""
    window: int
    takes_images: bool = False
    instructions: str | None = None
    """Replaces the standard system prompt, for a model that needs a shorter one."""
    tools: frozenset[str] | None = None
    """Narrows the built-in tools, likewise."""


class Model(Protocol):
    @property
    def profile(self) -> Profile: ...

    async def reply(self, request: Request, on_fragment: OnFragment) -> Reply:
        """Make one attempt, with no retries. Raises `ModelError`; cancelling closes the stream."""

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """US dollars for an uncached request of this size, where the price is known."""
