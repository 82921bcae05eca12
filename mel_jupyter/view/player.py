"""Plays a recording back. It folds events and draws them, and so can execute nothing."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from mel_jupyter.engine import events as e
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.fold import apply, fold
from mel_jupyter.view.blocks import Block, group, leaf, slot
from mel_jupyter.view.card import LIVE_LIMIT
from mel_jupyter.view.layout import ROOT, Layout
from mel_jupyter.view.markup import Html, button, el
from mel_jupyter.view.previews import Look
from mel_jupyter.view.record import record_look, record_text, styled
from mel_jupyter.view.surface import Frame, Surface
from mel_jupyter.view.usage import step_detail

SPEEDS = ("0.5", "1", "2", "4", "16")
_PAUSE_AT_STOPS = 0.7
_LONGEST_GAP = 0.3
_STOPS_AFTER = (e.Replied, e.Asked, e.CallFinished, e.TasksWritten, e.Compacted, e.Reverted, e.Ended)
_MARK = "Recording: nothing is executed."


class Player:
    """`sent(n, step)` gives what the model was sent at a step, going by the first `n` events."""

    def __init__(
        self,
        events: Sequence[e.Event],
        blobs: Blobs,
        loop: asyncio.AbstractEventLoop,
        sent: Callable[[int, int], str],
        step: bool,
    ) -> None:
        self._events = events
        self._look = Look(blobs, limit=LIVE_LIMIT)
        self._loop = loop
        self._sent = sent
        self._asks_class = step
        self._guesses = {at for at, event in enumerate(events, 1) if step and isinstance(event, e.StepStarted)}
        self._stops = self._find_stops()
        self._speed = "1"
        self._timer: asyncio.TimerHandle | None = None
        self._has_begun = False
        self._rewind()
        self._seek(self._stops[0])
        self._surface = Surface(loop, self._draw, self._hear)

    def show(self) -> None:
        if not self._surface.is_attended:
            self._write_record()
        self._surface.show()

    def close(self) -> None:
        self._surface.close()

    def _find_stops(self) -> list[int]:
        """Where Back and Next land, as counts of events. A class sees each action whole, after its guess."""
        kinds = (e.Ended,) if self._asks_class else _STOPS_AFTER
        stops = {at for at, event in enumerate(self._events, 1) if isinstance(e.innermost(event), kinds)}
        return sorted(stops | (self._guesses or {1}) | {len(self._events)})

    def _write_record(self) -> None:
        whole = fold(self._events)
        parts = Layout(whole, record_look(whole, self._look)).parts()
        card = group("card", ROOT, [Block("mark", _mark()), self._request(), *parts])
        self._surface.write_record(styled(card), f"{_MARK}\n> {whole.started.prompt}\n{record_text(whole)}")

    def _rewind(self) -> None:
        self._position = 1
        self._state = fold(self._events[:1])
        self._layout = Layout(self._state, self._look, unfolds_steps=True)

    def _seek(self, position: int) -> None:
        if position < self._position:
            self._rewind()
        for event in self._events[self._position : position]:
            apply(self._state, event)
        self._position = position

    def _play(self) -> None:
        self._pause()
        if self._position == len(self._events):
            return
        last, coming = self._events[self._position - 1 : self._position + 1]
        is_stop = isinstance(e.innermost(last), _STOPS_AFTER)
        gap = _PAUSE_AT_STOPS if is_stop else min(_LONGEST_GAP, max(0, coming.time - last.time))
        self._timer = self._loop.call_later(gap / float(self._speed), self._advance)

    def _advance(self) -> None:
        self._timer = None
        self._seek(self._position + 1)
        if self._position not in self._guesses and self._surface.is_watched:
            self._play()
        self._surface.refresh()

    def _pause(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _hear(self, message: dict[str, Any]) -> None:
        stops, steps = self._stops, self._state.steps
        match message:
            case {"do": "hello"} if not self._has_begun:
                self._has_begun = True
                # Only a host that draws its outputs in one document can put a player over a static record.
                if message.get("shared"):
                    self._write_record()
                if not self._asks_class:
                    self._play()
            case {"do": "play"}:
                if self._position == len(self._events):
                    self._seek(stops[0])
                self._play()
            case {"do": "pause"}:
                self._pause()
            case {"do": "forward"}:
                self._pause()
                self._seek(stops[min(bisect_right(stops, self._position), len(stops) - 1)])
            case {"do": "back"}:
                self._pause()
                self._seek(stops[max(bisect_left(stops, self._position) - 1, 0)])
            case {"do": "speed", "value": str(speed)} if speed in SPEEDS:
                self._speed = speed
            case {"do": "step", "value": int(number)} if 0 < number <= len(steps):
                self._surface.send(
                    step=number, html=step_detail(self._sent(self._position, number), steps[number - 1].reply)
                )
        self._surface.refresh()

    def _request(self) -> Block:
        return Block("request", el("p.said", el("b", "Request "), self._state.started.prompt, dir="auto"))

    def _draw(self) -> Frame:
        question = el(
            "p.ending", el("b", "What will the agent do next? "), "Make a guess, then press Next.", role="status"
        )
        guess = leaf("guess", question if self._position in self._guesses and not self._timer else None)
        return group("card", ROOT, [self._controls(), self._request(), *self._layout.parts(), guess]), {}

    def _controls(self) -> Block:
        speeds = [el("option", f"{speed}×", value=speed, selected=speed == self._speed) for speed in SPEEDS]
        place = f"{bisect_right(self._stops, self._position)} of {len(self._stops)}"
        controls = {
            "back": button("Back", "back"),
            "play": button("Pause", "pause") if self._timer else button("Play", "play"),
            "forward": button("Next", "forward"),
            "speed": el("select", speeds, aria_label="Speed", data_change="speed"),
            "place": el("span.chip", place),
            "mark": _mark(),
        }
        return group(
            "controls",
            slot("div.row.player", role="group", aria_label="Player"),
            map(leaf, controls, controls.values()),
        )


def _mark() -> Html:
    return el("p", el("b.badge", _MARK))
