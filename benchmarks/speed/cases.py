"""Each feature as a job whose size can be chosen. A case fails unless its job was really done."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import nbformat

from benchmarks.speed.hosts import Magic, Scheduler
from benchmarks.speed.replies import Streamed, long_run, python, report, task_list
from benchmarks.speed.wide import HOSTS, Case
from mel_jupyter.store.runs import new_run_id
from tests.support.server import call, reply
from tests.support.tools import eventually

CASES = {}
MCP_SERVER = Path(__file__).parents[2] / "tests/support/mcp_server.py"


def case(title, usual, unit, hosts=tuple(HOSTS)):
    def register(run):
        CASES[run.__name__] = Case(title, (usual, 10 * usual), unit, run, hosts)
        return run

    return register


def command_case(title, usual, unit):
    return case(title, usual, unit, ("magic", "terminal", "browser"))


@case("A run", 80, "steps")
def run(trial, steps):
    return trial.turn(*long_run(steps))


def _run_with(dialect, trial, steps):
    trial.bench.switch_client(trial.host, dialect)
    cost = run(trial, steps)
    trial.bench.switch_client(trial.host)
    return cost


for _dialect in ("anthropic", "openai", "google"):
    _title = f"A run with the `{_dialect}` client"
    CASES[_dialect] = Case(_title, (80, 800), "steps", partial(_run_with, _dialect), ("magic",))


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


@command_case("`%mel context`, and then `%mel compact`", 80, "steps")
def context(trial, steps):
    run = trial.plant(steps)
    trial.bench.script("Taken up.", "In short, the fares are plausible.")
    trial.host.execute(f"%mel resume {run} --auto")
    return trial.command("%mel context", "Taken up.") + trial.command("%mel compact", "In short")


@case("`%mel play --step`, reading a recording", 80, "steps", ("magic", "browser"))
def play(trial, steps):
    trial.host.execute(f"%mel export {(run := trial.plant(steps))} -o {run}.jsonl")
    return trial.host.measure(f"%mel play {run}.jsonl --step")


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


@case("A turn among many frames", 100, "variables")
def variables(trial, count):
    frames = f"{{f'frame_{{n}}': pandas.DataFrame({{'fare': range(100)}}) for n in range({count})}}"
    trial.host.execute(f"import pandas; globals().update({frames})")
    cost = trial.tool("inspect_variable", "fare", name="frame_7")
    trial.host.execute(f"for n in range({count}): del globals()[f'frame_{{n}}']\n")
    return cost


@case("Reading a notebook and editing a cell", 100, "cells")
def notebook(trial, count):
    cells = [nbformat.v4.new_code_cell(f"fare_{number} = 1\n" * 10) for number in range(count)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), trial.folder / "fares.ipynb")
    edit = call("edit_notebook", path="fares.ipynb", cell=cells[-1].id, action="replace", source="edited")
    cost = trial.turn(reply(call("read_file", path="fares.ipynb")), reply(edit), "Done.")
    assert "edited" in (trial.folder / "fares.ipynb").read_text()
    return cost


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


@case("A background run, awaited", 80, "steps", ("magic", "browser"))
def background(trial, steps):
    trial.bench.script(*long_run(steps))
    cost = trial.host.measure(f"{trial.host.agent('--background --out job Go on.')}\nawait job")
    assert len(trial.bench.server.requests) == steps, cost.output[-2000:]
    return cost


@case("A schedule that ticks every second", 2, "ticks", ("magic",))
def schedule(trial, ticks):
    trial.bench.script()
    trial.bench.server.respond = lambda request: "Done."
    made = trial.host.measure("%%mel schedule --every 1s --auto\nGo on.")
    began = trial.host.cpu()
    eventually(lambda: len(trial.bench.server.requests) >= ticks, ticks + 30)
    cost = replace(made, cpu=made.cpu + trial.host.cpu() - began)
    (stored,) = Path(trial.bench.env()["MEL_HOME"], "schedules").glob("*.json")
    trial.command(f"%mel schedule remove {stored.stem}", "Removed")
    trial.bench.server.respond = None
    return cost


@case("`mel-jupyter scheduler`, with the kernel of each tick", 2, "ticks", ("terminal",))
def scheduler(trial, ticks):
    env = trial.bench.env() | {"MEL_HOME": str(trial.folder / "home")}
    with closing(Magic(trial.folder, env)) as maker:
        maker.execute("%%mel schedule --every 1s --auto\nGo on.")
    trial.bench.server.respond = lambda request: "Done."
    with closing(Scheduler(env)) as host:
        cost = host.measure(ticks)
    trial.bench.server.respond = None
    assert cost.output.count("completed") == ticks, cost.output
    return cost


def _sums(trial, tool, count):
    calls = (reply(call(tool, a=n, b=1000)) for n in range(count))
    return trial.turn(*calls, "Done.", result=str(count + 999))


def _served_sums(trial, count, **server):
    file = Path(trial.bench.env()["MEL_HOME"], "mcp.json")
    file.write_text(json.dumps({"mcpServers": {"sums": server}}))
    cost = _sums(trial, "sums__add", count)
    file.unlink()
    return cost


@case("Calls to an MCP server on stdio", 20, "calls")
def mcp(trial, count):
    return _served_sums(trial, count, command=sys.executable, args=[str(MCP_SERVER)])


@case("Calls to an MCP server over HTTP", 20, "calls")
def mcp_http(trial, count):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor, port = listener.fileno(), listener.getsockname()[1]
        command = [sys.executable, MCP_SERVER, str(descriptor)]
        with subprocess.Popen(command, pass_fds=[descriptor], stderr=subprocess.DEVNULL) as server:
            try:
                return _served_sums(trial, count, url=f"http://127.0.0.1:{port}/mcp")
            finally:
                server.kill()


# Last, as the host keeps the tool.
@case("Calls to a tool of the user's", 20, "calls")
def function(trial, count):
    definition = "import mel_jupyter\n@mel_jupyter.tool\ndef add(a: int, b: int):\n    'Add.'\n    return a + b"
    trial.host.execute(f"exec({definition!r})")
    return _sums(trial, "add", count)
