"""One output of a cell that can be drawn on live, and the widget that carries its changes and clicks."""

import asyncio
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display

from mel_jupyter.kernel.cell_output import CellOutput
from mel_jupyter.view.assets import script, stylesheet
from mel_jupyter.view.blocks import Block, patch

FRAME_SECONDS = 0.055
"""A little less than between two reads of a reply, so that what has been read never waits for a frame."""
_EARLY_FRAMES = 2
"""How many may follow a frame at once after a quiet spell, so that a click and its result do not wait."""
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
_UNDRAWN = "The agent's card. If its kernel has gone, %mel show draws the run again and %mel resume continues it."
_open_comms: set[str] = set()

Frame = tuple[Block, dict[str, Any]]
"""The card, and the facts about its run that the page acts on."""


def owns_comm(comm_id: str) -> bool:
    return comm_id in _open_comms


class CardWidget(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    card = traitlets.Unicode().tag(sync=True)

    def __init__(self, card: str) -> None:
        super().__init__(model_id=card, card=card, _esm=script(), _css=stylesheet(live=True))


class Surface:
    """Build and `show` it on the main thread. `close` is safe anywhere; the rest belongs to `loop`."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, draw: Callable[[], Frame], hear: Callable[[dict[str, Any]], None]
    ) -> None:
        self._loop = loop
        self._draw = draw
        self._hear = hear
        self._id = uuid.uuid4().hex
        self._cell = CellOutput(get_ipython())
        self.widget = CardWidget(self._id)
        _open_comms.add(self._id)
        self.widget.on_msg(lambda widget, message, buffers: loop.call_soon_threadsafe(self._receive, message))
        self.greeted = asyncio.Event()
        self._first_page: object = None
        self._shown: Frame | None = None
        self._number = 0
        self._records = 0
        self._next_frame = float("-inf")
        self._due: asyncio.Handle | None = None
        self._showing = threading.Lock()
        self._is_displayed = False
        self._early_record: dict[str, str] | None = None

    @property
    def is_attended(self) -> bool:
        return self._cell.is_attended

    @property
    def is_watched(self) -> bool:
        return self.greeted.is_set() and owns_comm(self._id)

    def show(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self._id}
        with self._showing:
            display(self._early_record or {_WIDGET_TYPE: view, "text/plain": _UNDRAWN}, raw=True, display_id=self._id)
            self._is_displayed, self._early_record = True, None

    def refresh(self) -> None:
        """Draw as soon as the rate of frames allows."""
        if self._due is None and self.is_watched:
            self._due = self._loop.call_at(self._next_frame, self.flush)

    def flush(self) -> None:
        if self._due:
            self._due.cancel()
            self._due = None
        if not self.is_watched:
            return
        old, (block, facts) = self._shown, self._draw()
        facts = {**facts, "records": self._records, "firstPage": self._first_page}
        if old != (block, facts):
            self._number += 1
            self.send(number=self._number, whole=old is None, patch=patch(old[0] if old else None, block), facts=facts)
            self._shown = block, facts
            self._next_frame = max(self._next_frame, self._loop.time() - _EARLY_FRAMES * FRAME_SECONDS) + FRAME_SECONDS

    def send(self, **content: Any) -> None:
        self._cell.send("comm_msg", {"comm_id": self._id, "data": {"method": "custom", "content": content}})

    def write_record(self, html: str, text: str) -> None:
        """Make the output static. While the kernel lives, the page puts the live card in its place."""
        self._records += 1
        self.flush()
        bundle = {"text/html": f'<div id="mel-{self._id}">{html}</div>', "text/plain": text}
        with self._showing:
            if not self._is_displayed:
                self._early_record = bundle
                return
        self._cell.update(self._id, bundle)

    def forget(self) -> None:
        """Let go of the last frame, which makes the next one whole."""
        self._shown = None

    def close(self) -> None:
        with suppress(KeyError):
            _open_comms.remove(self._id)
            self.widget.layout.close()
            self.widget.close()

    def _receive(self, message: dict[str, Any]) -> None:
        if not owns_comm(self._id):
            return
        if message.get("do") == "hello":
            self._first_page = self._first_page or message.get("page")
            self.greeted.set()
            self.forget()
            self.flush()
        self._hear(message)
