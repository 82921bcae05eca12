import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.scene import Scene
from mel_jupyter.kernel.describe import literal
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.kernel.privacy import without_secrets

SECRET = "Zq81xLm4Tt0pw7"


def told(bench, share="samples"):
    return bench.namespace.scene(share).changes_since(Scene())


def everything(bench, share="samples"):
    return "\n".join([told(bench, share), *(bench.namespace.describe(name, share) for name in bench.namespace.names())])


def test_variables_are_listed_with_shapes_and_dtypes(bench):
    bench.given(
        "import numpy as np, pandas as pd, polars as pl, xarray as xr\n"
        "a = np.zeros((2, 3), 'int8'); df = pd.DataFrame({'x': [1.5]}); p = pl.DataFrame({'y': ['a']}); n = 7\n"
        "ds = xr.Dataset({'t': ('x', [1.0])}); _private = 1; words = {'b', 'a'}\ndef f(x, y=1): pass"
    )
    listed = bench.namespace.scene("samples").variables
    assert {name: text for name, text in listed.items() if not text.startswith("module")} == {
        "a": "ndarray, 2 × 3, int8",
        "df": "DataFrame, 1 rows × 1 columns (x float64)",
        "ds": "Dataset (x: 1) of t float64",
        "f": "function(x, y)",
        "n": "int = 7",
        "p": "polars DataFrame, 1 rows × 1 columns (y String)",
        "words": "set of 2 = {'a', 'b'}",
    }


@pytest.mark.parametrize("share", ["samples", "schema"])
def test_a_large_frame_and_its_key_error_fit_in_a_few_kb(bench, share):
    bench.given("import pandas as pd; df = pd.DataFrame({'name': ['Amara'] * 500_000, 'score': 4711})  # Amara")
    bench.given("globals().update({f'v{n}': [4711] * 50 for n in range(1000)})")
    bench.cell("df['grade']")
    text = told(bench, share)
    assert len(text) < 4000
    assert "500,000 rows" in text and "score int64" in text and "KeyError: 'grade'" in text and "more)" in text
    assert ("Amara" in everything(bench, share), "4711" in text) == (share == "samples",) * 2


@pytest.mark.parametrize("cell", ["int('Amara')", "{}['Amara']", "x = 'Amara", "!echo Amara", "f'Amara {1 / 0}'"])
def test_with_share_schema_errors_and_cells_hold_no_values(bench, cell):
    bench.cell(cell)
    assert "Amara" in told(bench) and "Amara" not in told(bench, "schema")


def test_the_last_error_outlasts_agent_cells_and_goes_with_the_users_next_cell(bench):
    bench.shell.register_magic_function(lambda line: None, magic_name="agent")
    bench.cell("1 / 0")
    bench.cell("%agent why?")
    scene = bench.namespace.scene("samples")
    assert scene.cells == ("1 / 0",) and scene.error.endswith("ZeroDivisionError: division by zero")
    assert Namespace(bench.shell).scene("samples") == scene
    bench.given("x = 1")
    bench.cell("%agent again")
    assert bench.namespace.scene("samples").error == Namespace(bench.shell).scene("samples").error == ""


def test_running_a_cell_again_gives_the_same_scene(bench):
    cell = "class A: pass\na = A(); things = [A(), len, lambda: 1]; things.append(things)"
    bench.given(cell)
    first = everything(bench)
    bench.given(cell)
    assert sorted(everything(bench).splitlines()) == sorted(first.splitlines()) and "0x" not in first


def test_looking_runs_none_of_the_users_code(bench):
    bench.given(
        "import polars as pl\ncalls = []\n"
        "def note(*_): calls.append(1); raise RuntimeError\n"
        "class Lazy:\n    __repr__ = __len__ = __iter__ = __getattr__ = note\n    __class__ = shape = property(note)\n"
        "class Rows(list):\n    __repr__ = __len__ = __iter__ = note\n"
        "lazy, rows, inside, numbers = Lazy(), Rows([1]), {'a': Lazy()}, iter([1, 2])\n"
        "query = pl.LazyFrame({'a': [1]}).map_batches(note)"
    )
    assert "lazy: Lazy" in everything(bench)
    assert bench.value("calls, next(numbers)") == ([], 1)


def test_looking_imports_no_data_library():
    code = (
        "import sys; from IPython import InteractiveShell; from mel_jupyter.kernel.namespace import Namespace\n"
        "shell = InteractiveShell(); shell.user_ns['x'] = [object()]; Namespace(shell).scene('samples')\n"
        "sys.exit(bool({'numpy', 'pandas', 'polars', 'xarray'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "cell",
    [
        "API_KEY = 'SECRET'",
        "apiKey: str = 'SECRET'; other = apiKey",
        "config = {'db': {'password': 'SECRET'}}",
        "import os; dict(os.environ)['MY_TOKEN'] = 'SECRET'",
        "import types; client = types.SimpleNamespace(api_key='SECRET')",
        "url = 'postgresql://me:SECRET@db/x'",
        "url = 'https://example.org/?token=SECRET&a=1'",
        "headers = {'Authorization': 'Bearer SECRET'}",
        "k = 'sk-ant-SECRETSECRET'",
        "password = (\n    'SECRET'\n)",
        "user, password = 'me', 'SECRET'",
        "auth = ('me', 'SECRET')",
        "raise ValueError('bad password=SECRET')",
    ],
)
def test_secrets_are_never_shown(bench, cell):
    bench.cell(cell.replace("SECRET", SECRET))
    text = everything(bench)
    assert SECRET not in text and "[redacted]" in text


def test_only_credentials_go_to_the_redactor(bench):
    bench.given(
        f"sort_key = 'passenger_id'; key = 'sales_2024_q1'; token = 'hello world'; hf_token = '{SECRET}'\n"
        "config = {'password': 'correct horse'}"
    )
    assert sorted(bench.namespace.secrets()) == [SECRET, "correct horse"]


values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(values)
def test_any_value_is_described_in_one_short_line(value):
    text = literal(value)
    assert len(text) < 400 and "\n" not in text


@given(st.text(alphabet="ab=:'\"() \n"))
def test_text_with_no_secret_is_untouched(text):
    assert without_secrets(text) == text
