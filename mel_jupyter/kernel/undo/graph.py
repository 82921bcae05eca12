"""Finds the objects that a value leads to, and takes their states."""

import array
import dis
import enum
import functools
import gc
import logging
import random
import re
import struct
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from mel_jupyter.kernel.kinds import is_a, is_array, is_pandas, is_polars, is_users_module, package_of
from mel_jupyter.kernel.undo import data
from mel_jupyter.kernel.undo.states import (
    ATOMS,
    ATTRIBUTES,
    CELL,
    CONTAINERS,
    MEMBERS,
    Compiled,
    Holder,
    State,
    Untracked,
    Valued,
)

Key = tuple[int, str]
Graph = dict[Key, State]
MOST_OBJECTS = 100_000
_POINTER = struct.calcsize("P")
# The objects of these packages are all in their attributes. Another's may stand for a socket, a window or a file.
_DATA_PACKAGES = {
    *("argparse", "collections", "types", "abc", "typing", "pydantic", "numpy", "pandas", "xarray"),
    *("scipy", "sklearn", "statsmodels", "patsy", "networkx", "imblearn"),
}
_UNCHANGING_PACKAGES = {
    *("datetime", "decimal", "fractions", "uuid", "pathlib", "zoneinfo", "dateutil", "pytz", "typing", "dataclasses"),
}
_UNCHANGING = (
    *(types.ModuleType, types.CodeType, types.EllipsisType, types.NotImplementedType, types.GenericAlias),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.UnionType, re.Pattern, re.Match, slice, weakref.ref, weakref.WeakKeyDictionary, enum.Enum, logging.Logger),
)
# They cannot change, but calling or reading them leads to what they hold.
_WRAPPERS: tuple[type, ...] = (
    *(types.MethodType, types.BuiltinMethodType, types.MethodWrapperType, types.MappingProxyType, memoryview),
    *(functools.partial, functools.cached_property, property, staticmethod, classmethod),
    *(type({}.keys()), type({}.values()), type({}.items())),
)


def _calls_builtin(instruction: dis.Instruction) -> bool:
    """As against a method of that name, such as `frame.eval`."""
    return instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL") and instruction.argval in ("eval", "vars")


def names_in(code: types.CodeType) -> set[str]:
    """The names that code may look up. Strings count where it can evaluate them, as in `query("a > @limit")`."""
    names = set(code.co_names)
    evaluates = not names.isdisjoint(("get_ipython", "eval", "query"))
    if not names.isdisjoint(("eval", "vars")) and any(map(_calls_builtin, dis.get_instructions(code))):
        names.add("globals")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= names_in(constant)
        elif type(constant) is str and constant == "__main__" and "modules" in names:
            names.add("globals")
        elif evaluates and isinstance(constant, str):
            names.update(re.findall(r"[^\W\d]\w*", constant))
            if constant in ("run", "rerun", "macro") and "run_line_magic" in names:
                names.add("exec")
    return names


@functools.lru_cache(maxsize=1024)
def _is_plain(kind: type) -> bool:
    """Whether its attributes, and its items if it is a container, are all there is to an instance."""
    base = next((base for base in (*CONTAINERS, tuple, frozenset, *ATOMS) if issubclass(kind, base)), object)
    added = [parent for parent in kind.__mro__ if parent not in base.__mro__]
    if not all(is_users_module(parent.__module__) or package_of(parent) in _DATA_PACKAGES for parent in added):
        return False
    # A class that is written in C and keeps more than its base does has state that no attribute shows.
    slots = sum(isinstance(member, types.MemberDescriptorType) for parent in added for member in vars(parent).values())
    extras = (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0) + (kind.__itemsize__ > 0)
    return kind.__basicsize__ <= base.__basicsize__ + _POINTER * (slots + extras)


