"""Stop, kill, restart and resume, on real kernels."""

import json
import os
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mel_jupyter.store.runs import RunStore, load
from tests.session.scripts import command, plan, python
from tests.support.kernel import LINES
from tests.support.server import call, dropped, failure, reply

DROP_CAPABILITIES = """
import ctypes
libc = ctypes.CDLL(None)
assert libc.prctl(28, 4) == 0  # PR_SET_SECUREBITS, NO_SETUID_FIXUP: access() then goes by capabilities too
assert libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""


def latest(work):
    store = RunStore(work)
    return load(store.journal(store.ids()[0]))


@pytest.mark.parametrize("line", LINES)
def test_case_9_interrupt_ends_the_first_call_and_the_second_never_runs(notebook, server, work, line):
    kernel = notebook(**LINES[line])
    server.script(reply(python("open('busy', 'w')\nwhile True: pass"), python("second = True")), "Hello.")
    cell, queued = kernel.start("%agent --auto go"), kernel.start("after = True")
    kernel.wait_for((work / "busy").exists)
    kernel.interrupt()
    kernel.finish(queued)
    assert cell.error.startswith("Stopped.")
    assert kernel.run("%agent hello").error == ""
    assert "never ran" in server.requests[1].results[1]
    assert kernel.value("('second' in globals(), 'after' in globals())") == (False, False)


def test_interrupt_ends_a_stream_a_prompt_and_a_whole_process_tree(notebook, server, work):
    kernel = notebook()
    server.script(reply("Thinking aloud", hold=threading.Event()))
    cell = kernel.start("%agent talk")
    kernel.wait_for(lambda: server.requests)
    kernel.interrupt()
    assert kernel.finish(cell).error.startswith("Stopped.")
    assert server.requests[0].hung_up.wait(30)

    server.script(reply(command("(sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait) & wait")))
    cell = kernel.start("%agent sleep", stdin=True)
    kernel.wait_for(lambda: cell.prompts)
    kernel.interrupt()
    assert kernel.finish(cell).error.startswith("Stopped.")

    cell = kernel.start("%mel resume --auto")
    kernel.wait_for((work / "pid").exists)
    sleeper = psutil.Process(int((work / "pid").read_text()))
    kernel.interrupt()
    assert kernel.finish(cell).error.startswith("Stopped.")
    kernel.wait_for(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)


def test_case_19_after_a_restart_the_list_is_intact_and_nothing_reruns_unasked(notebook, server, work):
    kernel = notebook()
    server.script(
        reply(python("tidy = [1, 2]"), plan("completed", "in_progress", "pending")),
        reply(python("print('once', file=open('log', 'a'), flush=True)\nimport time; time.sleep(600)")),
    )
    kernel.start("%agent --auto tidy up")
    kernel.wait_for(lambda: (work / "log").exists() and (work / "log").read_text())
    later = notebook()
    assert "still going" in later.run("%mel resume").error
    kernel.kill()
    assert "☰ 1/3" in later.run("%mel runs").text
    server.script(reply(python("tidy = [1, 2]")))
    cell = later.run("%mel resume")
    assert "needs approval" in cell.error
    assert "☰ 1/3" in cell.text
    assert "outcome is unknown" in server.requests[-1].results[-1]
    assert "variables are gone: tidy" in server.requests[-1].text
    assert (work / "log").read_text() == "once\n"


def test_an_approval_that_was_pending_when_the_kernel_died_is_asked_again(notebook, server, work):
    kernel = notebook()
    server.script(reply(call("write_file", path="a.txt", content="new\n")), "Written.")
    cell = kernel.start("%agent write", stdin=True)
    kernel.wait_for(lambda: cell.prompts)
    kernel.kill()
    assert "Written." in notebook().run("%mel resume", answers=["y"]).text
    assert (work / "a.txt").read_text() == "new\n"


def test_after_a_restart_the_model_hears_what_a_reload_lost_and_what_the_pending_call_made(notebook, server):
    kernel = notebook()
    kernel.run("fares = [1, -999]")
    server.script(reply(python("fares[1] = 2")), reply(python("total = sum(fares)")), "Done.")
    cell = kernel.start("%agent clean", stdin=True)
    kernel.wait_for(lambda: cell.prompts)
    kernel.client.input("y")
    kernel.wait_for(lambda: len(cell.prompts) == 2)
    kernel.kill()
    later = notebook()
    later.run("fares = [1, -999]")
    assert "lost this run's earlier changes: fares." in later.run("%mel resume --auto").text
    heard = "\n".join(server.requests[-1].texts).rpartition("[made total")[2]
    assert "lost this run's earlier changes: fares." in heard
    assert "total: int = -998" in heard and "are gone" not in heard


@pytest.mark.timeout(1800)
def test_a_kernel_killed_at_50_seeded_points_resumes_with_its_list_and_repeats_nothing(notebook, server, work):
    """Each kernel carries on the run that the last one died in, and is killed a seeded number of events later."""
    rounds, chance = 150, random.Random(19)

    def respond(request):
        # The script goes by the last call that the model can see, as a model would.
        seen = re.findall(r"effect-(\d+)", json.dumps(request.body["messages"]))
        number = int(seen[-1]) + 1 if seen else 0
        if number == rounds:
            return reply("All done.")
        acts = [
            python(f"print('effect-{number}', file=open('effects', 'a'), flush=True); __import__('time').sleep(0.02)"),
            command(f"echo effect-{number} >> effects; sleep 0.02"),
        ]
        tasks = [{"title": f"Up to {number}", "status": "completed"}]
        return reply("On it. " * 5, acts[number % 2], call("update_tasks", tasks=tasks), pieces=5)

    def events():
        return [line for path in work.glob(".mel/runs/*") for line in path.read_bytes().split(b"\n")[:-1]]

    server.respond, places = respond, set()
    with ThreadPoolExecutor(1) as starter:
        coming = starter.submit(notebook, MEL_MAX_STEPS="1000")
        for kill in range(50):
            kernel, target = coming.result(), len(events()) + chance.randint(3, 14)
            coming = starter.submit(notebook, MEL_MAX_STEPS="1000")
            kernel.start("%mel resume --auto" if kill else "%agent --auto work")
            deadline = time.monotonic() + 120
            while len(events()) < target:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
            kernel.kill()
            written = [json.loads(line) for line in events()]
            lists = [event["tasks"] for event in written if event["type"] == "tasks_written"]
            state = latest(work)
            assert (state.status, state.ended.cause) == ("paused", "killed")
            assert [task.model_dump() for task in state.tasks] == (lists[-1] if lists else [])
            places.add(written[-1]["type"])
        assert "All done." in coming.result().run("%mel resume --auto", timeout=600).text

    effects, state = (work / "effects").read_text().split(), latest(work)
    unknown = sum(call.outcome.status == "unknown" for call in state.calls.values())
    assert len(effects) == len(set(effects))
    assert rounds - unknown <= len(effects) <= rounds
    assert [task.title for task in state.tasks] == [f"Up to {rounds - 1}"]
    assert unknown and len(places) >= 2


@pytest.mark.parametrize("dialect", ["anthropic", "google", "openai"])
def test_case_14_signatures_survive_compaction_and_a_resume(notebook, server, dialect):
    environment = server.env(dialect) | {"MEL_CONTEXT_TOKENS": "8000"}
    server.window = 8000
    server.script(*(reply(python(f"print('{n} ' * 5000)"), thinking=f"Round {n}.") for n in range(14)), "Done.")
    first = notebook(**environment)
    assert "limit of 8 steps" in first.run("%agent --auto --max-steps 8 go").error
    first.kill()
    assert "Done." in notebook(**environment).run("%mel resume --auto").text
    assert "compacted from" in server.requests[-1].text
    assert not server.too_long


def test_case_16_a_40_kb_log_in_a_window_of_4096(notebook, server, work):
    (work / "run.log").write_text("".join(f"{n:05} worker is fine and waiting for work\n" for n in range(1000)))
    server.window = 4096
    reads = [reply(call("read_file", path="run.log", offset=n * 100 + 1), command("cat run.log")) for n in range(2)]
    server.script(reply(plan("in_progress")), *reads, reply(plan("completed")), "Nothing failed.")
    assert notebook(MEL_CONTEXT_TOKENS="4096").run("%agent --auto why did it fail?").error == ""
    assert all("why did it fail?" in request.text for request in server.requests)
    assert all("T1" in json.dumps(request.body) for request in server.requests[1:])
    assert not server.too_long


@pytest.mark.parametrize("told", [True, False])
def test_80_steps_of_50_kb_finish_in_a_window_of_8000(notebook, server, told):
    server.window = 8000
    server.script(*(reply(python(f"print('{n:04} ' * 10_000)")) for n in range(79)), "Done.")
    kernel = notebook(**{"MEL_CONTEXT_TOKENS": "8000"} if told else {})
    assert kernel.run("%agent --auto go").error == ""
    assert (len(server.requests), bool(server.too_long)) == (80, not told)


def test_a_failing_provider_is_retried_and_then_the_run_can_be_resumed(notebook, server):
    kernel = notebook(MEL_RETRY_SECONDS="30")
    server.script(failure(429, retry_after=1), dropped("Half"), reply(python("x = 1")), failure(503, retry_after=900))
    error = kernel.run("%agent --auto go").error
    assert all(text in error for text in ("900 s", "%mel resume"))
    server.script("Whole.")
    assert "Half" not in kernel.run("%mel resume").text
    assert kernel.value("(mel_jupyter.last_run().answer, x)") == ("Whole.", 1)


def test_a_full_disk_pauses_before_the_next_effect_and_loses_nothing(notebook, server, work):
    kernel = notebook()
    fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({}, -1))"
    server.script(reply(python(fill.format(100)), python("second = True")), "Done.")
    assert "journal cannot be written" in kernel.run("%agent --auto go").error
    assert not kernel.value("'second' in globals()")
    kernel.run(fill.format(-1))
    assert kernel.run("%mel resume").error == ""
    assert [call.outcome.status for call in latest(work).calls.values()] == ["ok", "ok"]


def test_in_a_read_only_folder_runs_are_kept_under_mel_home_and_it_says_so(notebook, server, work, home):
    def start():
        kernel = notebook()
        # Root ignores permission bits, so the kernel gives up the capability that lets it.
        if os.geteuid() == 0:
            assert kernel.run(DROP_CAPABILITIES).error == ""
        return kernel

    work.chmod(0o555)
    server.script(reply(python("x = 1")), "Done.")
    assert str(home) in start().run("%agent go").text
    assert "Done." in start().run("%mel resume --auto").text
    assert not list(work.iterdir())


def test_undo_and_redo_cover_files_and_variables_and_the_model_is_told(notebook, server, work):
    kernel = notebook()
    kernel.run("rows = [1, 2]; alias = rows")
    (work / "a.py").write_text("a = 1\n")
    edits = [call("edit_file", path="a.py", old="1", new="2"), call("write_file", path="b.py", content="b = 2\n")]
    server.script(reply(*edits, python("rows.append(3)"), command("true")), "Changed.", "I see.")
    kernel.run("%agent --auto change")
    (work / "b.py").write_text("b = 'mine'\n")
    report = kernel.run("%mel undo").stdout
    assert all(text in report for text in ("Taken back: a.py, ", "Left as it is: b.py", "Left as it is: true"))
    assert ((work / "a.py").read_text(), kernel.value("alias")) == ("a = 1\n", [1, 2])
    kernel.run("%agent what happened?")
    assert "pressed undo" in server.requests[-1].text
    kernel.run("%mel redo")
    assert ((work / "a.py").read_text(), kernel.value("alias")) == ("a = 2\n", [1, 2, 3])
    kernel.kill()
    assert "rows (it was changed in another kernel)" in notebook().run("%mel undo").stdout
    assert [(work / name).read_text() for name in ("a.py", "b.py")] == ["a = 1\n", "b = 'mine'\n"]


def test_resume_passes_over_a_run_whose_request_was_made_again(notebook, server):
    kernel = notebook()
    server.script(reply(python("x = 1")), "Nothing to do.")
    assert "needs approval" in kernel.run("%agent set x").error
    kernel.run("%agent set x")
    assert kernel.run("%mel resume --auto").error == ""
    assert not kernel.value("'x' in globals()")
