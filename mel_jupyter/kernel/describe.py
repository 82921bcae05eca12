"""Values in words. It calls no `__repr__`, property or iterator that could be slow or have an effect."""

import inspect
import types
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

from mel_jupyter.engine.output import clip
from mel_jupyter.engine.secrets import PLACEHOLDER
from mel_jupyter.kernel.kinds import attributes, is_a, is_array, is_frame, is_pandas, is_polars, package_of
from mel_jupyter.kernel.privacy import Share, is_secret, without_secrets

_CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)
_BRACKETS = {dict: "{}", tuple: "()", set: "{}", frozenset: "{}"}
_PRINTABLE_PACKAGES = {"datetime", "decimal", "fractions", "uuid", "pathlib"}
SAMPLE_ROWS = 5
SAMPLE_COLUMNS = 30
STATISTICS_CELLS = 200_000


def listing(items: Iterable[str], total: int, limit: int) -> str:
    """As many of `items` as fit in about `limit` characters."""
    kept: list[str] = []
    for item in items:
        if kept and limit < len(item):
            break
        kept.append(item)
        limit -= len(item) + 2
    return ", ".join([*kept, f"… {total - len(kept):,} more"] if total > len(kept) else kept)


def _container_of(value: object) -> Any:
    return next((base for base in _CONTAINERS if issubclass(type(value), base)), None)


def scalar(value: Any, limit: int = 80) -> str | None:
    """The text of a single value, or None for anything else."""
    kind = type(value)
    if kind in (str, bytes):
        return clip(without_secrets(repr(value[: limit + 200])), limit)
    if kind is int and value.bit_length() > 256:
        return f"<int of {value.bit_length():,} bits>"
    if value is None or kind in (bool, int, float, complex, range):
        return repr(value)
    if is_a(value, "numpy", "str_", "bytes_"):
        return scalar(value.item(), limit)
    if (
        package_of(kind) in _PRINTABLE_PACKAGES
        or is_a(value, "numpy", "number", "bool_", "datetime64", "timedelta64")
        or is_a(value, "pandas", "Timestamp", "Timedelta", "Period", "Interval")
        or kind.__name__ in ("NAType", "NaTType")
    ):
        return clip(str(value), limit)
    return None


