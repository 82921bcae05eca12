"""One run in this kernel: its log, its cards, and whatever work it has under way."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

from mel_jupyter.engine import events as e
from mel_jupyter.engine.controls import Controls
from mel_jupyter.engine.log import Pause, RunLog, conclude
from mel_jupyter.engine.policy import Policy
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.options import Options
from mel_jupyter.session import turns
from mel_jupyter.session.assembly import Assembly
from mel_jupyter.session.attendant import Attendant
from mel_jupyter.session.host import Cell
from mel_jupyter.session.kit import Kit, learn_keys
from mel_jupyter.store.journal import JournalFile
from mel_jupyter.store.rules import Rules
from mel_jupyter.store.runs import RunStore
from mel_jupyter.view.card import Card
from mel_jupyter.view.terminal import TextView

Work = Callable[[Assembly], Coroutine[Any, Any, object]]


class Peers(Protocol):
    """What a driver needs of the session that holds it."""

    def history(self, state: RunState) -> Sequence[RunState]: ...

    def buttons(self, driver: "Driver") -> Controls: ...


class Driver:
    """Its state changes on the agent's loop only."""

    def __init__(
        self, kit: Kit, peers: Peers, store: RunStore, journal: JournalFile, state: RunState, redact: Redactor
    ) -> None:
        self.kit = kit
        self.store = store
        self.journal = journal
        self.state = state
        self.log = RunLog(state, journal, redact, self._redraw)
        self.workspace = kit.workspace()
        self.policy = Policy(Rules(self.workspace.root))
        self.fresh = False
        self.origin: tuple[Options, Cell] | None = None
        """How the run was started, if this kernel started it."""
        self.views: dict[Card | TextView, Cell] = {}
        self.done: Future[object] = Future()
        """The end of the latest piece of work."""
        self.done.set_result(None)
        self.lane = kit.main.lane()
        self.attendant = Attendant(state, self.lane, Cell(in_kernel=True), None)
        self._peers = peers
        self._context = contextvars.copy_context()
        self._task: asyncio.Task[None] | None = None
        self._launching = threading.Lock()

    @property
    def busy(self) -> bool:
        return not self.done.done()

    def show(self, cell: Cell) -> None:
        """Draw the run in the current cell. Unless it is busy elsewhere, its output and its questions go there too."""
        card = Card(self.state, self._peers.buttons(self), self.store.blobs, self.kit.loop) if cell.in_kernel else None
        view = card or TextView(self.state)
        view.show()
        self.views = {**(self.views if card else {}), view: cell}
        if not self.busy:
            self.lane, self._context = self.kit.main.lane(), contextvars.copy_context()
            self.attendant = Attendant(self.state, self.lane, cell, card)

    def card(self) -> Card:
        """Its latest card, or else a new one that no cell shows."""
        card = next((view for view in reversed(self.views) if isinstance(view, Card)), None)
        if card is None:
            card = Card(self.state, self._peers.buttons(self), self.store.blobs, self.kit.loop)
            self.views = {**self.views, card: Cell(in_kernel=True)}
        return card

    def close_views(self, which: Callable[[Cell], bool] = lambda cell: True) -> None:
        closing = [view for view, cell in self.views.items() if which(cell)]
        self.views = {view: cell for view, cell in self.views.items() if view not in closing}
        for view in closing:
            view.close()

    def settle(self) -> None:
        """On the agent's loop."""
        for view in self.views:
            view.settle()

    def assemble(self) -> Assembly:
        settings = self.kit.settings()
        learn_keys(self.log.redact, settings)
        return Assembly(
            kit=self.kit,
            log=self.log,
            lane=self.lane,
            store=self.store,
            workspace=self.workspace,
            settings=settings,
            policy=self.policy,
            human=self.attendant,
            fresh=self.fresh,
            first_hand=self.origin is not None,
        )

    def launch(self, work: Work, *, as_turn: bool = True) -> Future[object]:
        """Start `work` from any thread. As a turn, it makes the run active, and its end is the run's end."""
        with self._launching:  # A click and a cell may come at once.
            if self.busy:
                raise MelError(f"Run {self.state.id} is still going. Stop it, or wait for it, first.")
            done = self.done = Future[object]()

        def begin() -> None:
            self._task = self.kit.loop.create_task(self._drive(work, as_turn, done))

        self.kit.loop.call_soon_threadsafe(begin, context=self._context)
        return done

    def resumption(self) -> Work:
        new_kernel = self.state.kernel != self.kit.id
        return lambda parts: turns.resumption(parts, self._peers.history(self.state), new_kernel=new_kernel)

    async def _drive(self, work: Work, as_turn: bool, done: Future[object]) -> None:
        result, failure = None, None
        try:
            self.journal.claim()
            if as_turn:
                await self._turn(work)
            else:
                result = await work(self.assemble())
        except (Exception, asyncio.CancelledError) as error:
            failure = _as_error(error, self.log.redact)
        try:
            self._close_journal()
            self.settle()
        finally:
            done.set_exception(failure) if failure else done.set_result(result)

    async def _turn(self, work: Work) -> None:
        async def assembled() -> None:
            await work(self.assemble())

        if not self.state.active:
            self.log.emit(e.Resumed(kernel=self.kit.id, auto=self.policy.auto))
        # `conclude` has put these on the card.
        with suppress(Pause, MelError, asyncio.CancelledError):
            await conclude(self.log, assembled())

    def _close_journal(self) -> None:
        try:
            self.log.checkpoint()
        except Pause as pause:
            if not (self.state.ended and self.state.ended.cause == "disk"):
                self.log.emit(e.Noticed(text=str(pause)))
        self.journal.release()

    def _redraw(self) -> None:
        for view in self.views:
            view.update()

    def soon(self, action: Callable[[], object]) -> None:
        """Have the agent's loop call `action`, with its output going to the run's cell."""
        self.kit.loop.call_soon_threadsafe(action, context=self._context)

    def stop(self) -> None:
        def cancel() -> None:
            if self._task and not self._task.cancelling():
                self._task.cancel()

        # The second hop lets a task that was only just launched begin, so that it records its own end.
        self.soon(lambda: self.soon(cancel))


def _as_error(error: BaseException, redact: Redactor) -> Exception:
    if isinstance(error, asyncio.CancelledError):
        return MelError("Stopped.")
    assert isinstance(error, Exception)
    return MelError(redact(str(error))) if isinstance(error, Pause | MelError) else error
