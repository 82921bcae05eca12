"""Loading the extension and the first cells after it, by the clock, each in a new kernel."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.speed.hosts import Magic
from tests.support.server import reply

LOAD = "%load_ext mel_jupyter"
AGENT = "%agent --fresh Go on."
PAUSE = "import time; time.sleep(3)"
ROUNDS = 3
NOTEBOOKS = {
    "yardstick": ["import anywidget, pydantic; pydantic.BaseModel"],
    "typed": [LOAD, PAUSE, AGENT],
    "run all": [LOAD, AGENT],
    "pandas alone": ["import pandas"],
    "pandas": [LOAD, "import pandas"],
}


def _seconds(bench, cells, dialect="openai-chat"):
    """How long each cell takes, from its request to its end."""
    with closing(Magic(bench.folder(), bench.env(dialect=dialect), load=False)) as host:
        host.execute("pass")
        bench.script(*[reply("Ready.")] * cells.count(AGENT))
        return [host.measure(cell).wall for cell in cells]


def start(bench):
    times = defaultdict(list)
    for name, cells in [*NOTEBOOKS.items()] * ROUNDS:
        seconds = _seconds(bench, cells)
        times[name].append(seconds[-1])
        times["load"] += seconds[: cells[0] == LOAD]
    ms = {name: 1000 * median(seconds) for name, seconds in times.items()}

    def against(what, ours, theirs, **limits):
        bench.figure(what, ours / theirs, detail=f"{ours:.0f} ms against {theirs:.0f} ms", **limits)

    against("`%load_ext`, against importing anywidget and pydantic", ms["load"], ms["yardstick"], must=1.5, goal=1)
    against("The first cell, 3 s after loading, against that import", ms["typed"], ms["yardstick"], must=3, goal=1.5)
    for dialect in ("anthropic", "openai", "google"):
        first = 1000 * median(_seconds(bench, NOTEBOOKS["typed"], dialect)[-1] for _ in range(ROUNDS))
        against(f"The same with the `{dialect}` client", first, ms["yardstick"], must=3, goal=1.5)
    bench.figure("The first cell straight after loading, as in Run All", ms["run all"], " ms")
    against("`import pandas` straight after loading, against without it", ms["pandas"], ms["pandas alone"])
    bench.figure("`mel-jupyter run`, from start to exit", median(_command(bench) for _ in range(ROUNDS)), " s")


def _command(bench):
    bench.script(reply("Ready."))
    command, began = [Path(sys.executable).with_name("mel-jupyter"), "run", "Go on."], time.perf_counter()
    subprocess.run(command, cwd=bench.folder(), env=os.environ | bench.env(), check=True, capture_output=True)
    return time.perf_counter() - began
