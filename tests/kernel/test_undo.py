import gc
import sys
import tracemalloc
import weakref

import pytest

from mel_jupyter.settings import Settings

IMPORTS = "import collections, dataclasses, functools, random, numpy as np, pandas as pd, polars as pl, xarray as xr\n"
FRAME = "df = pd.DataFrame({'age': [22.0, None, 38.0], 'name': ['a', 'b', 'c'], 'n': [1, 2, 3]})\n"
BOX = "class Box:\n    def __init__(self): self.items = []\n    def add(self, x): self.items.append(x); self.last = x\n"

# What the user has, what the agent does, and what to look at.
CHANGES = {
    "rebinding": ("x = 1", "x = 2", "x"),
    "deletion": ("x = [1]", "del x", "globals().get('x')"),
    "nested containers": ("d = {'a': [1, {'b': {2}}]}; inner = d['a'][1]", "d['a'][1]['b'].add(3)", "d, inner"),
    "dict order": ("d = {'a': 1, 'b': 2}", "d['a'] = d.pop('a')", "d"),
    "a cycle": ("a = []; a.append(a)", "a.append(1)", "a"),
    "a list in a tuple": ("t = ([1], 2)", "t[0].clear()", "t"),
    "an equal value of another type": ("a = [1]", "a[0] = True", "a"),
    "collections": (
        "c = collections.Counter('aab'); o = collections.OrderedDict(a=1, b=2); q = collections.deque([1, 2], 2)\n"
        "d = collections.defaultdict(list); b = bytearray(b'ab')",
        "c.update('bc'); o.move_to_end('a'); q.append(3); d['k'].append(1); b[0] = 0",
        "c, o, q, d, b",
    ),
    "a cell of a frame": (FRAME, "df.loc[0, 'age'] = 1", "df"),
    "a frame in a dict": (FRAME + "d = {'df': df}", "d['df']['z'] = 1", "df"),
    "labels": (FRAME, "df.index.name = 'id'; df.columns = list('xyz'); df.attrs['k'] = 1", "df, df.attrs"),
    "a series": ("s = pd.Series([1, None], dtype='Int64', name='a')", "s[1] = 5; s.name = 'b'", "s"),
    "a category": ("s = pd.Series(list('aba'), dtype='category')", "s.iloc[0] = 'b'", "s"),
    "dates": ("s = pd.Series(pd.date_range('2020', periods=2, tz='UTC'))", "s.iloc[0] = pd.NaT", "s"),
    "a write past copy-on-write": (
        "df = pd.DataFrame({'n': pd.array([1, 2])}); s = df['n']",
        "df['n'].array[0] = 9",
        "df, s",
    ),
    "an array under a frame": ("a = np.zeros((2, 2)); df = pd.DataFrame(a, copy=False)", "a[0, 0] = 1", "a, df"),
    "a frame that moves off its changed array": (
        "a = np.zeros((2, 1)); df = pd.DataFrame(a, copy=False)",
        "a += 1; df[0] = [1.0, 1.0]",
        "a, df",
    ),
    "a list in a frame": ("df = pd.DataFrame({'tags': [['a'], []]})", "df.at[0, 'tags'].append('b')", "df"),
    "a view": ("a = np.arange(6); v = a[::2]", "v[:] = -1", "a, v"),
    "a shape": ("a = np.arange(6)", "a.resize((2, 3), refcheck=False)", "a"),
    "the sign of zero": ("a = np.zeros(2)", "a[0] = -0.0", "a"),
    "a mask": ("m = np.ma.array([1, 2], mask=[0, 1])", "m[0] = np.ma.masked", "m"),
    "strings": ("a = np.array(['x' * 30, 'b'], dtype='T')", "a[0] = 'y' * 30", "a"),
    "objects": ("a = np.array([[1], None], dtype=object)", "a[0].append(2); a[1] = 3", "a"),
    "polars": (
        "p = pl.DataFrame({'a': [1, 2]}); s = pl.Series([1.0])",
        "p[0, 'a'] = 9; p.extend(p.clone()); p.insert_column(1, p['a'].alias('b')); s[0] = 2",
        "p, s",
    ),
    "xarray": ("ds = xr.Dataset({'t': ('x', [1.0, 2.0])}, {'x': [5, 6]})", "ds['t'][0] = 9; ds['u'] = ds.t * 2", "ds"),
    "a function's global": ("log = []\ndef inner(): log.append(1)\ndef outer(): inner()", "outer()", "log"),
    "a global statement": ("n = 0\ndef bump():\n    global n\n    n += 1", "bump()", "n"),
    "a closure": (
        "def make():\n    n = 0\n    def f(step=1):\n        nonlocal n\n        n += step\n        return n\n"
        "    return f\nf = make()",
        "f()",
        "f(0)",
    ),
    "a default": ("def f(x, seen=[]): seen.append(x)", "f(1)", "f.__defaults__"),
    "a bound method": ("a = []; add = functools.partial(a.append, 1)", "add()", "a"),
    "a decorated function": ("a = []\n@functools.singledispatch\ndef f(x): a.append(x)", "f(1)", "a"),
    "an object": (BOX + "box = Box()", "box.add(1)", "vars(box)"),
    "a method's global": ("log = []\nclass A:\n    def go(self): log.append(1)\na = A()", "a.go()", "log"),
    "a class attribute": ("class A:\n    n = 0", "A.n += 1; A.m = 2", "A.n, hasattr(A, 'm')"),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass P:\n    x: int\np = P(1)", "p.x = 2", "p"),
    "random generators": (
        "import copy; a, b, c = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)",
        "a.random(), b.random(), c.random()",
        "[copy.deepcopy(each).random() for each in (a, b, c)]",
    ),
    "globals()": ("a = [1]", "globals()['a'].append(2)", "a"),
    "eval": ("ab = [1]", "eval('a' + 'b').append(2)", "ab"),
    "a magic": ("a = [1]", "%time a.append(2)", "a"),
}


