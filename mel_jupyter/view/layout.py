"""The whole card: a status line, the transcript, the usage summary and a footer."""

from mel_jupyter.engine import events
from mel_jupyter.engine.state import RunState
from mel_jupyter.view import wording
from mel_jupyter.view.blocks import Block, group, leaf, slot
from mel_jupyter.view.markup import Html, button, el
from mel_jupyter.view.previews import Look
from mel_jupyter.view.text import dotted, duration
from mel_jupyter.view.transcript import Transcript
from mel_jupyter.view.usage import UsageSummary

# MathJax would otherwise read two prices as a formula.
ROOT = Html('<div class="mel mathjax_ignore tex2jax_ignore" data-slot></div>')
_STALE = (
    "The page was reloaded, so this output can no longer be saved as it is shown. %mel show writes the record again."
)


class Layout:
    """Draws one run again and again. `now` moves its clocks on from the run's last event."""

    def __init__(self, state: RunState, look: Look, *, unfolds_steps: bool = False) -> None:
        self._state = state
        self._live = look.live
        self._transcript = Transcript(state, look)
        self._usage = UsageSummary(state, unfolds_steps or look.live)

    def block(self, now: float | None = None) -> Block:
        return group("card", ROOT, self.parts(now))

    def parts(self, now: float | None = None) -> list[Block | None]:
        state = self._state
        message = wording.ending(state)
        chip = el("span.chip", wording.chip(state), title="Tasks completed") if state.tasks else None
        return [
            self._head(now),
            self._transcript.block(),
            leaf("activity", _activity(state, now)),
            leaf("ending", el("p.ending", message, data_ended=state.status) if message else None),
            self._usage.block(),
            _footer(state, chip) if self._live else leaf("chip", el("p.foot", chip) if chip else None),
            leaf("stale", el("p.notice.stale", _STALE) if self._live and not state.active else None),
        ]

    def _head(self, now: float | None) -> Block:
        state = self._state
        seconds = state.seconds + (max(0, now - state.updated) if now and state.status == "running" else 0)
        facts = dotted(state.started.agent, wording.model_name(state), duration(seconds))
        badges = [(" ", el("i.badge", badge)) for badge in wording.badges(state)]
        line = el("p.facts", status_html(state, announced=self._live), " ", el("span.quiet", facts), badges)
        return group(
            "head", slot("div.head"), [Block("facts", line), leaf("bell", slot("div.bell") if self._live else None)]
        )


def status_html(state: RunState, announced: bool = False) -> Html:
    glyph, label = wording.status(state)
    sign = el("span.glyph", glyph, aria_hidden="true")
    return el("b.status", sign, " ", label, data_run=state.status, role="status" if announced else None)


def _activity(state: RunState, now: float | None) -> Html | None:
    held_by = state.activity
    if held_by is None or not state.active:
        return None
    text = wording.activity(held_by, now)
    share = held_by.share if isinstance(held_by, events.Progress) else None
    return el("p.activity", text, None if share is None else el("progress", value=f"{share:.3f}", aria_label=text))


def _footer(state: RunState, chip: Html | None) -> Block:
    hint = "Steer the agent; Enter sends" if state.active else "Continue the conversation"
    box = el("textarea", name="message", aria_label="Message", placeholder=hint, rows=1, data_enter="say", dir="auto")
    buttons = {"Stop": "stop"} if state.active else _afterwards(state)
    # Each has a key of its own, so that a press meant for one can never land on another.
    return group(
        "foot",
        slot("div.foot"),
        [Block("message", box), leaf("chip", chip)]
        + [
            Block(action, button(label, action, style=".primary" if action == "resume" else ""))
            for label, action in buttons.items()
        ],
    )


def _afterwards(state: RunState) -> dict[str, str]:
    buttons = {"Send": "say"}
    if state.status != "completed":
        buttons["Continue"] = "resume"
    if state.undone:
        buttons["Redo"] = "redo"
    elif state.acts():
        buttons["Undo"] = "undo"
    if state.saved.requests:
        buttons["Ask again"] = "ask_again"
    return buttons
