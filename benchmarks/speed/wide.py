"""Each feature at its usual size and at ten times that, through each host that has it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.speed.hosts import Magic, Python, Terminal
from benchmarks.speed.replies import Streamed, long_run, python, report, task_list
from mel_jupyter.store.runs import new_run_id
from tests.support.server import call, reply

HOSTS = {"magic": Magic, "python": Python, "terminal": Terminal, "browser": None}
COLUMNS = ("Case", "Size", "Magic", "Python", "Terminal", "Browser", "Longest page task", "Memory")
CASES = {}


@dataclass(frozen=True)
class Case:
    title: str
    sizes: tuple[int, int]
    unit: str
    run: Callable
    hosts: tuple[str, ...]


def case(title, usual, unit, hosts=tuple(HOSTS)):
    def register(run):
        CASES[run.__name__] = Case(title, (usual, 10 * usual), unit, run, hosts)

    return register


def command_case(title, usual, unit):
    return case(title, usual, unit, ("magic", "terminal", "browser"))


class Trial:
    """One case at one size in one host. The hosts share its folder, so that a large input is made once."""

    def __init__(self, bench, host, folder):
        self.bench, self.host, self.folder = bench, host, folder
        host.execute(f"import os; os.chdir({str(folder)!r})")

    def turn(self, *replies, result=None, **options):
        """Fails unless the run took every reply, and the last tool result holds `result`."""
        self.bench.script(*replies)
        cost = self.host.measure(self.host.agent(**options))
        requests = self.bench.server.requests
        assert len(requests) == len(replies), cost.output[-2000:]
        assert result is None or result in requests[-1].results[-1], requests[-1].results[-1]
        return cost

    def tool(self, name, result, /, **arguments):
        return self.turn(reply(call(name, **arguments)), "Done.", result=result)

    def command(self, line, shows):
        cost = self.host.measure(line)
        assert shows in cost.output, cost.output[-2000:]
        return cost

    def plant(self, steps, count=1):
        """Store paused runs of that length, which the host has never seen. Returns the last one's id."""
        original, runs = _paused_run(self.bench, steps), self.folder / ".mel/runs"
        shutil.rmtree(runs, ignore_errors=True)
        runs.mkdir(parents=True)
        text = original.read_text()
        for _ in range(count):
            (runs / f"{(run := new_run_id())}.jsonl").write_text(text.replace(original.stem, run))
        return run


@cache
def _paused_run(bench, steps):
    folder = bench.folder()
    bench.script(*long_run(steps + 1)[:-1])
    command = [Path(sys.executable).with_name("mel-jupyter"), "run", "--auto", f"--max-steps={steps}", "Go on."]
    ran = subprocess.run(command, cwd=folder, env=os.environ | bench.env(), capture_output=True, text=True)
    assert f"limit of {steps} steps" in ran.stderr, ran.stderr
    return next((folder / ".mel/runs").iterdir())


@case("A run", 80, "steps")
def run(trial, steps):
    return trial.turn(*long_run(steps))


@case("The same run again, from recorded replies", 20, "steps")
def rerun(trial, steps):
    for replies in (long_run(steps), []):
        # The model is told of the variables and the last cells, so these must be the same both times.
        for line in ("batch = 0", "del batch", "1", "2"):
            trial.host.execute(line)
        cost = trial.turn(*replies, fresh=bool(replies))
    return cost


@command_case("`%mel resume`", 80, "steps")
def resume(trial, steps):
    run = trial.plant(steps)
    trial.bench.script("Taken up.")
    return trial.command(f"%mel resume {run} --auto", "Taken up.")


@command_case("`%mel show`", 80, "steps")
def show(trial, steps):
    return trial.command(f"%mel show {trial.plant(steps)}", f"limit of {steps} steps")


@command_case("`%mel export` to a notebook, a page and a recording", 80, "steps")
def export(trial, steps):
    run = trial.plant(steps)
    lines = [
        f"get_ipython().run_line_magic('mel', 'export {run} -o {run}.{end}')" for end in ("ipynb", "html", "jsonl")
    ]
    return trial.command("; ".join(lines), f"Wrote {run}.jsonl")


@command_case("`%mel runs`, listing all (10 steps each)", 100, "runs")
def runs(trial, count):
    return trial.command(f"%mel runs --last {count}", trial.plant(10, count))


@command_case("`%mel runs`, listing the latest 20 (80 steps each)", 20, "runs")
def latest(trial, count):
    return trial.command("%mel runs", trial.plant(80, count))


@case("An answer streamed at 40 KB a second", 20, "KB")
def answer(trial, kilobytes):
    return trial.turn(Streamed(report(kilobytes * 1000), gap=0.0005))