@pytest.mark.parametrize(("given", "change", "look"), CHANGES.values(), ids=CHANGES)
def test_undo_and_redo_go_back_and_forth(bench, given, change, look):
    if "dtype='T'" in given:
        pytest.importorskip("numpy", minversion="2")
    bench.given(IMPORTS + given)
    before = repr(bench.value(look))
    bench.ok(change)
    after = repr(bench.value(look))
    assert after != before
    for step, expected in [(bench.undo, before), (bench.redo, after), (bench.undo, before)]:
        restored, left = step()
        assert restored and not left
        assert repr(bench.value(look)) == expected


def test_rows_come_back_under_both_names_and_the_generator_is_named(bench):
    bench.given(IMPORTS + FRAME + "alias = df; numbers = (n for n in range(9))")
    bench.ok("df.dropna(inplace=True); tmp = 1; next(numbers)")
    restored, left = bench.undo()
    assert restored == ["alias", "df", "tmp"]
    assert list(left) == ["numbers"] and "generator" in left["numbers"]
    assert bench.value("len(df), df is alias, 'tmp' in globals()") == (3, True, False)


def test_reading_changes_nothing(bench):
    bench.given(IMPORTS + FRAME + BOX + "box = Box(); g = df.groupby('name'); ds = df.to_xarray(); p = pl.Series([1])")
    outcome = bench.ok("df.describe(), df.values, df.T, g.n.sum(), ds.age.mean(), ds.sel(index=0), p.sum(), box.items")
    assert outcome.variables == ()
    assert bench.undo() == ([], {})


def test_a_module_of_the_users_is_followed(bench, work, monkeypatch):
    (work / "tally_module.py").write_text("SEEN = []\nLIMIT = 1\ndef add(x): SEEN.append(x)\n")
    monkeypatch.syspath_prepend(work)
    bench.given("import tally_module; from tally_module import SEEN, add")
    bench.ok("add(1)")
    bench.ok("tally_module.LIMIT = 2")
    bench.undo()
    del sys.modules["tally_module"]
    assert bench.value("SEEN, tally_module.LIMIT") == ([], 1)


def test_several_snippets_are_one_change_even_when_one_fails(bench):
    bench.given(IMPORTS + "a = np.arange(4); v = a[:2]; d = {'k': [1]}")
    bench.ok("v[0] = 9; held = d['k']; numbers = iter(range(3))")
    bench.run("a += 1; held.append(2); next(numbers); 1 / 0")
    bench.ok("a = None; del held")
    assert bench.undo()[1] == {}
    assert bench.value("a.tolist(), v.tolist(), d") == ([0, 1, 2, 3], [0, 1], {"k": [1]})
    assert not {"held", "numbers"} & bench.namespace.names()


