import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Answer, Gate
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.budget import Budget
from mel_jupyter.engine.log import Log, Pause
from mel_jupyter.engine.policy import Policy


@dataclass(frozen=True)
class Rig:
    """What a run shares with its sub-agents, so that they can have no more than it has."""

    run_id: str
    policy: Policy
    budget: Budget
    blobs: Blobs
    human: Callable[[Gate], Awaitable[Answer | None]]
    """Waits for a person's answer, or gives None when nobody is there."""
    max_steps: int
    retry_seconds: float

    async def ask(self, log: Log, waiting_for: str, **fields: Any) -> Answer:
        gate = Gate(id=uuid.uuid4().hex[:12], **fields)
        log.emit(e.Asked(gate=gate))
        answer = await self.human(gate)
        if answer is None:
            raise Pause("gate", f"Paused: {waiting_for}, and nobody is here to answer.")
        log.emit(e.Answered(gate=gate.id, answer=answer))
        return answer
