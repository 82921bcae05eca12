"""Which earlier runs a new one is told about."""

from dataclasses import dataclass

from mel_jupyter.engine.state import RunState
from mel_jupyter.session.host import Cell


@dataclass(frozen=True)
class _Place:
    run: str
    cell: Cell | None
    begins: bool = False
    """Nothing before it is part of its conversation."""


class Conversation:
    """This kernel's runs, in the order of their cells."""

    def __init__(self) -> None:
        self._places: list[_Place] = []

    def add(self, run: str, cell: Cell, *, new: bool) -> list[str]:
        """Put a run where its cell's earlier runs were, or else last. Returns the runs that come before it."""
        same_cell = [place for place in self._places if cell.id and place.cell and place.cell.id == cell.id]
        index = self._places.index(same_cell[0]) if same_cell else len(self._places)
        # One execution may start several runs, as a loop does.
        kept = [place for place in same_cell if place.cell == cell]
        self._places = [place for place in self._places if place in kept or place not in same_cell]
        index = self._places.index(kept[-1]) + 1 if kept else index
        self._places.insert(index, _Place(run, cell, new))
        return self._up_to(index + 1)[:-1]

    def take_up(self, state: RunState) -> None:
        """Make a stored run's conversation the current one."""
        if state.id not in self.current():
            runs = [*(turn.run for turn in state.started.history), state.id]
            self._places += [_Place(run, None, index == 0) for index, run in enumerate(runs)]

    def current(self) -> list[str]:
        return self._up_to(len(self._places))

    def _up_to(self, end: int) -> list[str]:
        start = max((index for index in range(end) if self._places[index].begins), default=0)
        return [place.run for place in self._places[start:end]]
