"""`%mel play`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.state import RunState
from mel_jupyter.engine.stepper import request_at
from mel_jupyter.session.host import Cell
from mel_jupyter.session.session import Session
from mel_jupyter.store.recording import read_recording
from mel_jupyter.store.runs import until
from mel_jupyter.view.player import Player
from mel_jupyter.view.record import record_text


def play(session: Session, path: Path, *, step: bool) -> None:
    recording, earlier = read_recording(path), list[RunState]()
    cell = Cell.current(session.kit.shell)
    for events in recording.runs:
        state = fold(events)
        if cell.in_kernel:
            known = {turn.run for turn in state.started.history}
            sent = partial(_sent, [run for run in earlier if run.id in known], events)
            player = Player(events, recording.blobs, session.kit.loop, sent, step)
            session.runs.players[player] = cell
            player.show()
        else:
            print(f"Recording: nothing is executed.\n{record_text(state)}")
        earlier.append(state)


def _sent(history: Sequence[RunState], events: Sequence[e.Event], count: int, step: int) -> str:
    then = fold(until(events, fold(events[:count]).steps[step - 1].started_at))
    return context.as_text(request_at([*history, then]))
