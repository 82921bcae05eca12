"""Random in-place changes, checked against a deep copy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tests.kernel.bench import plain_bench

START = """
import numpy as np, pandas as pd, polars as pl
class Box: pass
df = pd.DataFrame({'a': [3.0, None, 1.0, 2.0], 'b': [1, 2, 3, 4], 's': list('wxyz'), 'tags': [[], [1], [], []]})
alias, column = df, df['b']
array = np.arange(12.0).reshape(3, 4)
view = array[1:, ::2]
polar = pl.DataFrame({'a': [1, 2, 3]})
items, box = [1, [2, 3]], Box()
box.seen = {1}
tree = {'df': df, 'items': items, 'pair': (array, box)}
def touch(n): tree['items'].append([n])
"""
NAMES = ["df", "alias", "column", "array", "view", "polar", "items", "box", "tree", "made"]
STEPS = [
    "df.loc[df.index[0], 'a'] = N",
    "df.iloc[-1, 1] = N",
    "df['cN'] = N",
    "df.dropna(inplace=True)",
    "df.sort_values('a', inplace=True)",
    "df.rename(columns={'s': 'sN'}, inplace=True)",
    "df['b'] = df['b'].astype('Float64')",
    "df['b'] += N",
    "df['tags'].iloc[0].append(N)",
    "df.index.name = 'iN'",
    "df = df.iloc[::-1]",
    "alias.loc[N + 10] = alias.iloc[0]",
    "tree['df'].pop('s')",
    "column.iloc[0] = N",
    "array *= N",
    "array.sort(axis=0)",
    "array = array + N",
    "view[0] = np.nan",
    "tree['pair'][0][2, 2] = N",
    "polar[0, 'a'] = N",
    "polar.extend(polar.head(1))",
    "items.reverse()",
    "items.pop()",
    "items = [items]",
    "touch(N)",
    "box.seen ^= {N}",
    "box.field = array[N % 3]",
    "box.field += 1",
    "tree[N] = items",
    "del tree['items']",
    "made = [df, view, N]",
    "made[1][1] = N",
    "del column",
]
steps = st.builds(lambda step, n: step.replace("N", str(n)), st.sampled_from(STEPS), st.integers(0, 3))
snippets = st.lists(steps, min_size=1, max_size=3).map("\n".join)
runs = st.lists(snippets, min_size=1, max_size=3)


def picture(value, seen):
    """The content, and which parts are the same object."""
    if isinstance(value, int | float | str):
        return repr(value)
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = len(seen)
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv(), str(value.dtypes)
    if isinstance(value, np.ndarray):
        return pickle.dumps(value.tolist())
    if isinstance(value, pl.DataFrame):
        return value.write_csv()
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, list | tuple):
        return [picture(item, seen) for item in value]
    return [(key, picture(item, seen)) for key, item in (value if isinstance(value, dict) else vars(value)).items()]


def everything(bench):
    return picture({name: bench.variables[name] for name in NAMES if name in bench.variables}, {})


@given(st.lists(runs, min_size=1, max_size=3))
def test_undo_and_redo_pass_through_exactly_the_earlier_states(history):
    with plain_bench() as bench:
        bench.given(START)
        states = [everything(bench)]
        for run, codes in enumerate(history):
            for code in codes:
                bench.run(code, str(run))
            states.append(everything(bench))
        for _ in range(2):
            for run in reversed(range(len(history))):
                assert bench.undo(str(run))[1] == {}
                assert everything(bench) == states[run]
            for run in range(len(history)):
                assert bench.redo(str(run))[1] == {}
                assert everything(bench) == states[run + 1]


@given(runs, steps)
def test_redo_takes_back_a_partial_undo(codes, edit):
    with plain_bench() as bench:
        bench.given(START)
        for code in codes:
            bench.run(code)
        bench.cell(edit)
        edited = everything(bench)
        restored, left = bench.undo()
        assert not set(restored) & set(left)
        assert bench.redo() == (restored, {})
        assert everything(bench) == edited


@given(runs, runs)
def test_undo_never_loses_what_the_user_added(before, after):
    with plain_bench() as bench:
        bench.given(START + "kept = box.seen, df")
        for code in before:
            bench.run(code)
        bench.given("kept[0].add('mine'); kept[1]['mine'] = 1")
        for code in after:
            bench.run(code)
        bench.undo()
        assert bench.value("'mine' in kept[0] and 'mine' in kept[1]")
