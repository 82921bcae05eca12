"""Keeps a request inside the model's window, with no model call.

A compaction spoils the provider's cache, so it waits for the budget to be full and then frees most of it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mel_jupyter.engine.context import count_rounds, messages_for
from mel_jupyter.engine.events import Compacted, Connected
from mel_jupyter.engine.growing import Growing
from mel_jupyter.engine.messages import Message, Reply, ToolResult
from mel_jupyter.engine.output import RESULT_BYTES, size
from mel_jupyter.engine.state import ContextEntry
from mel_jupyter.engine.tasks import Task

# Prose runs at about four bytes a token. Code and tables are denser, and an overflow costs more than spare room.
BYTES_PER_TOKEN = 3
_MESSAGE_BYTES = 40
_IMAGE_BYTES = 1600 * BYTES_PER_TOKEN
_LONGEST_REPLY_TOKENS = 32_000
_SHARE_KEPT = 0.35
_SMALLEST_RESULT = 250


def message_bytes(message: Message) -> int:
    total = _MESSAGE_BYTES + size(message.text)
    if isinstance(message, Reply):
        total += size(message.thinking) + sum(2 * _MESSAGE_BYTES + size(call.arguments) for call in message.calls)
    elif isinstance(message, ToolResult):
        total += _IMAGE_BYTES * len(message.images)
    return total


@dataclass(frozen=True)
class Window:
    """Sizes, in estimated tokens, for one model with its system prompt and tools."""

    connected: Connected
    _sizes: Growing[Message, int] = field(default_factory=lambda: Growing(message_bytes), compare=False)

    @cached_property
    def fixed(self) -> int:
        tools = json.dumps([tool.model_dump() for tool in self.connected.tools], separators=(",", ":"))
        return (size(self.connected.system) + len(tools)) // BYTES_PER_TOKEN

    @property
    def usable(self) -> int:
        """The window, less room for the reply."""
        return self.connected.window - min(self.connected.window // 4, _LONGEST_REPLY_TOKENS)

    def budget(self, marks: Compacted) -> int:
        return min(self.usable, marks.ceiling or self.usable)

    def result_bytes(self, marks: Compacted) -> int:
        room = (self.budget(marks) - self.fixed) * BYTES_PER_TOKEN
        return max(_SMALLEST_RESULT * 2, min(RESULT_BYTES, room // 4))

    def messages(self, entries: Sequence[ContextEntry], marks: Compacted) -> tuple[Message, ...]:
        return messages_for(entries, marks, images=self.connected.takes_images)

    def tokens(self, messages: Sequence[Message]) -> int:
        return self.fixed + sum(self._sizes(messages)) // BYTES_PER_TOKEN

    def compact(
        self,
        entries: Sequence[ContextEntry],
        marks: Compacted,
        tasks: tuple[Task, ...],
        budget: int,
        share: float = _SHARE_KEPT,
    ) -> Compacted:
        """The mildest marks that use only `share` of the budget; else that fit it; else the smallest there are."""
        rounds = count_rounds(entries)
        roomy = self.fixed + (budget - self.fixed) * share
        tried = []
        for cuts, target in _cuts(marks, rounds, roomy, budget):
            candidate = Compacted(rounds=rounds, tasks=tasks, ceiling=marks.ceiling, imageless=marks.imageless, **cuts)
            tokens = self.tokens(self.messages(entries, candidate))
            if tokens <= target:
                return candidate
            tried.append((tokens, candidate))
        return min(tried, key=lambda pair: pair[0])[1]


def _cuts(marks: Compacted, rounds: int, roomy: float, budget: int) -> Iterator[tuple[dict[str, Any], float]]:
    """Ways to shorten the context, mildest first, each with the size at which it will do."""
    last = max(0, rounds - 1)
    for whole in (4, 2, 1):
        yield {"stubbed": max(marks.stubbed, rounds - whole), "folded": marks.folded}, roomy
    kept = last - marks.folded
    while (kept := kept // 2) > 0:
        yield {"stubbed": last, "folded": last - kept}, roomy
    if marks.folded <= last:
        yield {"stubbed": last, "folded": last}, budget
    # Folding the last round too is for a reply that is itself too large; its results are then quoted.
    for folded in sorted({max(last, marks.folded), rounds}):
        limit = RESULT_BYTES
        while (limit := limit // 2) >= _SMALLEST_RESULT:
            yield {"stubbed": last, "folded": folded, "result_bytes": limit}, budget