@pytest.mark.parametrize(
    ("change", "edit"),
    [
        ("df['z'] = 1", "df.loc[0, 'n'] = 7"),
        ("df = df.dropna()", "df['mine'] = 1"),
        ("df = df.dropna()", "df = 'mine'"),
        ("del df", "df = 'mine'"),
        ("df = {'a': [np.zeros(2)]}", "df['a'][0][1] = 5"),
    ],
)
def test_what_the_user_changed_since_is_left_alone(bench, change, edit):
    bench.given(IMPORTS + FRAME + "x = 1")
    bench.ok(change + "; x = 2")
    bench.given(edit)
    mine = repr(bench.value("df"))
    assert bench.undo() == (["x"], {"df": "it has changed since"})
    assert (repr(bench.value("df")), bench.value("x")) == (mine, 1)


def test_the_users_edit_between_snippets_survives(bench):
    bench.given("a = []; holder = [a]")
    bench.ok("a.append(1)")
    bench.given("a.append('mine')")
    bench.ok("holder[0].append(2)")
    restored, left = bench.undo()
    assert (restored, sorted(left)) == ([], ["a", "holder"])
    assert bench.value("a") == [1, "mine", 2]


def test_the_users_edit_survives_in_an_object_that_left_the_variable(bench):
    bench.given("inner = []; outer = [inner]")
    bench.ok("outer[0].append(1); outer.clear()")
    bench.given("inner.append('mine')")
    assert list(bench.undo()[1]) == ["outer"]
    assert bench.value("inner") == [1, "mine"]


def test_redo_leaves_what_the_user_changed_after_the_undo(bench):
    bench.given("a = []")
    bench.ok("a.append(1); b = 2")
    bench.undo()
    bench.given("a.append('mine')")
    assert bench.redo() == (["b"], {"a": "it has changed since"})


def test_a_run_that_goes_on_after_an_undo_is_undone_from_there(bench):
    bench.given("a = []")
    bench.ok("a.append(1); b = 2")
    bench.undo()
    bench.ok("a.append(3)")
    assert bench.redo() == ([], {})
    assert bench.undo() == (["a"], {})
    assert bench.value("a") == []


def test_a_window_on_a_large_array_and_the_array_itself_are_restored_in_order(bench):
    bench.given(IMPORTS + "big = np.zeros(5_000_000); window = big[:10]")
    bench.ok("window[0] = 1")
    bench.ok("big[99] = 2")
    for step, total in [(bench.undo, 0), (bench.redo, 3), (bench.undo, 0)]:
        assert step() == (["big", "window"], {})
        assert bench.value("big.sum()") == total


def test_a_fitted_estimator_gets_its_earlier_fit_back(bench):
    bench.given(
        "from sklearn.tree import DecisionTreeClassifier as Tree; from sklearn.pipeline import make_pipeline\n"
        "X = [[0], [1]]; model = make_pipeline(Tree()).fit(X, ['a', 'b'])"
    )
    assert bench.ok("model.predict(X)").variables == ()
    bench.ok("model.fit(X, ['c', 'd'])")
    assert bench.undo() == (["model"], {})
    assert bench.value("model.predict(X).tolist()") == ["a", "b"]


def test_runs_are_undone_newest_first(bench):
    bench.given(IMPORTS + FRAME)
    bench.ok("df['y'] = 1", "first")
    bench.ok("df['z'] = 2; df = df.dropna()", "second")
    assert bench.undo("first") == ([], {"df": "it has changed since"})
    assert bench.undo("second") == bench.undo("first") == (["df"], {})
    assert bench.value("df.shape") == (3, 3)
    assert bench.redo("first") == bench.redo("second") == (["df"], {})
    assert bench.value("df.shape") == (2, 5)


def test_undo_does_not_reach_into_a_lazy_copy_made_since(bench):
    bench.given(IMPORTS + FRAME)
    bench.ok("df.loc[0, 'n'] = 9")
    bench.given("mine = df.rename(columns=str.upper)")
    bench.undo()
    assert bench.value("df.n[0], mine.N[0]") == (1, 9)


