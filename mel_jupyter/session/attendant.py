"""Finds a person to answer a gate: by a click on the card, else at a text prompt, else nobody."""

import asyncio
from functools import partial

from mel_jupyter.engine.actions import Answer, Gate
from mel_jupyter.engine.state import RunState
from mel_jupyter.kernel.main_thread import Lane
from mel_jupyter.session.host import Cell
from mel_jupyter.view import prompt
from mel_jupyter.view.card import Card

# A page says hello within a second; this leaves room for a slow link or a busy machine.
HELLO_SECONDS = 5


class Attendant:
    def __init__(self, state: RunState, lane: Lane, cell: Cell, card: Card | None) -> None:
        self.blocking = False
        """Whether the run's cell is waiting for it, which a text prompt needs."""
        self.clicks_arrive = True
        self._state = state
        self._lane = lane
        self._cell = cell
        self._card = card
        self._patience = HELLO_SECONDS if cell.allows_stdin else 0
        self._clicks: dict[str, asyncio.Future[Answer | None]] = {}

    def click(self, gate: str, answer: Answer) -> None:
        if (waiting := self._clicks.get(gate)) and not waiting.done():
            waiting.set_result(answer)

    async def __call__(self, gate: Gate) -> Answer | None:
        click = self._clicks[gate.id] = asyncio.get_running_loop().create_future()
        ways: list[asyncio.Future[Answer | None]] = [click]
        try:
            if not await self._has_page() and not click.done():
                if not self.blocking or not await asyncio.to_thread(self._cell.can_prompt):
                    return None
                # A page that turns up late can still answer.
                ways.append(asyncio.ensure_future(self._prompt(gate)))
            done, _ = await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            del self._clicks[gate.id]
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)

    async def _has_page(self) -> bool:
        if self._card is None or not self.clicks_arrive:
            return False
        found = await self._card.has_page(self._patience)
        self._patience = 0
        return found

    async def _prompt(self, gate: Gate) -> Answer | None:
        shown, call = next(pair for pair in self._state.open_gates() if pair[0].id == gate.id)
        try:
            return await self._lane.call(partial(prompt.ask, shown, call))
        except (EOFError, NotImplementedError):
            return None
