"""Runs a case at its usual size and at ten times that, through each host that has it."""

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
from benchmarks.speed.replies import long_run
from mel_jupyter.store.runs import new_run_id
from tests.support.server import call, reply

HOSTS = {"magic": Magic, "python": Python, "terminal": Terminal, "browser": None}
COLUMNS = ("Case", "Size", "Sent", "Magic", "Python", "Terminal", "Browser", "Longest page task", "Memory")


@dataclass(frozen=True)
class Case:
    title: str
    sizes: tuple[int, int]
    unit: str
    run: Callable
    hosts: tuple[str, ...]


class Trial:
    """One case at one size in one host. The hosts share its folder, so that a large input is made once."""

    def __init__(self, bench, host, folder):
        self.bench, self.host, self.folder = bench, host, folder
        self.sent = 0
        """The bytes of the last turn's requests."""
        host.execute(f"import os; os.chdir({str(folder)!r})")

    def turn(self, *replies, result=None, **options):
        """Fails unless the run took every reply, and the last tool result holds `result`."""
        self.bench.script(*replies)
        cost = self.host.measure(self.host.agent(**options))
        requests = self.bench.server.requests
        self.sent = sum(request.size for request in requests)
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


@cache
def _host(bench, name):
    if name == "browser":
        return bench.browser
    return bench.warmed(bench.enter_context(closing(HOSTS[name](bench.folder(), bench.env()))))


def measure(case, bench):
    for size in case.sizes:
        folder, costs, sent = bench.folder(), {}, 0
        for name in (name for name in case.hosts if name in bench.host_names):
            trial = Trial(bench, _host(bench, name), folder)
            costs[name], sent = case.run(trial, size), trial.sent
        if "browser" in costs:
            bench.browser.clear()
        shutil.rmtree(folder / ".mel", ignore_errors=True)
        cpu = [f"{costs[name].cpu:.2f} s" if name in costs else "" for name in HOSTS]
        freeze = costs["browser"].freeze if "browser" in costs else None
        page = "" if freeze is None else f"{1000 * freeze:.0f} ms" if freeze else "< 50 ms"
        memory = f"{max((cost.memory for cost in costs.values()), default=0) / 1e6:.0f} MB"
        title, megabytes = case.title if size == case.sizes[0] else "", f"{sent / 1e6:.1f} MB" if sent > 1e5 else ""
        bench.row(COLUMNS, title, f"{size:,} {case.unit}", megabytes, *cpu, page, memory)
