import logging
import sys
import threading
import tracemalloc

import psutil
import pytest

from mel_jupyter.settings import Settings
from tests.kernel.conftest import bench as bench

FRAME = "import pandas as pd, polars as pl, numpy as np\ndata = {'age': [22.0, None, 38.0], 'n': [1, 2, 3]}\n"


def test_prints_and_the_last_expression_come_back_and_history_is_left_alone(bench):
    bench.given("40 + 2")
    history = repr(bench.value("_, In, Out")), bench.shell.execution_count
    assert bench.ok("for _ in range(2): print('hi')\nx = 5\nx + 1").output == "hi\nhi\n6\n"
    assert bench.ok("x + 1;  # quiet").output == bench.ok("").output == ""
    assert (repr(bench.value("_, In, Out")), bench.shell.execution_count) == history


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = 'there'\nprint(1)\n!echo hi $x\nprint(2)", "1\nhi there\n2\n"),
        ("!exit 3", "[exit status 3]\n"),
        ("!cat", ""),
        ("lines = !echo a\nlines", "['a']\n"),
        ("import subprocess; subprocess.run(['echo', 'é']).returncode", "é\n0\n"),
        ("import subprocess; subprocess.check_output(['echo', 'a'])", "b'a\\n'\n"),
        ("import os; os.waitstatus_to_exitcode(os.system('echo a >&2; exit 2'))", "a\n2\n"),
        ("from threading import Thread; t = Thread(target=print, args='a'); t.start(); t.join()", "a\n"),
        ("import multiprocessing as m; p = m.get_context('fork').Process(target=print); p.start(); p.join()", "\n"),
        ("print('\\ud800')", "?\n"),
        ("%%capture kept\nprint('hidden')", ""),
        ("import sys; sys.stdin.read()", "''\n"),
        ("import sys; print('a'); sys.exit(); print('b')", "a\n"),
    ],
)
def test_output_reads_as_in_a_cell(bench, code, expected):
    assert bench.ok(code).output == expected


def test_timing_and_help_magics_work(bench):
    assert "Wall time" in bench.ok("%%time\ny = 2").output
    assert bench.value("y") == 2
    assert "number of items" in bench.ok("len?").output
    assert bench.run("%%time\n1 / 0").summary == "ZeroDivisionError"


def test_an_earlier_log_handler_is_heard_and_another_threads_print_is_not(bench, capsys):
    go, printed = threading.Event(), threading.Event()
    threading.Thread(target=lambda: (go.wait(), print("mine"), printed.set())).start()
    log = logging.Logger("test")
    log.addHandler(logging.StreamHandler(sys.stderr))
    bench.variables.update(go=go, printed=printed, log=log)
    assert bench.ok("go.set(); printed.wait(); log.warning('heard')").output == "heard\n"
    assert capsys.readouterr() == ("mine\n", "")


def test_a_traceback_is_short_and_names_no_changing_file(bench):
    bench.given("import json\ndef load(text):\n    return json.loads(text)")
    outcome = bench.run("x = 1\nload('{')")
    assert (outcome.status, outcome.summary) == ("error", "JSONDecodeError")
    assert outcome.output.splitlines()[:4] == [
        "Traceback:",
        "  snippet, line 2: load('{')",
        "  cell, line 3, in load: return json.loads(text)",
        "  decoder.py, in raw_decode",
    ]
    assert [change.name for change in outcome.variables] == ["x"]
    assert bench.run("x = (").output == "Traceback:\n  snippet, line 1: x = (\nSyntaxError: '(' was never closed"


@pytest.mark.parametrize(("code", "error"), [("input()", "EOFError"), ("raise SystemExit(2)", "SystemExit")])
def test_input_and_exit_are_errors_of_the_snippet(bench, code, error):
    assert bench.run(code).summary == error


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "while True: print('x')",
        "import asyncio; await asyncio.sleep(200)",
        "import time\nfor n in range(9):\n    try: time.sleep(200)\n    except BaseException: pass",
    ],
)
def test_a_snippet_times_out(bench, code):
    bench.settings = Settings(command_timeout=0.3)
    outcome = bench.run(code, write=len)
    assert (outcome.status, outcome.summary) == ("error", "timed out")
    bench.settings = Settings()
    assert bench.ok("import asyncio; await asyncio.sleep(0, len(asyncio.all_tasks()))").output == "1\n"


def test_stop_ends_the_process_tree_and_tells_what_had_changed(bench):
    printed = []
    outcome = bench.run(
        "x = 1\n!sh -c 'echo $$$$; exec sleep 200' & wait\nx = 2",
        write=lambda text: (printed.append(text), bench.stop()),
    )
    assert (outcome.status, outcome.note) == ("stopped", "[made x: int = 1]")
    try:
        sleeper = psutil.Process(int(printed[0]))
        while sleeper.status() != psutil.STATUS_ZOMBIE:
            pass
    except psutil.NoSuchProcess:
        pass
    assert bench.undo()[0] == ["x"]


