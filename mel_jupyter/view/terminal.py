"""Prints a run as it goes, where there is no page to draw a card on."""

import sys
from collections.abc import Callable
from contextlib import suppress
from textwrap import indent
from typing import TextIO

from mel_jupyter.engine import events
from mel_jupyter.engine.state import Call, Item, RunState, Step, TaskCard
from mel_jupyter.view import lines, wording
from mel_jupyter.view.text import as_printed, plain, without_middle

_LIMIT = 4000


class TextView:
    """Writes from the loop's thread, so the capture of a snippet's output, which is by thread, passes it by."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._pen = _Pen(sys.stdout)
        self._printer = _Printer(state, self._pen, "")
        self._ended: events.Ended | None = None

    def show(self) -> None:
        """There is nothing to set up: the first update prints all that there is."""

    def update(self) -> None:
        self._printer.catch_up()

    def settle(self) -> None:
        self.update()
        state = self._state
        if state.ended is not self._ended:
            self._ended = state.ended
            tasks = ["Tasks", *lines.task_lines(state.task_card)] if state.task_card and state.tasks else []
            self._pen.lines("", *tasks, lines.status_line(state), *lines.closing_lines(state))

    def close(self) -> None:
        self._pen.stream = None


class _Pen:
    """Keeps writers, such as sub-agents side by side, off each other's lines."""

    def __init__(self, stream: TextIO) -> None:
        self.stream: TextIO | None = stream
        self._mid_line: object = None

    def write(self, writer: object, margin: str, text: str) -> None:
        if not (text := plain(text)) or self.stream is None:
            return
        shown = indent(text, margin, lambda line: True)
        if self._mid_line is not None:
            shown = shown.removeprefix(margin) if self._mid_line is writer else "\n" + shown
        self._mid_line = None if text.endswith("\n") else writer
        encoding = getattr(self.stream, "encoding", None) or "utf-8"
        # A closed pipe must not end the run.
        with suppress(OSError, ValueError):
            self.stream.write(shown.encode(encoding, "replace").decode(encoding))
            self.stream.flush()

    def lines(self, margin: str, *texts: str) -> None:
        self.write(self, margin, "".join(f"{text}\n" for text in texts if text))

    def end_line(self, writer: object) -> None:
        if self._mid_line is writer:
            self.write(writer, "", "\n")


class _Printer:
    def __init__(self, state: RunState, pen: _Pen, margin: str) -> None:
        self._state = state
        self._pen = pen
        self._margin = margin
        self._next = 0
        """Items before this one are printed for good."""
        self._finished: set[str] = set()
        self._streamed: dict[str, str] = {}
        self._children: dict[str, _Printer] = {}
        self._latest: dict[str, object] = {}

    def catch_up(self) -> None:
        items = self._state.items
        for item in items[self._next :]:
            if item.key not in self._finished and self._print(item):
                self._finished.add(item.key)
        while self._next < len(items) and items[self._next].key in self._finished:
            self._next += 1
        self._print_plan()
        self._print_activity()

    def _lines(self, *texts: str) -> None:
        self._pen.lines(self._margin, *texts)

    def _when_new(self, name: str, value: object, texts: Callable[[], list[str]]) -> None:
        if self._latest.get(name) != value:
            self._latest[name] = value
            self._lines(*texts())

    def _print_plan(self) -> None:
        # The lines for completed tasks tell of progress, so the list is printed only when its rows change.
        if (card := self._state.task_card) and card.tasks:
            rows = card.key, [(task.title, task.status == "cancelled") for task in card.tasks]
            self._when_new("plan", rows, lambda: ["Tasks", *lines.task_lines(card)])

    def _print_activity(self) -> None:
        held_by = self._state.activity
        if isinstance(held_by, events.Progress) and held_by.share is not None:
            self._when_new("activity", held_by.share // 0.1, lambda: [f"{held_by.text} ({held_by.share:.0%})"])
        elif held_by:
            self._when_new("activity", held_by, lambda: [wording.activity(held_by, None)])

    def _print(self, item: Item) -> bool:
        """Prints what is new in an item, and returns whether that is all of it."""
        if isinstance(item, Step):
            return self._print_step(item)
        if isinstance(item, Call):
            return self._print_call(item)
        if isinstance(item, TaskCard):
            self._print_plan()
        self._lines(*lines.fixed_lines(self._state, item))
        return True

    def _print_step(self, step: Step) -> bool:
        if not self._stream(step, step.text, self._margin):
            # An attempt failed, and this is the next one.
            self._pen.end_line(step)
            del self._streamed[step.key]
            self._stream(step, step.text, self._margin)
        if step.reply is None:
            return False
        self._pen.end_line(step)
        del self._streamed[step.key]
        self._lines(wording.change_of_source(self._state, step))
        return True

    def _stream(self, item: Item, text: str, margin: str) -> bool:
        """Prints the rest of `text`, if it carries on from what was printed."""
        shown = self._streamed.get(item.key, "")
        if not text.startswith(shown):
            return False
        self._pen.write(item, margin, text[len(shown) :].replace("\r\n", "\n").replace("\r", "\n"))
        self._streamed[item.key] = text
        return True

    def _print_call(self, call: Call) -> bool:
        outcome, margin = call.outcome, self._margin + "    "
        is_suggested = outcome is not None and outcome.status == "suggested"
        if call.proposal and not lines.is_quiet(call) and (call.started or is_suggested):
            if call.key not in self._streamed:
                # The prompt has already shown a call that was approved.
                shown = () if call.answer else lines.proposal_lines(call.proposal, _LIMIT)
                self._lines(f"▸ {wording.call_title(call)}", *shown)
            self._stream(call, "" if outcome else call.live_output, margin + "│ ")
            self._print_child(call, margin)
        if outcome is None:
            return False
        streamed = self._streamed.pop(call.key, None)
        if streamed is None:
            self._lines(lines.call_line(self._state, call))
        else:
            if not call.child and not is_suggested:
                self._print_rest(call, outcome.output, streamed, margin + "│ ")
            self._lines(indent(wording.call_result(call, self._state.active), "    "))
        self._lines(*lines.result_lines(call, _LIMIT))
        return True

    def _print_rest(self, call: Call, output: str, streamed: str, margin: str) -> None:
        rest = output[len(streamed) :] if output.startswith(streamed.rstrip()) else "\n…\n" + output[-_LIMIT // 4 :]
        self._pen.write(call, margin, without_middle(as_printed(rest), _LIMIT))
        self._pen.end_line(call)

    def _print_child(self, call: Call, margin: str) -> None:
        if call.child:
            if call.key not in self._children:
                self._children[call.key] = _Printer(call.child, self._pen, f"{margin}{call.key} │ ")
            self._children[call.key].catch_up()
