"""JupyterLab in Chromium as a host, and the latencies that a person feels there."""

from bisect import bisect_left
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.speed.hosts import Host
from benchmarks.speed.replies import Streamed, python
from tests.support.lab import Lab, chromium
from tests.support.server import reply

PRESSES = 20


class Browser(Host, ExitStack):
    def __init__(self, folder, env):
        ExitStack.__init__(self)
        lab, context = self.enter_context(Lab(folder)), self.enter_context(chromium())
        self.notebook = lab.open(lab.new_tab(context), lab.write_notebook([""], env))
        self.page = self.notebook.page
        self.page.evaluate(Path(__file__).with_name("page.js").read_text())
        self.process = psutil.Process(int(self.execute("import os; os.getpid()")))
        self.execute("%load_ext mel_jupyter")

    close = ExitStack.close

    def execute(self, line):
        """Each line is a new cell."""
        ran = self.page.evaluate("source => bench.run(source)", line)
        assert not ran["errors"], ran["errors"]
        self._longest = ran["longest"] / 1000
        return ran["text"]

    def measure(self, line):
        return replace(super().measure(line), freeze=self._longest)

    def clear(self):
        self.page.evaluate("bench.clear()")

    def type_and_run(self, source, watched):
        self.page.evaluate("source => bench.addCell(source)", source)
        self.page.evaluate("pattern => bench.watch(pattern)", watched)
        self.page.wait_for_timeout(200)
        self.page.keyboard.press("Shift+Enter")

    def since_press(self, text):
        """Milliseconds from the last key or click until `text` was on the screen."""
        return self.page.wait_for_function(
            "text => bench.seen[text] - bench.pressed", arg=text, polling=250
        ).json_value()

    def wait_until_idle(self):
        self.page.wait_for_function("bench.cell.model.executionState === 'idle'", polling=250)


def latency(bench):
    browser, cards, clicks = bench.browser, [], []
    for _ in range(PRESSES):
        browser.clear()
        bench.script(reply(python("print('eff' + 'ect')")), Streamed("Done.", width=1, gap=0.05))
        browser.type_and_run("%agent --new --fresh Go on.", "Stop|Approve|effect")
        cards.append(browser.since_press("Stop"))
        browser.since_press("Approve")
        browser.notebook.button("Approve").click(delay=80)  # A finger is down for about that long.
        clicks.append(browser.since_press("effect"))
        browser.wait_until_idle()
    _percentile(bench, "Shift+Enter to a visible card", cards, 200)
    _percentile(bench, "A click on Approve to the snippet's output on the card", clicks, 100)

    messages = []
    for dialect in ("anthropic", "openai-chat"):
        bench.switch_client(browser, dialect)
        messages.append(_stream(bench, dialect))
    busiest = lost = 0
    for times, numbers in messages:
        busiest = max(busiest, *(bisect_left(times, time + 1000) - index for index, time in enumerate(times)))
        lost += max(numbers) - len(set(numbers))
    bench.figure("Messages to the page in the busiest second of those streams", busiest, must=30)
    bench.figure("Messages lost", lost, must=0, detail=f"of {sum(max(numbers) for _, numbers in messages)}")
    browser.clear()


def _stream(bench, dialect):
    """Streams 100 fragments a second. Returns when the messages reached the page, and their numbers."""
    browser = bench.browser
    words = [f"w{number:04}" + ("\n\n" if number % 40 == 39 else ". ") for number in range(500)]
    answer = Streamed("".join(words), width=7, gap=0.01)
    bench.script(answer)
    browser.clear()
    browser.page.evaluate("bench.messages = []")
    browser.type_and_run(browser.agent(), r"w\d{4}")
    browser.since_press(words[-1][:5])
    browser.wait_until_idle()
    seen = browser.page.evaluate("bench.seen")
    delays = [seen[word[:5]] - 1000 * sent for word, sent in zip(words, answer.sent_at, strict=True)]
    _percentile(bench, f"A fragment from the server to the screen (`{dialect}`)", delays, 100)
    return tuple(zip(*browser.page.evaluate("bench.messages"), strict=True))


def _percentile(bench, what, milliseconds, must):
    high = quantiles(milliseconds, n=20, method="inclusive")[-1]
    detail = f"median {median(milliseconds):.0f} ms"
    bench.figure(f"{what}, 95th percentile", round(high), " ms", must=must, goal=must / 2, detail=detail)
