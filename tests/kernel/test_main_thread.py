import asyncio
import os
import signal
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import pytest

from tests.support.kernel import LINES, Kernel

ROOT = str(Path(__file__).parents[2])


def drive(bench, work):
    lane = bench.main.lane()
    future = asyncio.run_coroutine_threadsafe(work(lane), bench.loop)
    lane.serve(future)
    return future.result()


def test_jobs_run_in_turn_on_the_main_thread_and_pass_on_their_errors(bench):
    async def work(lane):
        jobs = [lane.call(threading.current_thread), lane.call(lambda: 1 / 0), lane.call(lambda: 3)]
        return await asyncio.gather(*jobs, return_exceptions=True)

    thread, error, three = drive(bench, work)
    assert (thread, type(error), three) == (threading.main_thread(), ZeroDivisionError, 3)


def test_cancelling_interrupts_the_running_job_and_drops_the_queued_one(bench):
    began, ran = threading.Event(), []

    async def work(lane):
        both = asyncio.gather(lane.call(lambda: (began.set(), time.sleep(200))), lane.call(lambda: ran.append(1)))
        await asyncio.to_thread(began.wait)
        both.cancel()
        await both

    with pytest.raises(CancelledError):
        drive(bench, work)
    assert drive(bench, lambda lane: lane.call(lambda: ran)) == []


def test_a_cancel_that_races_with_the_end_of_a_job_never_lands_elsewhere(bench):
    async def work(lane):
        for size in range(400):
            racing = asyncio.ensure_future(lane.call(lambda size=size: (time.sleep(0), sum(range(size * 20)))))
            await asyncio.sleep(0)
            time.sleep(size % 20 / 100_000)
            racing.cancel()
            await asyncio.wait([racing])
            assert await lane.call(lambda: sum(range(1000))) == 499_500
        return "clean"

    handler = signal.getsignal(signal.SIGINT)
    assert drive(bench, work) == "clean"
    assert signal.getsignal(signal.SIGINT) is handler


def test_an_interrupt_while_idle_ends_serve_and_the_lane_can_be_served_again(bench):
    lane, go_on = bench.main.lane(), threading.Event()

    async def work():
        await lane.call(int)
        await asyncio.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.to_thread(go_on.wait)
        return await lane.call(lambda: "wound down")

    future = asyncio.run_coroutine_threadsafe(work(), bench.loop)
    with pytest.raises(KeyboardInterrupt):
        lane.serve(future)
    go_on.set()
    lane.serve(future)
    assert future.result() == "wound down"


def test_without_a_kernel_unserved_work_waits_for_the_end_of_a_cell(bench):
    called = []
    asyncio.run_coroutine_threadsafe(bench.main.lane().call(lambda: called.append(1)), bench.loop)
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), bench.loop).result()
    assert not bench.main.can_background and not called
    bench.given("pass")
    assert called == [1]


@pytest.fixture(scope="module", params=LINES)
def kernel(request, tmp_path_factory):
    started = Kernel(tmp_path_factory.mktemp("kernel"), LINES[request.param])
    setup = started.run(
        f"import sys; sys.path.append({ROOT!r})\n"
        "import asyncio, threading, time\nfrom tests.kernel.bench import Bench\nbench = Bench(get_ipython())"
    )
    assert not setup.error
    yield started
    started.kill()


def outcome_of(kernel, code, field="output"):
    cell = kernel.run(f"outcome = bench.run({code!r})")
    assert not cell.error
    return cell, kernel.value(f"outcome.{field}")


def when_background_ends(kernel):
    kernel.wait_for(lambda: kernel.value("bench.future.done()"))
    return kernel.value("(bench.future.result().status, bench.future.result().output)")


def test_a_snippet_awaits_and_runs_loops_of_its_own(kernel):
    assert outcome_of(kernel, "await asyncio.sleep(0); z = 3\nasyncio.run(asyncio.sleep(0, z))")[1] == "3\n"
    assert outcome_of(kernel, "asyncio.run(asyncio.sleep(0, 4))")[1] == "4\n"
    assert outcome_of(kernel, "await asyncio.wait_for(asyncio.sleep(0, 5), 9)")[1] == "5\n"
    cells = [kernel.start(f"await asyncio.sleep(0); print({n} * z)") for n in range(5)]
    assert [kernel.finish(cell).stdout for cell in cells] == ["0\n", "3\n", "6\n", "9\n", "12\n"]


