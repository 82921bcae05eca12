"""The doors that have no notebook behind them: the command, a script and terminal IPython."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pexpect

from tests.session.scripts import plan, python
from tests.support.server import reply

COMMAND = Path(sys.executable).with_name("mel-jupyter")


def terminal(server, *command, **options):
    options = options or {"stdin": subprocess.DEVNULL}
    return subprocess.run(command, env=os.environ | server.env(), capture_output=True, text=True, **options)


def test_the_command_pauses_with_nobody_there_and_resumes_at_a_prompt(server, work):
    write = python("open('out.txt', 'w').write('hi')")
    server.script(reply("Writing.", plan("in_progress"), write), reply(plan("completed")), "It is written.")
    silent, never_written = os.pipe()
    paused = terminal(server, COMMAND, "run", "write", "a file", stdin=silent)
    os.close(silent), os.close(never_written)
    assert (paused.returncode, "--auto" in paused.stderr, "Traceback" in paused.stderr) == (1, True, False)
    assert not (work / "out.txt").exists()
    resumed = terminal(server, COMMAND, "resume", input="y\n")
    assert (resumed.returncode, resumed.stderr) == (0, "")
    assert all(text in resumed.stdout for text in ("✓ Completed T1 (1/1)", "It is written."))
    assert (work / "out.txt").read_text() == "hi"


def test_doctor_tries_the_model_and_says_what_to_fix(server, work):
    server.script("OK")
    healthy = terminal(server, COMMAND, "doctor")
    assert (healthy.returncode, "✓ Model: scripted answered" in healthy.stdout) == (0, True)
    keyless = subprocess.run([COMMAND, "doctor"], capture_output=True, text=True)
    assert (keyless.returncode, "✕ Model: No model is set" in keyless.stdout) == (1, True)
    assert "Did you mean doctor?" in terminal(server, COMMAND, "docter").stderr


def test_in_a_script_the_agent_works_on_the_scripts_globals(server, work):
    server.script(reply(python("total = sum(fares)")), "Summed.")
    script = "import mel_jupyter\nfares = [8, 11]\nrun = mel_jupyter.run('sum', auto=True)\nprint(run.answer, total)"
    (work / "job.py").write_text(script)
    done = terminal(server, sys.executable, "job.py")
    assert (done.stdout.splitlines()[-1], done.stderr) == ("Summed. 19", "")


def test_terminal_ipython_asks_awaits_and_stops(server, work):
    server.script(reply(python("import asyncio\nawait asyncio.sleep(0); z = 3")), "Set \x1b[2Jit.")
    server.script(reply(python("print('spin' + 'ning', flush=True)\nwhile True: pass")))
    arguments = ["-m", "IPython", "--simple-prompt", "--colors=nocolor", "--HistoryManager.enabled=False"]
    shell = pexpect.spawn(sys.executable, arguments, env=os.environ | server.env(), encoding="utf-8", timeout=120)
    try:
        for expected, typed in [
            ("In [1]", "%load_ext mel_jupyter"),
            ("In [2]", "%agent what's z?"),
            ("z = 3", "y"),
            ("In [3]", "print(z * 14)"),
        ]:
            shell.expect_exact(expected)
            assert "\x1b[2J" not in shell.before
            shell.sendline(typed)
        shell.expect_exact("42")
        shell.sendline("%agent --auto spin")
        shell.expect_exact("spinning")
        shell.sendintr()
        shell.expect_exact("In [5]")
        assert re.search(r"Stopped.*%mel resume", shell.before)
        assert "Traceback" not in shell.before
    finally:
        shell.close(force=True)


def test_loading_the_extension_imports_nothing_heavy_on_the_cells_thread():
    probe = "import sys, mel_jupyter.magics; print({'pydantic', 'anywidget', 'pydantic_ai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