@case("A task list, finished in 10 writes", 20, "rows")
def tasks(trial, rows):
    writes = [reply(task_list(rows, done)) for done in range(0, rows + 1, rows // 10)]
    return trial.turn(*writes, "Done.", result=f"{rows}/{rows}")


@case("A tool argument in 20-byte pieces", 10, "KB")
def argument(trial, kilobytes):
    written = call("write_file", path=f"{new_run_id()}.md", content=report(kilobytes * 1000))
    return trial.turn(Streamed(calls=(written,), gap=0.0002), "Done.", result=".md")


@case("An edit that changes every line", 5000, "lines")
def diff(trial, lines):
    (trial.folder / "fares.py").write_text("".join(f"fare_{line} = price({line}, 'EUR')\n" for line in range(lines)))
    cost = trial.tool("edit_file", "fares.py", path="fares.py", old="EUR", new="GBP", replace_all=True)
    assert (trial.folder / "fares.py").read_text().count("GBP") == lines
    return cost


@case("`grep` with `rg`", 5000, "files")
def grep(trial, files):
    assert shutil.which("rg"), "This case needs ripgrep. Install it, or name the other cases."
    return _grep(trial, files)


@case("`grep` without `rg`", 5000, "files")
def grep_plain(trial, files):
    trial.host.execute("_path = os.environ['PATH']; os.environ['PATH'] = ''")
    cost = _grep(trial, files)
    trial.host.execute("os.environ['PATH'] = _path")
    return cost


def _grep(trial, files):
    trial.host.execute(f"os.chdir({str(_tree(trial.bench, files))!r})")
    return trial.tool("grep", f"{files - 1}.py", pattern=rf"fare_{files - 1}\b")


@cache
def _tree(bench, files):
    root = bench.folder()
    for number in range(files):
        (folder := root / f"part{number // 100}").mkdir(exist_ok=True)
        (folder / f"{number}.py").write_text(f"fare_{number} = 1\n" + "total = price(12.5, 'EUR') * 3\n" * 30)
    return root


@case("`read_file`: the start of a CSV file, and then its last line", 100, "MB")
def read(trial, megabytes):
    path = trial.folder / "trips.csv"
    if not path.exists():
        with path.open("w") as file:
            file.writelines(["2024-01-01,12.5,3.1\n" * 50_000] * megabytes + ["the,last,line\n"])
    reads = [call("read_file", path=path.name, **part) for part in ({}, {"offset": megabytes * 50_000 + 1})]
    return trial.turn(reply(*reads), "Done.", result="the,last,line")


@case("A command's output", 50, "MB")
def output(trial, megabytes):
    return trial.tool("run_command", "left out", command=f"yes 'fare 12.50 km 3.1' | head -c {megabytes}000000")


@command_case("A snippet and `%mel undo`, beside a frame", 100, "MB")
def undo(trial, megabytes):
    frame = f"pandas.DataFrame(numpy.ones(({megabytes * 12_500}, 10)), copy=False)"
    trial.host.execute(f"import numpy, pandas; frame = {frame}; rows = [1]")
    changed = trial.turn(reply(python("rows.append(2)")), "Done.", result="rows")
    undone = trial.command("%mel undo", "rows")
    trial.host.execute("assert rows == [1]; del frame, rows")
    return changed + undone


@case("Sub-agents' steps, among four side by side", 20, "steps")
def agents(trial, steps):
    def respond(request):
        if "spawn_agent" not in request.text.removeprefix(request.system) and "Part " in request.text:
            return reply(python(f"print({len(request.results)})")) if len(request.results) < steps // 4 else "Checked."
        return "Done." if request.results else reply(*(call("spawn_agent", task=f"Part {n}") for n in range(4)))

    trial.bench.script()
    trial.bench.server.respond = respond
    cost = trial.host.measure(trial.host.agent())
    trial.bench.server.respond = None
    assert len(trial.bench.server.requests) == steps + 6, cost.output[-2000:]
    return cost


@case("Cards in one notebook, of five steps each", 3, "cards", ("magic", "browser"))
def cards(trial, count):
    first, *rest = (trial.turn(*long_run(5)) for _ in range(count))
    return sum(rest, first)


@cache
def _host(bench, name):
    if name == "browser":
        return bench.browser
    return bench.warmed(bench.enter_context(closing(HOSTS[name](bench.folder(), bench.env()))))


def measure(case, bench):
    for size in case.sizes:
        folder, costs = bench.folder(), {}
        for name in (name for name in case.hosts if name in bench.host_names):
            costs[name] = case.run(Trial(bench, _host(bench, name), folder), size)
        if "browser" in costs:
            bench.browser.clear()
        shutil.rmtree(folder / ".mel", ignore_errors=True)
        cpu = [f"{costs[name].cpu:.2f} s" if name in costs else "" for name in HOSTS]
        freeze = costs["browser"].freeze if "browser" in costs else None
        page = "" if freeze is None else f"{1000 * freeze:.0f} ms" if freeze else "< 50 ms"
        memory = f"{max((cost.memory for cost in costs.values()), default=0) / 1e6:.0f} MB"
        bench.row(COLUMNS, case.title if size == case.sizes[0] else "", f"{size:,} {case.unit}", *cpu, page, memory)
