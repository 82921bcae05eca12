"""The run log."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from mel_jupyter.engine.state import RunState, TaskCard
from mel_jupyter.view import lines, wording
from mel_jupyter.view.blocks import Block, group
from mel_jupyter.view.layout import ROOT, status_html
from mel_jupyter.view.markup import Html, el
from mel_jupyter.view.record import styled
from mel_jupyter.view.text import count, dotted, duration, one_line, plain
from mel_jupyter.view.transcript import checklist


class Listed(NamedTuple):
    """All that the log shows of a run, so that a thousand runs need not be in memory at once."""

    row: Block
    lines: list[str]


def listed(state: RunState) -> Listed:
    # A follow-up with no list of its own leaves the last one standing.
    card = next((item for item in reversed(state.items) if isinstance(item, TaskCard)), None)
    return Listed(Block(state.id, _row(state, card)), _lines(state, card))


def runs_bundle(runs: Sequence[Listed], total: int) -> dict[str, str]:
    """`runs` are those to list, of the `total` that there are."""
    if not runs:
        return {"text/plain": "No runs in this workspace yet."}
    heading = count(total, "run") if total == len(runs) else f"The latest {len(runs):,} of {count(total, 'run')}"
    rows = [Block("heading", el("p.title", heading)), *(run.row for run in runs)]
    text = "\n".join([heading, *(line for run in runs for line in run.lines)])
    return {"text/html": str(styled(group("runs", ROOT, rows))), "text/plain": plain(text)}


def _facts(state: RunState) -> str:
    started = state.started
    return dotted(
        _when(started.time),
        PurePath(started.notebook or "").name,
        f"schedule {started.schedule}" if started.schedule else "",
        wording.model_name(state),
        duration(state.seconds),
        wording.spent(state.usage),
        wording.chip(state),
        *wording.badges(state),
    )


def _when(time: float) -> str:
    try:
        return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
    except (OverflowError, OSError, ValueError):
        return ""


def _next_step(state: RunState) -> str:
    return "" if state.active or state.status == "completed" else f"%mel resume {state.id}"


def _row(state: RunState, card: TaskCard | None) -> Html:
    return el(
        "div.run",
        el("p", status_html(state), " ", one_line(state.started.prompt)),
        el("p.quiet", el("code", state.id), " · ", _facts(state)),
        checklist(card, still=True) if card and card.tasks else None,
        el("p.quiet", "To continue: ", el("code", _next_step(state))) if _next_step(state) else None,
    )


def _lines(state: RunState, card: TaskCard | None) -> list[str]:
    glyph, label = wording.status(state)
    return [
        "",
        dotted(f"{glyph} {label}", one_line(state.started.prompt)),
        "  " + dotted(state.id, state.status, _facts(state)),
        *(lines.task_lines(card) if card else ()),
        *([f"  To continue: {_next_step(state)}"] if _next_step(state) else ()),
    ]
