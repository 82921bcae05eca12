import os
import sys
from pathlib import Path

import pexpect


def test_snippets_work_in_terminal_ipython(work):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "IPYTHONDIR": str(work / "ipython")}
    terminal = pexpect.spawn(sys.executable, ["-m", "IPython", "--simple-prompt"], env=environment, timeout=120)
    try:
        terminal.sendline("import asyncio; from tests.kernel.bench import Bench; bench = Bench(get_ipython())")
        terminal.sendline(r"print([bench.ok('await asyncio.sleep(0); z = 3\n!echo $z\nexit()').output, z + 1])")
        terminal.expect_exact(r"['3\n', 4]")
        terminal.sendline("print(len(bench.ok('import matplotlib.pyplot as plt; plt.plot([1])').images), 'figure')")
        terminal.expect_exact("1 figure")
        terminal.sendline("print(await asyncio.sleep(0, z * 7), 'later')")
        terminal.expect_exact("21 later")
    finally:
        terminal.close(force=True)
