"""What each run did to variables, kept so that it can be swapped with what is there now."""

import sys
import types
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from mel_jupyter.kernel.undo.data import TOO_LARGE
from mel_jupyter.kernel.undo.graph import Graph, Walker
from mel_jupyter.kernel.undo.snapshot import IsUsers, Snapshot, still_matches
from mel_jupyter.kernel.undo.states import MISSING
from mel_jupyter.kernel.undo.weight import Memory, copies_in, memory_of

Direction = Literal["undo", "redo"]
CHANGED_SINCE = "it has changed since"
CHANGED_BETWEEN = "it was also changed between the run's steps"
EVICTED = "its earlier value was dropped to stay within the undo budget (the undo_mb setting)"
MOST_RUNS = 100


@dataclass(eq=False)
class Entry:
    """One variable that a run changed."""

    other: Any
    """What it is bound to on the other side of undo or redo."""
    current: Any = MISSING
    saved: Graph = field(default_factory=dict)
    """The other side's states of the objects that changed in place."""
    expected: Graph = field(default_factory=dict)
    """How it was left, to tell whether anything has changed it since."""
    other_memory: Memory = field(default_factory=Counter)
    current_memory: Memory = field(default_factory=Counter)
    copies: Memory = field(default_factory=Counter)
    problem: str = ""
    undone: bool = False

    def is_as_left(self, value: Any) -> bool:
        return value is self.current and all(map(still_matches, self.expected.values()))

    def leave(self, value: Any, walker: Walker) -> None:
        """Note how it stands now."""
        self.current = value
        self.expected = walker.walk(value)
        self.current_memory = memory_of(value, self.expected)
        # An object that the run changed may have left the variable since.
        strays = [state.target for key, state in self.saved.items() if key not in self.expected]
        self.expected |= walker.walk(*strays)
        self.copies = copies_in([*self.saved.values(), *self.expected.values()])

    def give_up(self, problem: str) -> None:
        self.problem = self.problem or problem
        self.other = self.current = MISSING
        for held in (self.saved, self.expected, self.other_memory, self.current_memory, self.copies):
            held.clear()


@dataclass
class Changes:
    entries: dict[str, Entry] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """What the run may have changed in a way that cannot be restored."""
    born: set[int] = field(default_factory=set)
    """The objects that the run made, which need no restoring."""

    def give_up(self, name: str, problem: str) -> None:
        """Also on the variables that share a changed object with it, as restoring those would alter it."""
        for member, reason in self.spread({name: problem}).items():
            self.entries[member].give_up(reason)

    def spread(self, problems: dict[str, str]) -> dict[str, str]:
        found, pending = dict(problems), list(problems)
        while pending:
            source = self.entries[cause := pending.pop()]
            for name, entry in self.entries.items():
                if name not in found and not entry.saved.keys().isdisjoint(source.saved):
                    found[name] = found[cause] if entry.current is source.current else f"it shares data with {cause}"
                    pending.append(name)
        return found