def test_a_connection_is_named_and_the_rest_of_its_holder_restored(bench):
    bench.given("import sqlite3; state = {'db': sqlite3.connect(':memory:'), 'n': 0}")
    bench.ok("state['db'].execute('create table t (a)'); state['n'] += 1")
    restored, left = bench.undo()
    assert restored == ["state"] and "Connection" in left["state"]
    assert bench.value("state['n'], state['db'].close()") == (0, None)


def test_matplotlibs_search_for_fonts_is_no_effect_to_warn_of(bench):
    bench.ok("import matplotlib.font_manager as fonts; n = len(fonts._get_fontconfig_fonts.__wrapped__())")
    assert bench.undo()[1] == {}


def test_files_written_and_programs_run_are_named(bench, work):
    (work / "old.txt").touch()
    (work / "read.txt").touch()
    bench.given(IMPORTS + FRAME + "import os, pathlib, tempfile")
    bench.ok("df.to_csv('out.csv'); os.remove('old.txt'); pathlib.Path('read.txt').read_text()")
    bench.ok("tempfile.NamedTemporaryFile().close(); pl.DataFrame({'a': [1]}).write_parquet('p.parquet')\n!true")
    left = bench.undo()[1]
    assert list(left) == ["File old.txt", "File out.csv", "Files from write_parquet", "Programs that snippets ran"]


def test_an_array_over_the_budget_is_named_only_if_it_changed(bench):
    bench.settings = Settings(undo_mb=1)
    bench.given(IMPORTS + "big = np.zeros(1_000_000); x = 1")
    bench.ok("big.sum()")
    assert bench.undo() == ([], {})
    bench.ok("big[5] = 1; x = 2")
    restored, left = bench.undo()
    assert restored == ["x"] and "undo_mb" in left["big"]


def test_an_alias_is_not_paid_for_twice(bench):
    bench.settings = Settings(undo_mb=10)
    bench.given(IMPORTS + "a = np.zeros(1_000_000); b = c = a")
    bench.ok("a += 1")
    assert bench.undo() == (["a", "b", "c"], {})


def test_a_frame_far_over_the_budget_costs_only_the_columns_that_change(bench):
    pytest.importorskip("pandas", minversion="3")
    bench.settings = Settings(undo_mb=10)
    bench.given(IMPORTS + "df = pd.DataFrame({name: np.zeros(1_000_000) for name in 'abcdef'})")
    bench.ok("df.loc[0, 'a'] = 1", "first")
    bench.ok("df = df.assign(z=1)", "second")
    bench.ok("df = df.rename(columns=str.upper)", "third")
    assert bench.undo("third") == bench.undo("second") == bench.undo("first") == (["df"], {})
    assert bench.value("df.a.sum(), df.shape[1]") == (0, 6)


def test_a_write_past_copy_on_write_in_a_large_frame_is_named(bench):
    pytest.importorskip("pandas", minversion="3")
    bench.given(IMPORTS + "df = pd.DataFrame({'n': pd.array(np.arange(1_000_000))})")
    bench.ok("df['n'].array[0] = 9")
    restored, left = bench.undo()
    assert not restored and "copy-on-write" in left["df"]


def test_a_snippet_does_not_pay_for_data_that_it_cannot_reach(bench):
    bench.given(IMPORTS + "big = np.zeros(10_000_000); window = big[:10]; small = [1]")
    bench.ok("pass")
    tracemalloc.start()
    bench.ok("small.append(2); window[0] = 1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    assert bench.undo() == (["small", "window"], {})


@pytest.mark.parametrize("change", ["a += 1", "a = a + 1"])
def test_memory_stays_flat_over_many_runs_and_what_was_dropped_is_named(bench, change):
    bench.settings = Settings(undo_mb=5)
    bench.given(IMPORTS + "a = np.zeros(125_000)")
    tracemalloc.start()
    for run in range(200):
        bench.ok(change, str(run))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 9_000_000
    assert bench.undo("199") == bench.undo("198") == (["a"], {})
    assert "undo_mb" in bench.undo("150")[1]["a"]
    assert "undo_mb" in bench.undo("0")[1]["a"]


def test_a_large_value_that_the_user_deletes_is_freed(bench):
    bench.settings = Settings(undo_mb=1)
    bench.ok("import numpy as np; big = np.zeros(1_000_000)")
    alive = weakref.ref(bench.value("big"))
    bench.given("del big")
    assert alive() is None
