"""A run's card in a notebook: live while the run goes on, and a static record once it has ended."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mel_jupyter.engine.actions import Answer
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.controls import Controls
from mel_jupyter.engine.state import Completion, RunState
from mel_jupyter.view import wording
from mel_jupyter.view.layout import Layout
from mel_jupyter.view.previews import Look
from mel_jupyter.view.record import record_html, record_text
from mel_jupyter.view.surface import Frame, Surface, owns_comm
from mel_jupyter.view.text import one_line
from mel_jupyter.view.usage import step_detail

__all__ = ["LIVE_LIMIT", "Card", "owns_comm"]

LIVE_LIMIT = 20_000
_CHARACTERS_AT_ONCE = 2_000_000
"""Shared among a long run's results when the page is sent them all: as it ends, and when it is shown or resumed."""


class Card:
    """Build and `show` it on the main thread. `close` is safe on any thread; the rest belongs to `loop`."""

    def __init__(self, state: RunState, controls: Controls, blobs: Blobs, loop: asyncio.AbstractEventLoop) -> None:
        self._state = state
        self._controls = controls
        self._loop = loop
        self._layout: Layout | None = None
        self._look = Look(blobs, live=True)
        self._tick: asyncio.TimerHandle | None = None
        self._surface = Surface(loop, self._draw, self._hear)
        self.widget = self._surface.widget

    def show(self) -> None:
        self._surface.show()

    def update(self) -> None:
        self._surface.refresh()

    def settle(self) -> None:
        self._surface.write_record(record_html(self._state, self._look), record_text(self._state))
        self._rest()

    async def has_page(self, timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._surface.greeted.wait()
        return self._surface.greeted.is_set()

    def close(self) -> None:
        self._surface.close()

    def _rest(self) -> None:
        """A notebook may hold hundreds of ended cards, so they keep no HTML."""
        if not self._state.active:
            self._layout, self._look = None, Look(self._look.blobs, live=True)
            self._surface.forget()

    def _draw(self) -> Frame:
        state = self._state
        limit = min(LIVE_LIMIT, max(2000, _CHARACTERS_AT_ONCE // (len(state.calls) or 1)))
        if self._layout is None or (limit != self._look.limit and not state.active):
            self._look = replace(self._look, limit=limit)
            self._layout = Layout(state, self._look)
        if self._tick:
            self._tick.cancel()
        # Moves the clocks on. A page that hears nothing from a running card knows that a frame was lost.
        self._tick = self._loop.call_later(1, self.update) if state.status == "running" else None
        completed = [item for item in state.items[-20:] if isinstance(item, Completion)]
        facts = {
            "status": state.status,
            "second": int(time.time()) if self._tick else 0,
            "gate": next((gate.id for gate, _ in state.open_gates()), ""),
            "label": wording.status(state)[1],
            "title": one_line(state.started.prompt, 60),
            "notebook": state.started.notebook,
            "news": [[item.key, f"Task {item.done} of {item.total} done: {item.title}."] for item in completed],
        }
        return self._layout.block(time.time()), facts

    def _hear(self, message: dict[str, Any]) -> None:
        controls, steps = self._controls, self._state.steps
        match message:
            case {"do": "hello"}:
                self._rest()
            case {"do": "answer", "gate": str(gate), "answer": dict(answer)}:
                # Another page may have answered first.
                if any(gate == waiting.id for waiting, _ in self._state.open_gates()):
                    controls.answer(gate, Answer.model_validate(answer))
            case {"do": "say", "value": str(text)} if text.strip():
                controls.say(text)
            case {"do": "accept", "value": str(call)}:
                controls.accept(call)
            case {"do": "stop" | "resume" | "undo" | "redo" | "ask_again" as action}:
                getattr(controls, action)()
            case {"do": "step", "value": int(number)} if 0 < number <= len(steps):
                self._surface.send(step=number, html=step_detail(controls.sent(number), steps[number - 1].reply))