class History:
    def __init__(self, namespace: dict[str, Any], is_users: IsUsers) -> None:
        self._namespace, self._is_users = namespace, is_users
        self._runs: dict[str, Changes] = {}
        self._dropped: dict[str, dict[str, str]] = {}
        self._budget = 0

    @contextmanager
    def recording(self, run_id: str, codes: Iterable[types.CodeType], budget: int) -> Iterator[Snapshot]:
        """Run `codes` inside this. The snapshot shows their changes once it is left."""
        self._budget = budget
        snapshot = Snapshot(self._namespace, self._is_users, codes, budget)
        changes = self._runs.get(run_id) or Changes()
        # A run that goes on after an undo ends the chance to redo.
        changes.entries = {name: entry for name, entry in changes.entries.items() if not entry.undone}
        reached = {id(state.target) for state in snapshot.states.values()}
        exposed = {
            name: entry.is_as_left(snapshot.bindings.get(name, MISSING))
            for name, entry in changes.entries.items()
            if name in snapshot.graphs or any(identity in reached for identity, _ in entry.expected)
        }
        try:
            yield snapshot
        finally:
            snapshot.compare()
            self._note_doubts(changes, snapshot)
            self._merge(changes, snapshot, exposed)
            self._runs.pop(run_id, None)
            if changes.entries or changes.doubts:
                self._runs[run_id] = changes
                self.trim()

    def _note_doubts(self, changes: Changes, snapshot: Snapshot) -> None:
        changes.doubts |= snapshot.effects
        for name, graph in snapshot.graphs.items():
            doubts = (state.doubt for (identity, _), state in graph.items() if identity not in changes.born)
            if self._is_users(name, snapshot.bindings[name]) and (doubt := next(filter(None, doubts), "")):
                changes.doubts[name] = f"the run used it, and {doubt}"

    def _merge(self, changes: Changes, snapshot: Snapshot, exposed: dict[str, bool]) -> None:
        altered = {identity for identity, _ in snapshot.changed}
        indirect = [name for name in exposed if any(key[0] in altered for key in changes.entries[name].expected)]
        names = dict.fromkeys([*snapshot.affected(), *indirect])
        if not names:
            return
        walker = Walker(self._namespace, None)
        # Each object's earliest state is the one to go back to, whichever variable it was saved under.
        earliest = {key: state for entry in changes.entries.values() for key, state in entry.saved.items()}
        problems = {}
        for name in names:
            before, value = snapshot.bindings.get(name, MISSING), self._namespace.get(name, MISSING)
            entry = changes.entries.setdefault(name, Entry(before, before))
            if entry.problem or entry.current is not before or not exposed.get(name, True):
                problems[name] = entry.problem or CHANGED_BETWEEN
            for key in snapshot.changed_in(name) | (entry.expected.keys() & snapshot.changed.keys()):
                state = earliest.get(key, snapshot.changed[key])
                if state.lost and key[0] in changes.born and entry.other is not before:
                    continue
                entry.saved[key] = state
                if state.lost:
                    problems.setdefault(name, state.lost)
            if not entry.other_memory and not entry.problem:
                entry.other_memory = memory_of(before, snapshot.graphs.get(name, {}))
            entry.leave(value, walker)
        known = {identity for identity, _ in snapshot.states}
        changes.born.update(identity for identity, _ in walker.states if identity not in known)
        for name, problem in problems.items():
            changes.give_up(name, problem)
        for name in names:
            entry = changes.entries[name]
            if entry.other is entry.current and not entry.saved and not entry.problem:
                del changes.entries[name]
        changes.born &= {identity for entry in changes.entries.values() for identity, _ in entry.expected}

    def trim(self) -> None:
        """Keep the newest changes that fit the budget. The names of the rest stay, to be reported."""
        while len(self._runs) > MOST_RUNS:
            changes = self._runs.pop(run_id := next(iter(self._runs)))
            self._dropped[run_id] = changes.doubts | dict.fromkeys(changes.entries, EVICTED)
        held = [(changes, *item) for changes in self._runs.values() for item in changes.entries.items()]
        if not held:
            return
        # What the user's variables keep alive anyway is free.
        bound = {id(value) for name, value in self._namespace.copy().items() if self._is_users(name, value)}
        counted = {place for _, _, entry in held if id(entry.current) in bound for place in entry.current_memory}
        room = self._budget
        for changes, name, entry in reversed(held):
            other = {} if id(entry.other) in bound and not entry.saved else entry.other_memory
            parts = (entry.copies, entry.current_memory, other)
            new = {place: size for part in parts for place, size in part.items() if place not in counted}
            if (cost := sum(new.values())) <= room:
                room -= cost
                counted.update(new)
            else:
                changes.give_up(name, TOO_LARGE if cost > self._budget else EVICTED)

    def revert(self, run_id: str, direction: Direction) -> tuple[list[str], dict[str, str]]:
        changes, undo = self._runs.get(run_id, Changes()), direction == "undo"
        due = {name: entry for name, entry in changes.entries.items() if entry.undone != undo}
        problems = {
            name: entry.problem or CHANGED_SINCE
            for name, entry in due.items()
            if entry.problem or not entry.is_as_left(self._namespace.get(name, MISSING))
        }
        left = changes.spread(problems)
        ready = {name: entry for name, entry in due.items() if name not in left}
        left |= self._swap(changes, ready, undo)
        self.trim()
        unknown = self._dropped.get(run_id, {}) | changes.doubts if undo else {}
        return sorted(name for name in ready if name not in left), dict(sorted((unknown | left).items()))

    def _swap(self, changes: Changes, entries: dict[str, Entry], undo: bool) -> dict[str, str]:
        """Put the other side in place, and keep this side as the way back. Returns what failed."""
        wanted = {key: state for entry in entries.values() for key, state in entry.saved.items()}
        keeper = Walker(self._namespace, sys.maxsize)
        present = {key: keeper.retake(key, state) for key, state in wanted.items()}
        failures = {}
        # Latest first, since two views of one array may have been saved at different steps.
        for key in sorted(wanted, key=lambda key: wanted[key].step, reverse=True):
            try:
                wanted[key].restore()
            except Exception as error:
                failures[key] = f"restoring it failed ({type(error).__name__}: {error})"
        problems = {name: failures[key] for name, entry in entries.items() for key in failures if key in entry.saved}
        problems = changes.spread(problems)
        for key in {key for name in problems for key in entries[name].saved} - failures.keys():
            present[key].restore()
        walker = Walker(self._namespace, None)
        for name, entry in entries.items():
            if name in problems:
                entry.give_up(problems[name])
                continue
            value = entry.other
            if value is MISSING:
                self._namespace.pop(name, None)
            else:
                self._namespace[name] = value
            entry.other, entry.other_memory, entry.undone = entry.current, entry.current_memory, undo
            entry.saved = {key: present[key] for key in entry.saved}
            entry.leave(value, walker)
        return problems