def literal(value: Any, limit: int = 80, depth: int = 3) -> str:
    """Like `repr`, but short, the same in every process, and with no secrets."""
    if (text := scalar(value, limit)) is not None:
        return text
    base = _container_of(value)
    if base is None or not depth or (base in (set, frozenset) and base.__len__(value) > 200):
        return f"<{type(value).__name__}>"
    room = max(limit // 2, 30)
    items: Iterable[str]
    if base is dict:
        items = (f"{literal(key, room, 1)}: {_entry(key, item, room, depth - 1)}" for key, item in dict.items(value))
    elif base is tuple and tuple.__len__(value) == 2 and is_secret(tuple.__getitem__(value, 0)):
        items = [literal(tuple.__getitem__(value, 0)), PLACEHOLDER]
    else:
        items = (literal(item, room, depth - 1) for item in base.__iter__(value))
    opening, closing = tuple(_BRACKETS.get(base, "[]"))
    return opening + listing(sorted(items) if base in (set, frozenset) else items, base.__len__(value), limit) + closing


def _entry(key: object, value: object, limit: int, depth: int = 2) -> str:
    return PLACEHOLDER if is_secret(key) else literal(value, limit, depth)


def label(column: object) -> str:
    """In quotes where a list of names would hide part of it, as with a trailing space."""
    is_plain = type(column) is str and column == column.strip() and column.isprintable() and "," not in column
    return clip(str(column), 60) if is_plain else literal(column, 60)


def count_missing(column: Any) -> int:
    return int(column.isna().sum() if is_pandas(column) else column.null_count())


def columns(frame: Any, most: int | None = None) -> Iterable[tuple[Any, Any]]:
    """Each column's label and dtype."""
    return zip(frame.columns[:most], islice(frame.dtypes, most), strict=True)


def dtype_name(dtype: object) -> str:
    # A polars Enum would print its categories, which are data.
    text = str(dtype)
    return text.partition("(")[0] if "categories=" in text else clip(text, 60)


def dimensions(shape: Iterable[int]) -> str:
    return " × ".join(f"{size:,}" for size in shape) or "0-d"


def outline(value: Any, limit: int = 300) -> str:
    """Type, size and schema, with no data."""
    kind = type(value)
    name = f"polars {kind.__name__}" if package_of(kind) == "polars" else kind.__name__
    if is_frame(value):
        rows, width = value.shape
        schema = (f"{label(column)} {dtype_name(dtype)}" for column, dtype in columns(value, limit // 4))
        return f"{name}, {rows:,} rows × {width:,} columns ({listing(schema, width, limit)})"
    if is_array(value) or is_pandas(value) or is_polars(value) or is_a(value, "pandas", "Index"):
        return f"{name}, {dimensions(value.shape)}, {dtype_name(value.dtype)}"
    if is_a(value, "xarray", "DataArray", "Dataset"):
        sizes = listing((f"{dimension}: {size:,}" for dimension, size in value.sizes.items()), len(value.sizes), limit)
        if is_a(value, "xarray", "DataArray"):
            return f"{name} ({sizes}), {value.dtype}"
        fields = (f"{field} {value.variables[field].dtype}" for field in value.data_vars)
        return f"{name} ({sizes}) of {listing(fields, len(value.data_vars), limit)}"
    if base := _container_of(value) or (kind if kind in (str, bytes, bytearray) else None):
        return f"{name} of {base.__len__(value):,}"
    if kind is types.FunctionType:
        code = value.__code__
        return f"function({clip(', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]), limit)})"
    if issubclass(kind, types.ModuleType):
        return f"module {attributes(value).get('__name__')}"
    return "class" if issubclass(kind, type) else name


def brief(name: str, value: Any, share: Share) -> str:
    """One line."""
    try:
        if scalar(value) is not None:
            kind = type(value).__name__
            return kind if share == "schema" else f"{kind} = {_entry(name, value, 80)}"
        if share == "samples" and _container_of(value):
            return f"{outline(value)} = {_entry(name, value, 80)}"
        return outline(value)
    except Exception:  # A half-built or odd object must not cost the whole turn.
        return type(value).__name__


def detail(name: str, value: Any, share: Share) -> str:
    try:
        lines = [f"{name}: {outline(value, 4000)}", *_more(value, share == "samples" and not is_secret(name))]
    except Exception:
        lines = [f"{name}: {type(value).__name__}"]
    if is_secret(name):
        lines.append("Its value is withheld, as its name suggests a secret.")
    return "\n".join(lines)


def _more(value: Any, values: bool) -> list[str]:
    kind = type(value)
    if is_pandas(value) or is_polars(value):
        return _table(value if is_frame(value) else value.to_frame(), values)
    if is_a(value, "xarray", "DataArray") and is_array(value.variable._data):
        return _more(value.variable._data, values)
    if is_array(value) or is_a(value, "pandas", "Index"):
        first = value.flat[:20] if is_array(value) else value[:20]
        items = first.tolist() if getattr(value.dtype, "names", None) is None else []
        return [f"First values: {literal(items, 600)}"] if values and items else []
    if kind is types.FunctionType or issubclass(kind, type | types.ModuleType):
        text = inspect.getattr_static(value, "__doc__", None) if kind is not types.FunctionType else value.__doc__
        return [clip(without_secrets(inspect.cleandoc(text)), 1000)] if type(text) is str and values else []
    if scalar(value) is not None or _container_of(value):
        return [literal(value, 2000)] if values else []
    public = [(key, item) for key, item in attributes(value).items() if not str(key).startswith("_")]
    return [f".{key}: {brief(key, item, 'samples' if values else 'schema')}" for key, item in public[:40]]


def _table(frame: Any, values: bool) -> list[str]:
    rows, width = frame.shape
    pandas = is_pandas(frame)
    shown = [frame.iloc[:, index] if pandas else frame.to_series(index) for index in range(min(width, SAMPLE_COLUMNS))]
    lines = []
    if pandas and type(frame.index).__name__ != "RangeIndex":
        lines.append(f"Index: {type(frame.index).__name__} {literal(list(frame.index.names))}, {frame.index.dtype}")
    if values and rows:
        if lines:
            lines[0] += f", starts {literal(frame.index[:SAMPLE_ROWS].tolist(), 200)}"
        counted = min(rows, STATISTICS_CELLS // max(len(shown), 1))
        lines.append("By column:" if counted == rows else f"By column, counting the first {counted:,} rows only:")
        lines += [f"  {label(column.name)}: {_column(column.head(counted), pandas)}" for column in shown]
    return lines


def _column(column: Any, pandas: bool) -> str:
    if is_secret(column.name):
        return PLACEHOLDER
    facts = [f"starts {literal(column.head(SAMPLE_ROWS).to_list(), 200)}"]
    if missing := count_missing(column):
        facts.append(f"{missing:,} missing")
    ordered = column.dtype.kind in "iufM" if pandas else column.dtype.is_numeric() or column.dtype.is_temporal()
    if ordered and missing < len(column):
        facts.append(f"from {literal(column.min())} to {literal(column.max())}")
        if column.dtype.kind != "M" if pandas else column.dtype.is_numeric():
            facts.append(f"mean {float(column.mean()):.6g}")
    return "; ".join(facts)
