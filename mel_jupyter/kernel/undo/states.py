"""What one object holds at one moment. The objects inside it have states of their own."""

import operator
import pickle
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from xxhash import xxh3_128_digest

from mel_jupyter.kernel.kinds import attributes, is_users_module

MISSING: Any = type("Missing", (), {})()
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(MISSING)})
OVERHEAD_BYTES = 300


class State:
    """This base stands for an object that cannot change, though what it holds may."""

    doubt = ""
    """Why a change to the object could go unseen."""
    lost = ""
    """Why it cannot be restored, should it change."""
    copied = 0
    """The bytes that this state takes up."""
    parts: Sequence["State"] = ()
    """States that `matches` takes for granted. Where one of them changed, so did this."""
    step = 0
    """Rises from one snippet to the next."""

    def __init__(self, target: Any, inside: Collection[Any] = ()) -> None:
        self.target = target
        self.inside = inside

    def children(self) -> Iterable[Any]:
        return () if ATOMS.issuperset(map(type, self.inside)) else self.inside

    def memory(self) -> tuple[int, int]:
        """What holding on to the object keeps alive: an identity for that memory, and its size."""
        # A container that was refilled holds other memory, and one that only grew holds the same.
        return id(self.target) + sum(map(id, islice(self.inside, 2))), _estimate(self.inside)

    def matches(self) -> bool:
        return True

    def restore(self) -> None:
        pass


def _estimate(items: Collection[Any]) -> int:
    """The bytes of a container and the plain values in it, from a sample."""
    sample = items[:: len(items) // 64 + 1 | 1] if isinstance(items, list | tuple) else ()
    each = sum(sys.getsizeof(item) for item in sample if type(item) in ATOMS) // max(len(sample), 1)
    return OVERHEAD_BYTES + len(items) * (8 + each)


class Untracked(State):
    def __init__(self, target: Any, inside: Collection[Any] = ()) -> None:
        super().__init__(target, inside)
        self.doubt = f"{type(target).__name__} objects cannot be restored"

    def memory(self) -> tuple[int, int]:
        size = 0
        with suppress(Exception):  # Tensors and Arrow tables say how large they are.
            if isinstance(getattr(type(self.target), "nbytes", None), types.GetSetDescriptorType):
                size = int(self.target.nbytes)
        return id(self.target), size + OVERHEAD_BYTES


class Compiled(State):
    """An extension object whose pickle shows whether it changed. The pickle is never loaded."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.lost = f"{type(target).__name__} objects cannot be restored"
        pickled = pickle.dumps(target)
        self._digest, self._size = xxh3_128_digest(pickled), len(pickled)

    def memory(self) -> tuple[int, int]:
        return id(self.target), self._size

    def matches(self) -> bool:
        return xxh3_128_digest(pickle.dumps(self.target)) == self._digest


@dataclass(frozen=True, eq=False)
class Access:
    """Reads what an object holds as a flat list, and writes it back. It goes round any overrides of a subclass."""

    read: Callable[[Any], list[Any]]
    write: Callable[[Any, list[Any]], object]


class Holder(State):
    """An object that refers to others."""

    inside: list[Any]

    def __init__(self, target: Any, access: Access) -> None:
        self.target, self.access, self.inside = target, access, access.read(target)
        self.copied = 8 * len(self.inside)

    def matches(self) -> bool:
        now = self.access.read(self.target)
        return len(now) == len(self.inside) and all(map(operator.is_, now, self.inside))

    def restore(self) -> None:
        self.access.write(self.target, self.inside)


class Valued(State):
    """An object whose content can be copied out and in whole, such as a random generator."""

    def __init__(self, target: Any, read: Callable[[Any], Any], write: Callable[[Any, Any], object]) -> None:
        super().__init__(target)
        self._read, self._write, self._value = read, write, read(target)
        pickled = pickle.dumps(self._value)
        self._digest, self.copied = xxh3_128_digest(pickled), len(pickled)

    def memory(self) -> tuple[int, int]:
        return id(self.target), self.copied

    def matches(self) -> bool:
        return xxh3_128_digest(pickle.dumps(self._read(self.target))) == self._digest

    def restore(self) -> None:
        self._write(self.target, self._value)


def _pairs(flat: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(flat[::2], flat[1::2], strict=True)


def _collection(base: Any, fill: Callable[[Any, Any], object]) -> Access:
    def write(target: Any, items: list[Any]) -> None:
        base.clear(target)
        fill(target, items)

    return Access(lambda target: list(base.__iter__(target)), write)


def _mapping(base: Any) -> Access:
    def write(target: Any, flat: list[Any]) -> None:
        base.clear(target)
        for key, value in _pairs(flat):
            base.__setitem__(target, key, value)

    return Access(lambda target: list(chain.from_iterable(base.items(target))), write)


CONTAINERS: dict[type, Access] = {
    list: _collection(list, list.extend),
    deque: _collection(deque, deque.extend),
    # A set's order may change while its members do not.
    set: Access(lambda target: sorted(set.__iter__(target), key=id), _collection(set, set.update).write),
    OrderedDict: _mapping(OrderedDict),
    dict: _mapping(dict),
}


@lru_cache(maxsize=256)
def _slots(kind: type) -> list[Any]:
    members = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    found = [member for member in members if isinstance(member, types.MemberDescriptorType)]
    return [slot for slot in found if not _is_cache(kind, slot.__name__)]


def _is_cache(kind: type, name: object) -> bool:
    """pandas, xarray and SciPy fill these as they are read."""
    return name in ("_cache", "_has_canonical_format", "_has_sorted_indices") and not is_users_module(kind.__module__)


def _read_attributes(target: Any) -> list[Any]:
    flat = []
    kind: type = type(target)
    for slot in _slots(kind):
        try:
            flat.append(slot.__get__(target))
        except AttributeError:
            flat.append(MISSING)
    named = (item for item in attributes(target).items() if not _is_cache(kind, item[0]))
    return [*flat, *chain.from_iterable(named)]


def _write_attributes(target: Any, flat: list[Any]) -> None:
    kind: type = type(target)
    slots = _slots(kind)
    for slot, value in zip(slots, flat, strict=False):
        slot.__set__(target, value)
        if value is MISSING:
            slot.__delete__(target)
    CONTAINERS[dict].write(attributes(target), flat[len(slots) :])


def _read_members(target: Any) -> list[Any]:
    """Of a class or a module, without what Python and the import system put there."""
    flat = []
    for name, value in vars(target).items():
        is_machinery = name.startswith("__") and name.endswith("__") and type(value) is not types.FunctionType
        if not is_machinery and type(value) is not types.ModuleType:
            flat += [name, value]
    return flat


def _write_members(target: Any, flat: list[Any]) -> None:
    wanted = dict(_pairs(flat))
    for name in _read_members(target)[::2]:
        if name not in wanted:
            delattr(target, name)
    for name, value in wanted.items():
        if vars(target).get(name, MISSING) is not value:
            setattr(target, name, value)


def _read_cell(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _write_cell(cell: types.CellType, content: list[Any]) -> None:
    cell.cell_contents = content[0] if content else None
    if not content:
        del cell.cell_contents


ATTRIBUTES = Access(_read_attributes, _write_attributes)
MEMBERS = Access(_read_members, _write_members)
CELL = Access(_read_cell, _write_cell)