def _is_unchanging(value: Any) -> bool:
    kind = type(value)
    return (
        kind is object
        or issubclass(kind, _UNCHANGING)
        or package_of(kind) in _UNCHANGING_PACKAGES
        or (is_a(value, "numpy", "generic", "dtype", "ufunc") and not is_a(value, "numpy", "void"))
        or kind.__module__.startswith(("pandas._libs.tslibs", "polars.datatypes", "polars.expr"))
        or is_a(value, "pandas", "Timestamp", "Timedelta", "Period", "Interval")
        or is_a(value, "pandas.api.extensions", "ExtensionDtype")
        or is_a(value, "polars", "LazyFrame")
        or is_a(value, "sklearn.neighbors", "KDTree", "BallTree")
        or kind.__name__ in ("NAType", "NaTType", "_ArrayFunctionDispatcher", "_abc_data", "_tuplegetter")
    )


def _set_all(target: Any, content: Any) -> None:
    target[:] = content


class Walker:
    """Takes each object's state once, however many variables lead to it."""

    def __init__(self, namespace: dict[str, Any], room: int | None) -> None:
        """`room` is the bytes it may copy. With None, its states can only tell whether their objects changed."""
        self.names: set[str] = set()
        """The globals named by the functions that it met."""
        self.states: Graph = {}
        self._namespace = namespace
        self._room = room
        self._taken: dict[int, tuple[Any, list[tuple[Key, State]]]] = {}

    def walk(self, *roots: Any) -> Graph:
        graph: Graph = {}
        seen: set[int] = set()
        pending = list(roots)
        while pending:
            value = pending.pop()
            if type(value) in ATOMS or id(value) in seen:
                continue
            seen.add(id(value))
            if len(seen) > MOST_OBJECTS:
                graph[id(roots[0]), "rest"] = rest = State(roots[0], pending)
                rest.doubt = f"only {MOST_OBJECTS:,} of the objects in a variable are followed"
                break
            if id(value) not in self._taken:
                self._taken[id(value)] = value, self._take(value)
            for key, state in self._taken[id(value)][1]:
                graph[key] = state
                pending.extend(state.children())
        return graph

    def retake(self, key: Key, earlier: State) -> State:
        """The present state of the same part of the same object."""
        if isinstance(earlier, data.Content):
            return data.Content(earlier.target, self._reserve, bool(earlier.inside))
        return dict(self._take(earlier.target))[key]

    def _take(self, value: Any) -> list[tuple[Key, State]]:
        try:
            found = [((id(state.target), part), state) for part, state in self._parts(value)]
        except Exception:
            found = [((id(value), "untracked"), Untracked(value))]
        self.states.update(found)
        return found

    def _reserve(self, size: int) -> bool:
        if self._room is None or size > self._room:
            return False
        self._room -= size
        return True

    def _content(self, array: Any, copy: bool, holds_objects: bool) -> tuple[str, State]:
        home = data.home_of(array)
        if is_a(data.owner_of(array).base, "mmap", "mmap"):
            return "file", Untracked(home) if home.flags.writeable else State(home)
        # A frame's array goes without a copy where it can, so it cannot stand in for the same array as a variable.
        part = "content" if copy else "shared content"
        known = self.states.get((id(home), part))
        return part, known or data.Content(home, self._reserve if copy else None, holds_objects)

    def _parts(self, value: Any) -> Iterator[tuple[str, State]]:
        kind = type(value)
        if value is self._namespace:
            self.names.add("globals")
        elif kind in CONTAINERS:
            yield "items", Holder(value, CONTAINERS[kind])
        elif kind in (tuple, frozenset):
            yield "items", State(value, tuple(value))
        elif is_array(value):
            yield "layout", data.Layout(value)
            yield self._content(value, True, value.dtype.hasobject and value.dtype.kind != "T")
            if is_a(value, "numpy.ma", "MaskedArray"):
                yield "attributes", Holder(value, ATTRIBUTES)
        elif is_pandas(value):
            frame = data.PandasState(value)
            contents = [self._content(*buffer) for buffer in frame.buffers()]
            frame.parts = [state for _, state in contents]
            yield from [("frame", frame), *contents]
        elif is_polars(value):
            yield "frame", data.PolarsState(value)
        elif issubclass(kind, type):
            if is_users_module(value.__module__):
                yield "members", Holder(value, MEMBERS)
                yield "bases", State(value, value.__bases__)
        elif kind is types.ModuleType and vars(value) is not self._namespace and is_users_module(value.__name__):
            yield "members", Holder(value, MEMBERS)
        elif kind is types.FunctionType:
            yield from self._function(value)
        elif kind is types.CellType:
            yield "cell", Holder(value, CELL)
        elif issubclass(kind, _WRAPPERS) or kind.__name__ == "_lru_cache_wrapper":
            yield "wrapped", State(value, self._wrapped(value))
        elif not _is_unchanging(value):
            yield from self._instance(value)

    def _wrapped(self, value: Any) -> list[Any]:
        if type(value) is memoryview:
            return [value.obj]
        return [value.__wrapped__] if hasattr(value, "cache_info") else gc.get_referents(value)

    def _function(self, function: types.FunctionType) -> Iterable[tuple[str, State]]:
        if function.__globals__ is self._namespace:
            self.names |= names_in(function.__code__)
        elif is_users_module(function.__globals__.get("__name__")):
            yield "globals", State(function, [function.__globals__.get(name) for name in names_in(function.__code__)])
        elif not is_users_module(function.__module__):  # A library's decorator around the user's function has theirs.
            return
        yield "attributes", Holder(function, ATTRIBUTES)
        yield "held", State(function, [function.__defaults__, function.__kwdefaults__, function.__closure__])

    def _instance(self, value: Any) -> Iterator[tuple[str, State]]:
        kind: Any = type(value)
        if kind in (bytearray, array.array):
            yield "value", Valued(value, lambda target: target[:], _set_all)
        elif kind is random.Random:
            yield "value", Valued(value, kind.getstate, kind.setstate)
        elif is_a(value, "numpy.random", "RandomState"):
            yield "value", Valued(value, lambda target: target.get_state(legacy=False), kind.set_state)
        elif is_a(value, "numpy.random", "Generator"):
            bits = value.bit_generator
            yield "value", Valued(value, lambda _: bits.state, lambda _, state: setattr(bits, "state", state))
        elif is_a(value, "pandas", "Index"):
            yield "value", Valued(value, lambda index: list(index.names), lambda index, n: setattr(index, "names", n))
        elif is_a(value, "pandas.api.extensions", "ExtensionArray") and (buffers := data.buffers_of(value)):
            yield "buffers", State(value, buffers)
        elif _is_plain(kind):
            yield "attributes", Holder(value, ATTRIBUTES)
            frozen = next((base for base in (tuple, frozenset) if issubclass(kind, base)), None)
            yield "class of", State(value, [kind, *(frozen.__iter__(value) if frozen else ())])
            if base := next((base for base in CONTAINERS if issubclass(kind, base)), None):
                yield "items", Holder(value, CONTAINERS[base])
        elif package_of(kind) in ("sklearn", "scipy"):
            yield "compiled", Compiled(value)
        else:
            yield "untracked", Untracked(value, self._behind(value))

    def _behind(self, value: Any) -> list[Any]:
        """What using an untracked object can change, as far as that is known."""
        kind = type(value)
        code = next((getattr(value, name) for name in ("gi_code", "cr_code", "ag_code") if name in vars(kind)), None)
        if code:
            self.names |= names_in(code)
        if code or (package_of(kind) in ("builtins", "itertools") and "__next__" in vars(kind)):
            return [item for item in gc.get_referents(value) if item is not self._namespace]
        return [kind, *ATTRIBUTES.read(value)] if is_users_module(kind.__module__) else []
