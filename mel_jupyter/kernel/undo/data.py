"""The states of arrays and frames."""

import sys
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from xxhash import xxh3_128

from mel_jupyter.kernel.kinds import attributes, is_a, is_array, is_frame
from mel_jupyter.kernel.undo.states import ATOMS, OVERHEAD_BYTES, State

TOO_LARGE = "it is too large for the undo budget (the undo_mb setting)"
SMALL_BYTES = 4 << 20
LARGE_BYTES = 32 << 20
_CHUNK_ITEMS = 1 << 16
Reserve = Callable[[int], bool]
"""Asks for that many bytes of the budget."""


def _plain(array: Any) -> Any:
    return sys.modules["numpy"].ndarray.view(array, type=sys.modules["numpy"].ndarray)


def owner_of(array: Any) -> Any:
    while is_array(array.base):
        array = array.base
    return array


def home_of(array: Any) -> Any:
    """The array that stands for this one's content: the one it is a view of, unless that is far larger."""
    owner = owner_of(array)
    return array if owner.nbytes > max(LARGE_BYTES, 2 * array.nbytes) else owner


def digest(array: Any) -> bytes:
    """Of the exact bytes, so NaN equals NaN. For an array of objects, those are their addresses."""
    numpy, hasher, array = sys.modules["numpy"], xxh3_128(), _plain(array)
    if array.dtype.kind == "T":
        hasher.update(ascii(array.tolist()).encode())
    elif array.size <= _CHUNK_ITEMS:
        hasher.update(array.tobytes())
    elif array.flags.forc and not array.dtype.hasobject:
        hasher.update(array.ravel("K").view("u1"))
    else:
        for chunk in numpy.nditer(array, ["external_loop", "buffered", "refs_ok"], buffersize=_CHUNK_ITEMS):
            hasher.update(chunk.tobytes())
    return hasher.digest()


