import asyncio
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.system import processes
from mel_jupyter.tools.command_rules import canonical
from tests.support.tools import Bench, eventually, is_gone

# A child, one in a session of its own, an orphan in a group of its own, and one that ignores SIGTERM.
TREE = (
    "sleep 300 & echo $! >> pids; python -c 'import os, time; os.setsid(); time.sleep(300)' & echo $! >> pids; "
    "(set -m; sleep 300 & echo $! >> pids); (trap '' TERM; sleep 300) & echo $! >> pids; echo ready; wait"
)


def rule(bench, command):
    return bench.prepare("run_command", command=command).proposal.rule


def test_a_rule_covers_the_plain_command_and_no_chain_or_redirection(bench):
    plain = rule(bench, "wc -l a.csv")
    assert plain == "command:wc -l a.csv" == rule(bench, ' wc  -l "a.csv"\n')
    for rest in (" > b.csv", " && touch mark", "; touch mark", "\ntouch mark", " | sh", " &", " b.csv"):
        assert rule(bench, "wc -l a.csv" + rest) not in (plain, None)


@pytest.mark.parametrize(
    "command",
    ["wc $(ls)", "wc `ls`", 'wc "$F"', "wc <(ls)", "A=$(ls) wc", "wc > $F", "wc 'open", "eval ls", "wc a\\\nb", "a\rb"],
)
def test_a_command_whose_text_does_not_fix_its_meaning_has_no_rule(bench, command):
    assert rule(bench, command) is None


@pytest.mark.parametrize(
    "pair", [("rm '*'", "rm *"), ("ls '~'", "ls ~"), ("a '2'>f", "a 2>f"), ("a 'b c'", "a b c"), ("a ';' b", "a ; b")]
)
def test_quotes_that_matter_make_another_rule(pair):
    assert len({None, *map(canonical, pair)}) == 3


PIECES = [
    " ",
    " ",
    "a",
    "'a'",
    '"a b"',
    "''",
    "2",
    "*",
    "\\",
    "'",
    '"',
    ";",
    "&&",
    "|",
    "\n",
    "#",
    "=",
    "{a,b}",
    " say",
]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: "say " + "".join(pieces)))
@example("say a\\ ")
@example("say 'a'\\\n")
def test_bash_does_the_same_with_a_command_and_its_rule(work, command):
    def run(text):
        script = f"say() {{ printf '<%s>' \"$@\"; echo; }}\n{text}"
        return subprocess.run([processes.find_bash(), "-c", script], env={"PATH": ""}, capture_output=True).stdout

    if form := canonical(command):
        assert run(form) == run(command)
        assert canonical(form) == form


def test_output_streams_in_order_and_a_failure_has_its_exit_code(bench):
    action = bench.prepare("run_command", command=r"echo one; echo two >&2; printf 'é\377'; exit 3")
    assert (action.proposal.effect, action.proposal.code.argument) == ("command", "command")
    outcome = bench.apply(action)
    assert ("".join(bench.printed), outcome.status, outcome.summary) == ("one\ntwo\né\ufffd", "error", "exit 3")


def test_no_output_is_lost(bench):
    bench("run_command", command="python -c \"print('é€' * 1_000_000, end='')\"")
    assert "".join(bench.printed) == "é€" * 1_000_000


def test_a_command_does_not_wait_on_stdin_or_a_background_child_which_lives_on(bench, work):
    command = "cat; (until [ -e go ]; do sleep 0.05; done; echo late; touch lived) & echo done"
    assert bench("run_command", command=command).status == "ok"
    (work / "go").touch()
    eventually((work / "lived").exists)
    assert "".join(bench.printed) == "done\n"


def test_stop_ends_the_whole_tree(bench, work):
    action = bench.prepare("run_command", command=TREE)

    async def stop_when_ready():
        task = asyncio.create_task(action.apply(bench.printed.append))
        await asyncio.to_thread(eventually, lambda: bench.printed)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stop_when_ready())
    pids = list(map(int, (work / "pids").read_text().split()))
    assert len(pids) == 4
    eventually(lambda: all(map(is_gone, pids)))


def test_the_model_cannot_outlast_the_users_time_limit(work):
    (work / "pids").touch()
    outcome = Bench(work, command_timeout=1)("run_command", command=TREE, timeout=9999)
    assert (outcome.status, outcome.summary) == ("error", "timed out")
    eventually(lambda: all(is_gone(int(pid)) for pid in (work / "pids").read_text().split()))


def test_a_command_dies_with_a_killed_kernel(work):
    script = (
        "import asyncio, functools; from mel_jupyter.tools.commands import *\n"
        "say = functools.partial(print, flush=True)\n"
        "asyncio.run(prepare_command('.', 300, Command(command='sleep 300 & echo $!; wait'), None).apply(say))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as kernel:
        pid = int(kernel.stdout.readline())
        os.kill(kernel.pid, signal.SIGKILL)
    eventually(lambda: is_gone(pid))


def test_a_command_dies_with_a_kernel_that_is_killed_as_it_starts(work):
    script = """
import os, subprocess
from mel_jupyter.system.processes import ProcessTree
def start(*arguments, real=subprocess.Popen, **options):
    process = real(*arguments, **options)
    if "sleep 100" in process.args:
        print(process.pid, flush=True)
        os.kill(os.getpid(), 9)
    return process
subprocess.Popen = start
ProcessTree("sleep 100", ".", subprocess.DEVNULL)
"""
    pid = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)
    eventually(lambda: is_gone(pid))


def test_python_and_pip_are_the_kernels_own_even_where_it_has_no_such_programs(bench, work, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    bench("run_command", command="python -c 'import sys; print(sys.prefix)'")
    (work / "my python").write_text('#!/bin/sh\necho mine "$@"\n')
    (work / "my python").chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(work / "my python"))
    monkeypatch.setattr(processes, "_python_folders", processes._python_folders.__wrapped__)
    bench("run_command", command="python a.py; pip list")
    assert "".join(bench.printed) == f"{sys.prefix}\nmine a.py\nmine -m pip list\n"


def test_a_standing_rule_does_not_follow_the_kernel_out_of_the_workspace(bench, tmp_path, monkeypatch):
    assert bench.prepare("run_command", command="make clean").proposal.rule
    monkeypatch.chdir(tmp_path)
    assert bench.prepare("run_command", command="make clean").proposal.rule is None
