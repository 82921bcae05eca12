"""The runs that this kernel has in memory, and the way to the rest on disk."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from mel_jupyter.engine.events import Event
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.session.driver import Driver, Peers
from mel_jupyter.session.host import Cell
from mel_jupyter.session.kit import Kit
from mel_jupyter.store.runs import RunStore, load, until
from mel_jupyter.view.player import Player

LIVE_CARDS = 40
"""Older runs leave memory. Their cards keep their records and lose their buttons, until `%mel show`."""


class Registry:
    def __init__(self, kit: Kit, peers: Peers) -> None:
        self._kit = kit
        self._peers = peers
        self._drivers: dict[str, Driver] = {}
        self._stores: dict[str, RunStore] = {}
        """Where each run was made, since `%cd` can lead a conversation into another workspace."""
        self.players: dict[Player, Cell] = {}

    def add(self, driver: Driver) -> Driver:
        if replaced := self._drivers.pop(driver.state.id, None):
            replaced.close_views()
        idle = [held for held in self._drivers.values() if not held.busy and not held.journal.behind]
        # Runs with no card go first, so that a busy schedule does not take the buttons off a notebook.
        for old in sorted(idle, key=lambda held: bool(held.views))[: max(0, len(idle) + 1 - LIVE_CARDS)]:
            self._drivers.pop(old.state.id).close_views()
        self._drivers[driver.state.id], self._stores[driver.state.id] = driver, driver.store
        return driver

    def named(self, name: str) -> Driver:
        return self.driver(name if name in self._drivers else self._kit.store().find(name))

    def driver(self, run: str) -> Driver:
        if held := self._held(run):
            return held
        store = self._store(run)
        journal = store.journal(run, self._kit.settings().event_cap)
        return self.add(Driver(self._kit, self._peers, store, journal, load(journal), self._kit.redactor()))

    def state(self, run: str, events: int | None = None) -> RunState | None:
        """A run as it stands, or as it stood after `events`. None if it has been deleted."""
        held = self._held(run)
        if held and events in (None, held.state.structural_events):
            return held.state
        journal = self._store(run).journal(run)
        return load(journal, events) if journal.path.exists() else None

    def since_summary(self, runs: Sequence[str]) -> list[RunState]:
        """The ended runs among these, back to the last whose summary still holds; the rest need not be read."""
        states: list[RunState] = []
        for index in reversed(range(len(runs))):
            state = self.state(runs[index])
            if state is None or state.active:
                continue
            states.append(state)
            if summary := state.summary:
                # A run that has gone on since then is still in memory.
                held = (self._drivers[run].state for run in runs[:index] if run in self._drivers)
                if summary.holds_after(runs[:index], max((run.last_spoken for run in held), default=0)):
                    break
        return states[::-1]

    def events(self, state: RunState) -> list[Event]:
        return list(until(self._store(state.id).journal(state.id).read(), state.structural_events))

    def latest(self) -> Iterator[RunState]:
        """Readable runs, newest first: of this notebook where it is known, else of this workspace."""
        store, notebook = self._kit.store(), self._kit.workspace().notebook
        for run in store.ids():
            with suppress(MelError):
                if notebook and run not in self._drivers and store.started(run).notebook != str(notebook):
                    continue
                if state := self.state(run):
                    yield state

    def any_busy(self) -> bool:
        return any(driver.busy and driver.views for driver in self._drivers.values())

    def clear_cell(self, cell: Cell) -> None:
        """A cell is being run again, so its cards are gone from the page."""

        def is_cleared(shown: Cell) -> bool:
            return shown.id == cell.id and shown.execution != cell.execution

        for player in [player for player, shown in self.players.items() if is_cleared(shown)]:
            del self.players[player]
            player.close()
        for driver in list(self._drivers.values()):
            if any(map(is_cleared, driver.views.values())):
                driver.close_views(is_cleared)
                if driver.busy and not driver.views:
                    driver.stop()

    def _store(self, run: str) -> RunStore:
        return self._stores.get(run) or self._kit.store()

    def _held(self, run: str) -> Driver | None:
        held = self._drivers.get(run)
        return held if held and (held.busy or not (held.state.active or held.journal.outdated)) else None