class Layout(State):
    """An array's shape and dtype, which can be set in place. Its content belongs to its home."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.shape, self.dtype = target.shape, target.dtype

    def memory(self) -> tuple[int, int]:
        owner = owner_of(self.target)
        return id(owner), owner.nbytes * (8 if owner.dtype.hasobject else 1) + OVERHEAD_BYTES

    def matches(self) -> bool:
        return bool(self.target.shape == self.shape and self.target.dtype == self.dtype)

    def restore(self) -> None:
        if self.target.dtype != self.dtype:
            self.target.dtype = self.dtype
        if self.target.shape != self.shape:
            self.target.resize(self.shape, refcheck=True)


class Content(Layout):
    """With no copy, it can still tell whether the array changed."""

    def __init__(self, target: Any, reserve: Reserve | None, holds_objects: bool) -> None:
        super().__init__(target)
        self.copy: Any = None
        self._digest = digest(target)
        if reserve and reserve(target.nbytes):
            self.copy, self.copied = _plain(target).copy("K"), target.nbytes
        else:
            self.lost = TOO_LARGE if reserve else "its memory was written to directly, which copy-on-write misses"
        if holds_objects:
            items = _plain(target).ravel("K").tolist()
            # Holding them keeps their addresses from being used again, as copy-on-write does for a frame's.
            self.inside = items if reserve else [item for item in items if type(item) not in ATOMS]
            self.copied += 8 * len(self.inside)

    def matches(self) -> bool:
        return super().matches() and digest(self.target) == self._digest

    def restore(self) -> None:
        super().restore()
        writeable = self.target.flags.writeable
        self.target.flags.writeable = True
        _plain(self.target)[...] = self.copy
        self.target.flags.writeable = writeable

    def as_it_was(self, view: Any) -> Any:
        """The part of the copy that stands for this view of the target. With no such part, the view itself."""
        if self.copy is None or view is self.target:
            return view if self.copy is None else self.copy
        if not self.target.flags.forc or view.dtype != self.copy.dtype or not view.size:
            return view
        start = (view.ctypes.data - self.target.ctypes.data) // view.itemsize
        return sys.modules["numpy"].lib.stride_tricks.as_strided(self.copy.ravel("K")[start:], view.shape, view.strides)


def buffers_of(values: Any) -> list[Any]:
    """The NumPy arrays behind a pandas array. One from Arrow has none, and is never written in place."""
    if is_array(values):
        return [values]
    if hasattr(values, "_pa_array"):
        return []
    parts = (
        getattr(values, name, None) for name in ("_ndarray", "_data", "_mask", "_sparse_values", "_left", "_right")
    )
    return [buffer for part in parts if part is not None for buffer in buffers_of(part)]


def _same_buffer(one: Any, other: Any) -> bool:
    if one.__array_interface__ == other.__array_interface__:
        return True
    return bool(one.shape == other.shape and digest(one.ravel()) == digest(other.ravel()))


def _same_values(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or one.dtype != other.dtype:
        return False
    if hasattr(one, "_pa_array") and one._pa_array is other._pa_array:
        return True
    if is_a(one, "pandas", "Categorical") and not one.categories.equals(other.categories):
        return False
    ours, theirs = buffers_of(one), buffers_of(other)
    return all(map(_same_buffer, ours, theirs)) if ours and not hasattr(one, "sp_index") else bool(one.equals(other))


def same_column(one: Any, other: Any) -> bool:
    """For two pandas Series. It is quick where they share their memory."""
    return _same_values(one._values, other._values)


class PandasState(State):
    """A shallow copy, which pandas 3 protects by copy-on-write. The arrays behind it have states of their own."""

    def __init__(self, target: Any) -> None:
        # In pandas 2, a column writes back to the frame that it came from.
        origin = attributes(target).get("_cacher")
        super().__init__(target, [target.attrs, *target.axes, origin and origin[1]()])
        self.copy = target.copy(deep=False)
        self._attrs = target.attrs
        self._names = [list(axis.names) for axis in target.axes]
        self._arrays = [block.values for block in self.copy._mgr.blocks]
        self.copied = 2000 + 500 * len(self._arrays)

    def buffers(self) -> Iterable[tuple[Any, bool, bool]]:
        """Each array, whether it needs a copy of its own, and whether it may hold objects that can change."""
        pandas = sys.modules["pandas"]
        protected = not pandas.__version__.startswith(("1.", "2.")) or pandas.options.mode.copy_on_write is True
        for values in self._arrays:
            for buffer in buffers_of(values):
                # `.array` and `copy=False` get round copy-on-write, so what is cheap to copy is copied anyway.
                yield buffer, not protected or buffer.nbytes <= SMALL_BYTES, is_array(values) and values.dtype == object

    def as_it_was(self) -> Any:
        """In pandas 2, an edit in place shows in the shallow copy too, so this reads the arrays' own copies."""
        pairs = zip((buffer for buffer, _, _ in self.buffers()), self.parts, strict=True)
        saved = {id(buffer): part.as_it_was(buffer) if isinstance(part, Content) else buffer for buffer, part in pairs}
        frame = self.copy.copy(deep=False)
        for block, values in zip(frame._mgr.blocks, self._arrays, strict=True):
            block.values = deepcopy(values, saved) if buffers_of(values) else values
        return frame

    def memory(self) -> tuple[int, int]:
        arrow = sum(values.nbytes for values in self._arrays if hasattr(values, "_pa_array"))
        return id(self.target), arrow + self.copied

    def matches(self) -> bool:
        now, then = self.target, self.copy
        if now.attrs is not self._attrs or [list(axis.names) for axis in now.axes] != self._names:
            return False
        if not all(a.dtype == b.dtype and a.identical(b) for a, b in zip(now.axes, then.axes, strict=True)):
            return False
        if not is_frame(now):
            return now.name is then.name and same_column(now, then)
        blocks = now._mgr.blocks, then._mgr.blocks
        if [b.mgr_locs.as_array.tobytes() for b in blocks[0]] == [b.mgr_locs.as_array.tobytes() for b in blocks[1]]:
            return all(_same_values(a.values, b.values) for a, b in zip(*blocks, strict=True))
        return all(map(_same_values, now._iter_column_arrays(), then._iter_column_arrays()))

    def restore(self) -> None:
        # Not `_update_inplace`, which in pandas 2 also writes a column back to the frame that it came from.
        own = attributes(self.target)
        own.update(_mgr=self.copy.copy(deep=False)._mgr, _attrs=self._attrs)
        own.get("_item_cache", {}).clear()
        for axis, names in zip(self.target.axes, self._names, strict=True):
            axis.names = names
        if not is_frame(self.target):
            self.target.name = self.copy.name


class PolarsState(State):
    """A clone, which shares its memory until either side is written to."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.copy = target.clone()
        if sys.modules["polars"].Object in self._frame(target).dtypes:
            self.doubt = "the Python objects in a polars column cannot be restored"

    @staticmethod
    def _frame(value: Any) -> Any:
        return value if is_frame(value) else value.to_frame()

    def memory(self) -> tuple[int, int]:
        return id(self.copy), int(self.copy.estimated_size()) + OVERHEAD_BYTES

    def matches(self) -> bool:
        now, then = self._frame(self.target), self._frame(self.copy)
        if now.shape != then.shape or now.schema != then.schema:
            return False
        comparable = [name for name, dtype in now.schema.items() if dtype != sys.modules["polars"].Object]
        return all(now.get_column(name).equals(then.get_column(name)) for name in comparable)

    def restore(self) -> None:
        inner = "_df" if is_frame(self.target) else "_s"
        setattr(self.target, inner, getattr(self.copy.clone(), inner))
