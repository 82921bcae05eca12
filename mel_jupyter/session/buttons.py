"""What each control on a card does to its run."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Answer
from mel_jupyter.engine.fold import apply_unwritten
from mel_jupyter.engine.state import RunState
from mel_jupyter.engine.stepper import request_at
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.undo import Direction
from mel_jupyter.session import turns
from mel_jupyter.session.driver import Driver, Work
from mel_jupyter.session.revert import can_revert, revert
from mel_jupyter.store.runs import load


class Buttons:
    """Implements `engine.controls.Controls`."""

    def __init__(
        self, driver: Driver, history: Callable[[RunState], Sequence[RunState]], start_over: Callable[[Driver], Work]
    ) -> None:
        self._driver = driver
        self._state = driver.state
        self._history = history
        self._start_over = start_over

    def _launch(self, work: Work, *, as_turn: bool = True) -> None:
        """No cell is there to raise an error in, so it goes on the card."""

        def report(done: Future[object]) -> None:
            if error := done.exception():
                # The journal may belong to another kernel by now.
                apply_unwritten(self._state, e.Noticed(text=str(error)))
                self._driver.settle()

        with suppress(MelError):  # A press while the run is busy is stale.
            self._driver.launch(work, as_turn=as_turn).add_done_callback(report)

    def answer(self, gate: str, answer: Answer) -> None:
        self._driver.soon(lambda: self._driver.attendant.click(gate, answer))

    def say(self, text: str) -> None:
        def deliver() -> None:
            if self._driver.busy and self._state.active:
                self._driver.log.emit(e.Said(kind="steering", text=text))
            elif self._driver.busy:
                self._driver.done.add_done_callback(lambda _: self.say(text))
            else:
                self._launch(lambda parts: turns.request(parts, self._history(self._state), text))

        if text.strip():
            self._driver.soon(deliver)

    def stop(self) -> None:
        self._driver.stop()

    def resume(self) -> None:
        def go_on() -> None:
            if self._state.status != "completed":
                self._launch(self._driver.resumption())

        self._driver.soon(go_on)

    def undo(self) -> None:
        self._driver.soon(partial(self._revert, "undo"))

    def redo(self) -> None:
        self._driver.soon(partial(self._revert, "redo"))

    def _revert(self, direction: Direction) -> None:
        if can_revert(self._state, direction):
            self._launch(partial(revert, direction=direction), as_turn=False)

    def accept(self, call: str) -> None:
        def press() -> None:
            suggested = self._state.calls.get(call)
            if self._driver.busy:
                self._driver.done.add_done_callback(lambda _: self.accept(call))
            elif suggested and suggested.outcome and suggested.outcome.status == "suggested":
                answered = self._state.status == "completed"
                self._launch(lambda parts: turns.suggestion(parts, self._history(self._state), call, answered=answered))

        self._driver.soon(press)

    def ask_again(self) -> None:
        self._driver.soon(lambda: self._launch(self._start_over(self._driver), as_turn=False))

    def sent(self, step: int) -> str:
        try:
            then = load(self._driver.store.journal(self._state.id), self._state.steps[step - 1].started_at)
        except MelError as error:
            return str(error)
        return context.as_text(request_at([*self._history(then), then]))
