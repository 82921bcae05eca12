"""The four places that a user runs the agent from. Each runs a line, and says what that cost."""

import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.page import WatchedKernel
from tests.support.tools import eventually

_END = "THE LINE HAS ENDED"


@dataclass
class Cost:
    cpu: float
    """Seconds, of every thread and of the children that have ended."""
    wall: float
    memory: int
    """How many bytes the peak was above the start."""
    output: str
    freeze: float = 0
    """The page's longest task in seconds, if any took 50 ms."""

    def __add__(self, later):
        memory, freeze = max(self.memory, later.memory), max(self.freeze, later.freeze)
        return Cost(self.cpu + later.cpu, self.wall + later.wall, memory, self.output + later.output, freeze)


class Host:
    process: psutil.Process

    def execute(self, line):
        """Returns what it showed. Fails if the line does."""
        raise NotImplementedError

    def cpu(self):
        return sum(self.process.cpu_times()[:4])

    def measure(self, line):
        sizes, ended = [self.process.memory_info().rss], threading.Event()

        def watch_memory():
            while not ended.wait(0.02):
                sizes.append(self.process.memory_info().rss)

        threading.Thread(target=watch_memory, daemon=True).start()
        cpu, wall = self.cpu(), time.perf_counter()
        try:
            output = self.execute(line)
        finally:
            ended.set()
        return Cost(self.cpu() - cpu, time.perf_counter() - wall, max(sizes) - sizes[0], output)

    def agent(self, prompt="Go on.", *, new=True, fresh=True):
        """The line that starts an autonomous run."""
        return f"%agent --auto{' --new' * new}{' --fresh' * fresh} {prompt}"

    def close(self):
        raise NotImplementedError


class Magic(Host):
    """A real kernel whose cards are watched."""

    def __init__(self, folder, env, *, load=True):
        self.kernel = WatchedKernel(folder, env)
        self.process = psutil.Process(self.kernel.manager.provisioner.pid)
        if load:
            self.execute("%load_ext mel_jupyter")

    def execute(self, line):
        self.kernel.cells.clear()
        self.cell = self.kernel.run(line, timeout=600)
        assert not self.cell.error, self.cell.error
        return self.cell.stdout + self.cell.text

    def close(self):
        self.kernel.kill()


class _Interpreter(Host):
    def __init__(self, arguments, folder, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = psutil.Popen([sys.executable, *arguments], cwd=folder, env=os.environ | env, text=True, **pipes)

    def execute(self, line):
        print(line, f"print({_END.lower()!r}.upper())", sep="\n", file=self.process.stdin, flush=True)
        lines = []
        while _END not in (shown := self.process.stdout.readline()):
            assert shown, "".join(lines[-20:])
            lines.append(shown)
        output = "".join(lines)
        assert "Traceback" not in output and "MelError" not in output, output[-2000:]
        return output

    def close(self):
        self.process.kill()
        self.process.communicate()


class Terminal(_Interpreter):
    """Terminal IPython."""

    def __init__(self, folder, env):
        super().__init__(["-m", "IPython", "--simple-prompt", "--HistoryManager.enabled=False"], folder, env)
        self.execute("%load_ext mel_jupyter")


class Python(_Interpreter):
    """`mel_jupyter.run` in plain Python."""

    def __init__(self, folder, env):
        super().__init__(["-i", "-q"], folder, env)
        self.execute("import mel_jupyter")

    def agent(self, prompt="Go on.", *, new=True, fresh=True):
        return f"mel_jupyter.run({json.dumps(prompt)}, auto=True, new={new}, fresh={fresh})"


class Scheduler(Host):
    """`mel-jupyter scheduler`. It takes no lines, so `execute` waits for that many ticks."""

    def __init__(self, env):
        command = [Path(sys.executable).with_name("mel-jupyter"), "scheduler"]
        self.process = psutil.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True)
        assert "Watching" in self.process.stdout.readline()

    def execute(self, ticks):
        lines = [self.process.stdout.readline() for _ in range(ticks)]
        eventually(lambda: not self.process.children())
        return "".join(lines)

    close = _Interpreter.close
