"""Runs that give the kernel back, and schedules."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from mel_jupyter.store.runs import RunStore, load
from tests.session.scripts import python
from tests.support.kernel import LINES
from tests.support.server import call, reply


def runs(work):
    store = RunStore(work)
    return [load(journal) for journal in map(store.journal, store.ids()) if journal.path.stat().st_size]


def completed(work):
    return [run for run in runs(work) if run.status == "completed"]


@pytest.mark.parametrize("line", LINES)
def test_case_23_a_background_run_waits_for_the_users_cell_and_output_stays_apart(notebook, server, work, line):
    kernel, go = notebook(**LINES[line]), threading.Event()
    server.script(reply("Soon.", python("print('theirs'); order.append('agent')"), hold=go), "Done.")
    kernel.run("order = []")
    agent = kernel.run("%agent --auto --background --out run go")
    assert kernel.value("run.status") == "running"
    mine = kernel.start(
        "import os, time\nprint('mine', flush=True)\n"
        "while not os.path.exists('end'): time.sleep(0.01)\norder.append('user')"
    )
    kernel.wait_for(lambda: mine.stdout)
    go.set()
    kernel.wait_for(lambda: any(call.started for call in runs(work)[0].calls.values()))
    (work / "end").touch()
    assert kernel.run("print((await run).answer)").stdout == "Done.\n"
    assert (mine.stdout, kernel.value("order")) == ("mine\n", ["user", "agent"])
    assert "mine" not in server.requests[1].results[0]
    kernel.wait_for(lambda: "theirs" in agent.text)


def test_await_lets_the_runs_snippets_through_and_a_rerun_stops_the_old_run(notebook, server):
    kernel = notebook()
    server.script(reply(python("x = 5")), "Set.")
    assert kernel.run("await mel_jupyter.run('set x', auto=True, background=True)\nprint(x)").stdout == "5\n"
    server.script(reply("Slow", hold=threading.Event()), "Quick.")
    kernel.run("%agent --background --out old slow", cell_id="a")
    kernel.wait_for(lambda: len(server.requests) == 3)
    kernel.run("%agent quick", cell_id="a")
    assert kernel.run("print((await old).status)").stdout == "stopped\n"


def test_sub_agents_take_turns_in_the_kernel_and_their_approvals_reach_the_user(notebook, server, work):
    (work / "agents").mkdir()
    (work / "agents/counter.md").write_text("---\ndescription: Counts\ntools: [run_python]\n---\nYou count.")

    def respond(request):
        if request.results:
            return reply(f"Got {' '.join(request.results)}")
        if "You count." in request.text:
            return reply(python(f"print({request.body['messages'][-1]['content'].splitlines()[-1]})"))
        return reply(*(call("spawn_agent", task=task, agent="counter") for task in ("2 + 3", "6 * 7")))

    server.respond = respond
    cell = notebook().run("%agent count both", answers=["y"] * 4)
    assert cell.error == ""
    assert [result.split() for result in server.requests[-1].results] == [["Got", "5"], ["Got", "42"]]


def test_a_schedule_fires_in_its_kernel_never_overlaps_and_is_updated_in_place(notebook, server, work):
    kernel, go = notebook(), threading.Event()
    server.script(reply("Slow.", hold=go))
    server.respond = lambda request: reply("Counted." if request.results else python("ticks += 1"))
    kernel.run("ticks = 0")
    assert "next: " in kernel.run('%%mel schedule --cron "0 7 1 1 *"\nold', cell_id="s").stdout
    assert "Updated" in kernel.run("%%mel schedule --every 1s --auto\ncount", cell_id="s").stdout
    listing = kernel.run("%mel schedule").stdout
    assert (listing.count("next:"), "old" in listing) == (1, False)
    kernel.wait_for(lambda: server.requests)
    time.sleep(2.5)
    assert len(runs(work)) == 1
    go.set()
    kernel.wait_for(lambda: len(completed(work)) >= 3)
    assert kernel.value("ticks") >= 2
    kernel.run(f"%mel schedule remove {listing.partition(':')[0]}")
    assert "no schedules" in kernel.run("%mel schedule").stdout
    assert "count" in kernel.run("%mel runs").text


def test_a_scheduled_run_without_auto_pauses_at_its_first_gate(notebook, server, work):
    kernel = notebook()
    server.respond = lambda request: reply(python("x = 1"))
    kernel.run("%%mel schedule --every 1s\nset x", answers=[])
    kernel.wait_for(lambda: any(run.status == "paused" for run in runs(work)))
    assert not kernel.value("'x' in globals()")


def test_two_schedulers_take_over_from_a_dead_kernel_and_missed_ticks_make_one_run(notebook, server, work, home):
    kernel = notebook()
    server.respond = lambda request: reply("Looked." if request.results else python("print('marker' in globals())"))
    kernel.run("marker = 1")
    kernel.run("%%mel schedule --every 1h --auto\nlook")
    [path] = (home / "schedules").glob("*.json")
    schedule = json.loads(path.read_text())
    path.write_text(json.dumps(schedule | {"created": schedule["created"] - 5.5 * 3600}))

    command = [Path(sys.executable).with_name("mel-jupyter"), "scheduler"]
    options = {"env": os.environ | server.env(), "cwd": home, "stdout": subprocess.PIPE, "text": True}
    schedulers = [subprocess.Popen(command, **options) for _ in range(2)]
    try:
        assert all("Watching" in scheduler.stdout.readline() for scheduler in schedulers)
        time.sleep(2)
        assert not runs(work)
        kernel.kill()
        watcher = notebook()
        watcher.wait_for(lambda: completed(work))
        time.sleep(2)
    finally:
        for scheduler in schedulers:
            scheduler.terminate()
            scheduler.communicate()
    assert (len(runs(work)), server.requests[-1].results) == (1, ["False\n"])


def test_a_schedule_does_not_follow_its_kernel_into_another_folder(notebook, server, tmp_path):
    kernel = notebook()
    server.respond = lambda request: reply("Tidied.")
    kernel.run(f"get_ipython().run_cell_magic('mel', 'schedule --every 1s --auto', 'tidy')\n%cd {tmp_path}")
    kernel.wait_for(lambda: server.requests or "last problem" in kernel.run("%mel schedule").stdout)
    assert not server.requests
    kernel.run("%cd -")
    kernel.wait_for(lambda: server.requests)


def test_a_sub_agent_in_a_replay_does_not_turn_to_its_own_model(notebook, server, work):
    (work / "agents").mkdir()
    (work / "agents/counter.md").write_text("---\nmodel: openai-chat:scripted\n---\nYou count.")
    (work / "lesson.toml").write_text(
        '[[reply]]\nprompt = "go"\nspawn_agent = {task = "count", agent = "counter"}\n'
        '[[reply]]\ntext = "Done."\n[[reply]]\nprompt = "count"\ntext = "Three."'
    )
    server.respond = lambda request: reply("From the server.")
    assert notebook().run("%agent --auto -m replay:lesson.toml go").error == ""
    assert not server.requests
