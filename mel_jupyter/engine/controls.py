from typing import Protocol

from mel_jupyter.engine.actions import Answer


class Controls(Protocol):
    """What a person can ask of a run. Each is safe on any thread, returns at once, and ignores a stale request."""

    def answer(self, gate: str, answer: Answer) -> None: ...

    def say(self, text: str) -> None:
        """Steer the run, or once it has ended, continue its conversation."""

    def stop(self) -> None: ...

    def resume(self) -> None:
        """Continue a run that did not complete."""

    def undo(self) -> None: ...

    def redo(self) -> None: ...

    def accept(self, call: str) -> None:
        """Carry out a call that an `--ask` run suggested."""

    def ask_again(self) -> None:
        """Put a replayed run's request to the model itself."""

    def sent(self, step: int) -> str:
        """What the model was sent at a step, as text. Unlike the rest, call it on the event loop."""