def test_text_of_every_kind_is_taken_from_the_cell(kernel):
    code = "import logging, os\nprint('a')\n!echo b\nos.system('echo c')\nlogging.warning('d')\ndisplay('e')"
    cell, output = outcome_of(kernel, code)
    assert output == "a\nb\nc\nWARNING:root:d\n'e'\n"
    assert (cell.stdout, cell.outputs) == ("", [])
    assert outcome_of(kernel, "import warnings; warnings.warn('careful')")[1] == "UserWarning: careful\n"
    assert [outcome_of(kernel, "%%bash\necho f")[1] for _ in range(2)] == ["f\n", "f\n"]


def test_figures_go_to_the_card_and_other_rich_output_to_the_cell(kernel):
    code = (
        "import matplotlib.pyplot as plt, ipywidgets\nfrom IPython.display import HTML, clear_output\n"
        "plt.plot([1, 2]); plt.show(); plt.plot([2, 1]); clear_output(); display(HTML('<b>x</b>'))\nipywidgets.Button()"
    )
    cell, images = outcome_of(kernel, code, "images.__len__()")
    assert images == 2
    assert [max(bundle, key=lambda kind: kind != "text/plain") for bundle in cell.outputs] == [
        "text/html",
        "application/vnd.jupyter.widget-view+json",
    ]
    assert not cell.contents("clear_output")


def test_exit_and_input_leave_the_kernel_alone(kernel):
    assert outcome_of(kernel, "exit()", "status")[1] == "ok"
    cell = kernel.run("print(bench.run('input()').summary)", answers=[])
    assert (cell.stdout, cell.prompts) == ("EOFError\n", [])


def test_the_users_interrupt_stops_a_snippet_that_catches_it(kernel):
    code = "for _ in range(5):\n    try: began(); time.sleep(200)\n    except BaseException: pass"
    cell = kernel.start(
        "began = lambda write=sys.stdout.write: write('began')\n"
        f"print(bench.run({code!r}).status, bench.interrupted, bench.moved_on)"
    )
    kernel.wait_for(lambda: "began" in cell.stdout)
    kernel.interrupt()
    assert kernel.finish(cell).stdout.endswith("stopped True False\n")


def test_cancelling_ends_a_text_prompt(kernel):
    cell = kernel.start(
        "lane = bench.main.lane()\n"
        "async def ask():\n"
        "    asking = asyncio.ensure_future(lane.call(lambda: (began.set(), input('Approve?'))))\n"
        "    await asyncio.to_thread(began.wait); await asyncio.sleep(0.2)\n"
        "    asking.cancel(); await asyncio.wait([asking])\n"
        "    return asking.cancelled()\n"
        "began = threading.Event()\n"
        "future = asyncio.run_coroutine_threadsafe(ask(), bench.loop)\nlane.serve(future); print(future.result())",
        stdin=True,
    )
    assert kernel.finish(cell).stdout == "True\n"


def test_a_background_snippet_waits_for_a_cell_that_awaits_and_keeps_its_output_apart(kernel):
    code = "order.append('snippet'); print('theirs'); display(HTML('<i>rich</i>'))"
    first = kernel.run(
        "from IPython.display import HTML\norder = []; lane = bench.main.lane(); bench.main.lane = lambda: lane"
    )
    second = kernel.run(
        f"bench.start({code!r}); del bench.main.lane\nawait asyncio.sleep(0.3); order.append('cell'); print('mine')"
    )
    status, output = when_background_ends(kernel)
    assert (status, output.splitlines()[0]) == ("ok", "theirs") and "mine" not in output
    assert kernel.value("order") == ["cell", "snippet"]
    assert (second.stdout, second.outputs, first.html) == ("mine\n", [], "<i>rich</i>")


def test_an_awaited_lane_runs_during_the_cell(kernel):
    code = "future = bench.start('6 * 7')\nwith bench.lane.awaited(): print((await asyncio.wrap_future(future)).output)"
    assert kernel.run(code).stdout == "42\n\n"


def test_the_users_interrupt_stops_a_background_snippet(kernel):
    cell = kernel.run("began = lambda write=sys.stdout.write: write('began')\nbench.start('began(); time.sleep(200)');")
    kernel.wait_for(lambda: "began" in cell.stdout)
    kernel.interrupt()
    assert when_background_ends(kernel)[0] == "stopped"
