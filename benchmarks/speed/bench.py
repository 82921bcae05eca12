"""What the cases share: the scripted server, scratch folders, and the tables that they fill."""

import itertools
import sys
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.hosts import Magic
from tests.support.server import ScriptedServer, reply

HEADLINE = ("What", "Measured", "Must reach", "Goal", "Verdict")


class Bench(ExitStack):
    """The server runs in this process, and all that is measured runs in others."""

    def __init__(self, host_names):
        super().__init__()
        self.host_names = host_names
        self.tables = {}
        self.server = self.enter_context(ScriptedServer())
        self._scratch = Path(self.enter_context(TemporaryDirectory(prefix="mel-bench-"))).resolve()
        self._serials = itertools.count()
        # Or each kernel warns that loopback is not encrypted.
        (profile := self._scratch / "ipython/profile_default").mkdir(parents=True)
        (profile / "ipython_kernel_config.json").write_text('{"IPKernelApp": {"log_level": "ERROR"}}')

    def folder(self):
        folder = self._scratch / str(next(self._serials))
        folder.mkdir()
        return folder

    def env(self, window=128_000, dialect="openai-chat"):
        home = {"MEL_HOME": str(self._scratch / "home"), "IPYTHONDIR": str(self._scratch / "ipython")}
        return self.server.env(dialect) | home | {"MEL_CONTEXT_TOKENS": str(window), "MEL_MAX_STEPS": "1000"}

    def script(self, *replies):
        """Also forgets the requests so far."""
        self.server.requests.clear()
        self.server.script(*replies)

    def warmed(self, host):
        """After one turn, which loads the libraries."""
        self.script(reply("Ready."))
        host.execute(host.agent())
        return host

    def switch_client(self, host, dialect="openai-chat"):
        host.execute(f"os.environ.update({self.env(dialect=dialect)})")
        self.warmed(host)

    def kernel(self, folder=None, **settings):
        return closing(self.warmed(Magic(folder or self.folder(), self.env(**settings))))

    @cached_property
    def browser(self):
        from benchmarks.speed.browser import Browser

        return self.warmed(self.enter_context(Browser(self.folder(), self.env())))

    def row(self, columns, *cells):
        self.tables.setdefault(columns, []).append(cells)
        print(*cells, sep=" | ", file=sys.stderr)

    def figure(self, what, value, unit="", *, must=None, goal=None, detail="", floor=False):
        """Its limits are ceilings, unless `floor`."""

        def meets(limit):
            return limit is not None and (value >= limit if floor else value <= limit)

        def shown(number):
            return "" if number is None else f"{float(f'{number:.3g}'):g}{unit}"

        verdict = "goal" if meets(goal) else "reached" if meets(must) else "" if must is None else "**short**"
        self.row(HEADLINE, what, shown(value) + (detail and f" ({detail})"), shown(must), shown(goal), verdict)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
