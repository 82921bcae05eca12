"""The variables before one snippet, and how they differ after it."""

import itertools
import types
from collections.abc import Callable, Iterable
from typing import Any

from mel_jupyter.kernel.undo.graph import Graph, Key, Walker, names_in
from mel_jupyter.kernel.undo.states import ATOMS, MISSING, State

_steps = itertools.count(1)
IsUsers = Callable[[object, object], bool]
# With one of these, code can reach a variable that it does not name.
_DYNAMIC = frozenset({"globals", "locals", "exec", "user_ns", "__main__", "f_globals", "__globals__", "_getframe"})


def still_matches(state: State) -> bool:
    try:
        return state.matches()
    except Exception:
        return False


class Snapshot:
    """All the bindings, and the states of the objects that `codes` can reach."""

    def __init__(
        self, namespace: dict[str, Any], is_users: IsUsers, codes: Iterable[types.CodeType], room: int
    ) -> None:
        self._namespace, self._is_users = namespace, is_users
        self.bindings = namespace.copy()
        self.graphs: dict[str, Graph] = {}
        self.changed: Graph = {}
        """The earlier states of the objects that changed."""
        self.rebound: list[str] = []
        self.effects: dict[str, str] = {}
        """What the snippet did outside the variables, and why undo leaves it."""
        walker = Walker(namespace, room)
        walker.names.update(*map(names_in, codes))
        while names := self._reachable(walker.names) - self.graphs.keys():
            for name in sorted(names):
                self.graphs[name] = walker.walk(self.bindings[name])
        self.states = walker.states

    def _reachable(self, names: set[str]) -> set[str]:
        named = {name for name in names if name in self.bindings and name != "get_ipython"}
        if _DYNAMIC.isdisjoint(names):
            return named
        return named | {name for name, value in self.bindings.items() if self._is_users(name, value)}

    def compare(self) -> None:
        """Call this once the snippet has run."""
        before, now = self.bindings, self._namespace.copy()
        altered = {state for state in self.states.values() if not still_matches(state)}
        self.changed = {
            key: state for key, state in self.states.items() if state in altered or not altered.isdisjoint(state.parts)
        }
        step = next(_steps)
        for state in self.changed.values():
            state.step = step
        differing = [name for name, value in now.items() if before.get(name, MISSING) is not value]
        differing += [name for name in before if name not in now]
        self.rebound = [name for name in differing if self._is_users(name, now.get(name, MISSING))]
        if self.changed:
            reached = {id(before[name]): graph for name, graph in self.graphs.items()}
            for name, value in before.items():
                if id(value) in reached and type(value) not in ATOMS and self._is_users(name, value):
                    self.graphs.setdefault(name, reached[id(value)])

    def changed_in(self, name: str) -> set[Key]:
        return self.graphs.get(name, {}).keys() & self.changed.keys()

    def sees_all_of(self, name: str) -> bool:
        """Whether no change to this variable's data could go unseen. A module's own state is not followed."""
        states = self.graphs.get(name, {}).values()
        is_data = type(self.bindings.get(name)) is not types.ModuleType
        return is_data and bool(states) and not any(state.doubt for state in states)

    def affected(self) -> list[str]:
        """The variables that were made, rebound, deleted or changed in place, aliases included."""
        return list(dict.fromkeys([*self.rebound, *sorted(name for name in self.graphs if self.changed_in(name))]))