@pytest.mark.parametrize("code", ["for n in range(512): print('x' * (2**20 - 1))", "!head -c 536870912 /dev/zero"])
def test_half_a_gigabyte_of_output_takes_bounded_memory(bench, code):
    sizes = []
    tracemalloc.start()
    bench.run(code, write=lambda text: sizes.append(len(text)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 2**29
    assert peak < 20_000_000


def test_a_figure_is_shown_once_to_the_user_and_the_model(bench):
    outcome = bench.ok("import matplotlib.pyplot as plt\nfig, ax = plt.subplots(); ax.set_title('Fares'); fig")
    (image,) = outcome.images
    assert (outcome.displays, image.alt) == ((image,), "Fares")
    assert bench.blobs.get(image.blob).startswith(b"\x89PNG")
    assert "1 figure" in outcome.note
    assert bench.value("plt.get_fignums()") == []


@pytest.mark.parametrize("library", ["pd", "pl"])
def test_a_frame_is_a_table_on_the_card_and_text_for_the_model(bench, library):
    bench.given(FRAME)
    outcome = bench.ok(f"{library}.DataFrame(data)")
    (table,) = outcome.displays
    assert "<td>38.0</td>" in table.html and "38.0" in outcome.output


@pytest.mark.parametrize(
    ("given", "code", "kind", "summary"),
    [
        (
            "x = pd.DataFrame(data)",
            "x = x.dropna().astype({'age': int}).assign(half=1).drop(columns='n')",
            "rebound",
            "3 → 2 rows; age: float64 → int64; + half; − n",
        ),
        ("x = pd.DataFrame(data)", "x.loc[1, 'age'] = 5", "changed", "age: 1 value changed"),
        (
            "x = pd.DataFrame(data)",
            "x = x.sort_values('n', ascending=False)",
            "rebound",
            "rows reordered or relabelled",
        ),
        ("x = pd.DataFrame(data)", "x = x.dropna(); x.n *= 100", "rebound", "3 → 2 rows; n: 2 values changed"),
        ("x = pd.DataFrame(data)", "x = x.dropna().reset_index(drop=True)", "rebound", "3 → 2 rows"),
        ("x = pd.DataFrame(data)", "x = x.rename(columns={'n': 'm '})", "rebound", "renamed n → 'm '"),
        ("x = pl.DataFrame(data)", "x = x.rename({'n': 'm'})", "rebound", "renamed n → m"),
        ("x = pd.DataFrame(data)", "x['m'] = x.pop('n') + 1", "changed", "+ m; − n"),
        (
            "x = pd.Series(['1', 'n.d.', '1'], dtype=object)",
            "x = pd.to_numeric(x.drop_duplicates(), errors='coerce')",
            "rebound",
            "3 → 2 rows; object → float64 (0 → 1 missing)",
        ),
        ("x = pd.DataFrame(data)", "x = x.copy()", "rebound", "same values"),
        ("x = pl.DataFrame(data)", "x = x.with_columns(pl.col('age').fill_null(0))", "rebound", "age: 1 value changed"),
        ("x = pd.Series(['a', None])", "x[:] = 'b'", "changed", "2 values changed"),
        ("x = np.array([np.nan, 1, 2])", "x[2] = 0", "changed", "1 value changed"),
        ("x = 1", "x += 1", "rebound", "1 → 2"),
        ("x = [1]", "x.append(2)", "changed", "1 → 2 items: [1, 2]"),
        ("class A: pass\nx = A(); x.a = 1", "x.b = 2", "changed", ".b = 2"),
        ("x = 1", "del x", "deleted", "deleted"),
        (
            "pass",
            "import os; from json import dumps, JSONEncoder; x = np.zeros((2, 3))",
            "made",
            "ndarray, 2 × 3, float64",
        ),
    ],
)
def test_the_data_diff_says_what_changed(bench, given, code, kind, summary):
    bench.given(FRAME + given)
    outcome = bench.ok(code)
    assert [(change.name, change.kind, change.summary) for change in outcome.variables] == [("x", kind, summary)]
    assert f"x: {summary}" in outcome.note


@pytest.mark.parametrize(
    ("code", "is_told"),
    [
        ("x['n'] = x['n'].rename('m')", True),
        ("x.drop_duplicates(inplace=True)", True),
        ("x.loc[x.n > 99, 'n'] += 1", True),
        ("x['n'] += 1", False),
        ("x.attrs['source'] = 'survey'", False),
        ("x.n.sum()", False),
        ("import os; os.environ['MEL_TEST_UNSEEN'] = '1'; del os.environ['MEL_TEST_UNSEEN']", False),
        ("untracked[0] = 1", False),
    ],
)
def test_the_model_is_told_when_a_write_certainly_changed_nothing(bench, code, is_told):
    bench.given(FRAME + "import mmap, os; x = pd.DataFrame(data); untracked = mmap.mmap(-1, 8)")
    assert ("nothing changed" in bench.ok(code).note) is is_told


def test_changed_cells_unfold(bench):
    bench.given(FRAME + "df = pd.DataFrame(data, index=list('abc'))")
    (cell,) = bench.ok("df = df.fillna(30)").variables[0].cells
    assert (cell.row, cell.column, cell.before, cell.after) == ("b", "age", "nan", "30.0")


def test_the_diff_tells_the_model_no_values_with_share_schema_and_nobody_a_secret(bench):
    bench.settings = Settings(share="schema")
    bench.given("x = 4711; items = [4711]; password = 'hunter2'")
    outcome = bench.ok("x += 1; items.append(x); y = x; password += '!'")
    assert "471" not in outcome.note and "4712" in outcome.variables[0].summary
    assert "hunter2" not in outcome.model_dump_json()


@pytest.mark.parametrize(
    ("code", "finished"),
    [
        ("import os\nx = 'é'  # note\n\nos.nothing", "import os\nx = 'é'"),
        ("x = 1; y = (\n1 / 0)\nz = 3", "x = 1"),
        ("def f():\n    1 / 0\nx = 1\nfor i in 'ab':\n    y = i\n    f()", "def f():\n    1 / 0\nx = 1"),
        ("import asyncio\nawait asyncio.sleep(0)\nx = 1 / 0", "import asyncio\nawait asyncio.sleep(0)"),
        ("1 / 0\nx = 1", ""),
        ("x = 1\ny = (", ""),
        ("x = 1\ny = 2", ""),
    ],
)
def test_a_snippet_that_fails_says_which_statements_it_finished(bench, code, finished):
    assert bench.run(code).finished_code == finished
