"""Says what a snippet did to the variables: `891 → 714 rows; age: float64 → int64; + fare_per_km`."""

import sys
from contextlib import suppress
from typing import Any, Literal

from mel_jupyter.engine.actions import ChangedCell, VariableChange
from mel_jupyter.kernel.describe import (
    brief,
    columns,
    count_missing,
    dimensions,
    dtype_name,
    label,
    listing,
    literal,
    outline,
    scalar,
)
from mel_jupyter.kernel.kinds import is_array, is_frame, is_pandas, is_polars
from mel_jupyter.kernel.privacy import Share, is_secret
from mel_jupyter.kernel.undo.data import Content, PandasState, PolarsState, same_column
from mel_jupyter.kernel.undo.snapshot import Snapshot
from mel_jupyter.kernel.undo.states import ATTRIBUTES, MISSING, Holder

MOST_CELLS = 5
MOST_MATCHED_CELLS = 5_000_000
Kind = Literal["made", "rebound", "changed", "deleted"]


class Difference:
    """One variable's change, in words with and without its values."""

    def __init__(self, name: str, snapshot: Snapshot, now: Any) -> None:
        self.name = name
        before = snapshot.bindings.get(name, MISSING)
        self.kind: Kind = "changed" if before is now else "rebound"
        self._cells: list[ChangedCell] = []
        self._words: dict[Share, str] = {}
        if now is MISSING:
            self.kind, self._words = "deleted", {"schema": "deleted"}
        elif before is MISSING:
            self.kind = "made"
        else:
            with suppress(Exception):  # Whatever cannot be compared is still described as it stands.
                self._compare(before, now, snapshot)
        self._words = self._words or {share: brief(name, now, share) for share in ("schema", "samples")}

    def summary(self, share: Share) -> str:
        return self._words.get(share, self._words["schema"])

    def record(self) -> VariableChange:
        cells = () if is_secret(self.name) else tuple(self._cells[:MOST_CELLS])
        return VariableChange(name=self.name, kind=self.kind, summary=self.summary("samples"), cells=cells)

    def _compare(self, before: Any, now: Any, snapshot: Snapshot) -> None:
        states = [state for state in snapshot.graphs.get(self.name, {}).values() if state.target is before]
        kept = (state for state in states if isinstance(state, Content | PandasState | PolarsState))
        copies = (state.as_it_was() if isinstance(state, PandasState) else state.copy for state in kept)
        then = next((copy for copy in copies if copy is not None), before)
        holders = {state.access is ATTRIBUTES: state for state in states if isinstance(state, Holder)}
        same = "values changed" if snapshot.changed_in(self.name) else "same values"
        if (is_pandas(then) or is_polars(then)) and type(then) is type(now):
            self._words["schema"] = "; ".join(self._tables(then, now)) or same
        elif is_array(then) and is_array(now):
            self._words["schema"] = "; ".join(self._arrays(then, now)) or same
        elif scalar(then) is not None and scalar(now) is not None and not is_secret(self.name):
            self._words = {"schema": brief(self.name, now, "schema"), "samples": f"{literal(then)} → {literal(now)}"}
        elif self.kind == "changed" and False in holders:
            count = len(holders[False].inside) // (2 if isinstance(now, dict) else 1)
            size = f"{count:,} → {len(now):,} items" if count != len(now) else "items changed"
            shown = size if is_secret(self.name) else f"{size}: {literal(now)}"
            self._words = {"schema": size, "samples": shown}
        elif self.kind == "changed" and True in holders:
            self._attributes(holders[True], now)
        elif type(then) is not type(now):
            old = type(then).__name__
            self._words = {share: f"{old} → {brief(self.name, now, share)}" for share in ("schema", "samples")}

    def _attributes(self, state: Holder, now: Any) -> None:
        earlier = dict(zip(state.inside[-2::-2], map(id, state.inside[::-2]), strict=False))
        fresh = {key: value for key, value in vars(now).items() if key[0] != "_" and earlier.get(key) != id(value)}
        for share in ("schema", "samples"):
            hidden = share == "schema" or is_secret(self.name)
            parts = (f".{k}" if hidden or is_secret(k) else f".{k} = {literal(v, 30)}" for k, v in fresh.items())
            self._words[share] = listing(parts, len(fresh), 120) or f"{outline(now)}, changed inside"

    def _arrays(self, then: Any, now: Any) -> list[str]:
        parts = [f"{dimensions(then.shape)} → {dimensions(now.shape)}"] if then.shape != now.shape else []
        parts += [f"{then.dtype} → {now.dtype}"] if then.dtype != now.dtype else []
        if parts or then is now or now.dtype.hasobject:
            return parts or ["values changed"]
        numpy = sys.modules["numpy"]
        places = numpy.flatnonzero((then != now) & ((then == then) | (now == now)))
        for place in places[:MOST_CELLS]:
            where = ", ".join(map(str, numpy.unravel_index(place, now.shape)))
            self._add_cell(where, "", then.flat[place], now.flat[place])
        return [_values_changed(len(places))] if len(places) else []

    def _tables(self, then: Any, now: Any) -> list[str]:
        parts = [f"{len(then):,} → {len(now):,} rows"] if len(then) != len(now) else []
        if not is_frame(now):
            parts += [f"name: {label(then.name)} → {label(now.name)}"] if then.name != now.name else []
            then, now = then.to_frame(""), now.to_frame("")
        old, new = dict(columns(then)), dict(columns(now))
        aligned = len(then) == len(now) and (not is_pandas(now) or then.index.equals(now.index))
        if len(then) == len(now) and not aligned:
            parts.append("rows reordered or relabelled")
        if not aligned and (rows := _kept_rows(then, now)) is not None:
            then, aligned = then.take(rows), True
        distinct = len(old) == then.shape[1] and len(new) == now.shape[1]
        edits = []
        for column in (column for column in new if distinct and column in old):
            if edit := self._edit(column, then[column], now[column], aligned):
                edits.append(f"{label(column)}: {edit}" if column != "" else edit)
        parts += edits if len(edits) <= 6 else [*edits[:5], f"{len(edits) - 5:,} more columns changed"]
        renamed = _renamed(then, now) if aligned and distinct else {}
        if renamed:
            pairs = (f"{label(before)} → {label(after)}" for before, after in renamed.items())
            parts.append(f"renamed {listing(pairs, len(renamed), 120)}")
        for sign, ours, theirs in (("+", new, {*old, *renamed.values()}), ("−", old, {*new, *renamed})):
            if only := [label(column) for column in ours if column not in theirs]:
                parts.append(f"{sign} {listing(only, len(only), 120)}")
        if not parts and list(old) != list(new):
            parts.append("columns reordered")
        return parts

    def _edit(self, column: Any, then: Any, now: Any, aligned: bool) -> str:
        if then.dtype != now.dtype:
            edit = f"{dtype_name(then.dtype)} → {dtype_name(now.dtype)}"
            if aligned:
                self._column(column, then.head(1000), now.head(1000))
        elif aligned and (count := self._column(column, then, now)):
            edit = _values_changed(count)
        else:
            return ""
        # A conversion that blanks what it cannot read loses data with no other sign.
        before, after = count_missing(then), count_missing(now)
        return f"{edit} ({before:,} → {after:,} missing)" if after > before else edit

    def _column(self, column: Any, then: Any, now: Any) -> int:
        """Notes a few of the cells that differ, and counts them all."""
        if is_pandas(now):
            if same_column(then, now):
                return 0
            if then.dtype != now.dtype or now.dtype == "category":
                then, now = then.astype(object), now.astype(object)
            missing, gone = then.isna().to_numpy(), now.isna().to_numpy()
            differs, both = missing != gone, ~(missing | gone)
            differs[both] = then.array[both] != now.array[both]
            places, before, after = differs.nonzero()[0], then.iloc, now.iloc
        else:
            text = sys.modules["polars"].String
            ours, theirs = (then, now) if then.dtype == now.dtype else (then.cast(text), now.cast(text))
            places, before, after = ours.ne_missing(theirs).arg_true(), then, now
        for place in map(int, places[: max(MOST_CELLS - len(self._cells), 0)]):
            row = label(now.index[place]) if is_pandas(now) else str(place)
            self._add_cell(row, column, before[place], after[place])
        return len(places)

    def _add_cell(self, row: str, column: Any, before: Any, after: Any) -> None:
        if not is_secret(column):
            self._cells.append(ChangedCell(row=row, column=label(column), before=literal(before), after=literal(after)))


def _kept_rows(then: Any, now: Any) -> Any:
    """Where each row was before a filter or a sort, or None unless the index shows that."""
    if not is_pandas(now) or then.size > MOST_MATCHED_CELLS or then.index.nlevels > 1:
        return None
    is_renumbered = now.index.equals(sys.modules["pandas"].RangeIndex(len(now)))
    if is_renumbered or then.index.names != now.index.names or not then.index.is_unique:
        return None
    rows = then.index.get_indexer(now.index)
    return rows if (rows >= 0).all() else None


def _renamed(then: Any, now: Any) -> dict[Any, Any]:
    """The columns that kept their place and their values under a new name."""
    old, new = set(then.columns), set(now.columns)
    pairs = zip(then.columns, now.columns, strict=False)
    return {a: b for a, b in pairs if a not in new and b not in old and then[a].equals(now[b])}


def _values_changed(count: int) -> str:
    return "1 value changed" if count == 1 else f"{count:,} values changed"
