from types import SimpleNamespace

import pytest
from jupyter_client.session import Session

from mel_jupyter.kernel.tap import tap
from tests.support.kernel import LINES

SET_UP = """
import asyncio, ipykernel, threading
from ipywidgets import comm
from mel_jupyter.kernel.tap import tap
heard, clicked = [], threading.Event()
def hear(message):
    heard.append(message["content"]["data"]["say"])
    if heard[-1] == "fail":
        raise ValueError
    if heard[-1] == "click":
        clicked.set()
for name in ("ours", "theirs"):
    comm.create_comm(target_name="test", comm_id=name).on_msg(hear)
tapped = lambda: tap(get_ipython(), "ours".__eq__)
"""
BLOCKS = "with tapped() as works:\n    print(works, flush=True)\n    clicked.wait()\n    during = list(heard)"


@pytest.fixture(params=LINES)
def kernel(request, start_kernel):
    started = start_kernel(LINES[request.param])
    assert not started.run(SET_UP).error
    assert started.value("ipykernel.version_info[0]") == int(request.param[-1])
    return started


def send(kernel, kind, content, metadata=None):
    kernel.client.shell_channel.send(message := kernel.client.session.msg(kind, content, metadata=metadata))
    return message["msg_id"]


def say(kernel, comm, text):
    send(kernel, "comm_msg", {"comm_id": comm, "data": {"say": text}})


def block(kernel, code=BLOCKS):
    cell = kernel.start(code)
    kernel.wait_for(lambda: cell.stdout or cell.done)
    assert cell.stdout.strip() == "True", cell.error
    return cell


def test_only_our_clicks_pass_the_queue_and_the_rest_keeps_its_order(kernel):
    cell = block(kernel)
    queued = [kernel.start(f"heard.append({number}); print({number})") for number in range(3)]
    say(kernel, "theirs", "other")
    say(kernel, "ours", "fail")
    say(kernel, "ours", "click")

    kernel.finish(queued[-1])

    assert kernel.value("during") == ["fail", "click"]
    assert [said for said in kernel.value("heard") if said != "other"] == ["fail", "click", 0, 1, 2]
    assert "other" in kernel.value("heard")
    assert [each.stdout for each in queued] == ["0\n", "1\n", "2\n"]
    assert cell.contents("status")[-1]["execution_state"] == "idle"


def test_a_click_with_the_wrong_signature_is_not_acted_on(kernel):
    cell = block(kernel)
    Session(key=b"wrong").send(
        kernel.client.shell_channel.socket, "comm_msg", {"comm_id": "ours", "data": {"say": "x"}}
    )
    say(kernel, "ours", "click")
    kernel.finish(cell)
    assert kernel.value("heard") == ["click"]


def test_a_reloading_page_gets_its_handshake(kernel):
    block(kernel)
    for kind, content, field in (("kernel_info", {}, "language_info"), ("comm_info", {"target_name": "test"}, "comms")):
        asked = send(kernel, f"{kind}_request", content)
        while (answer := kernel.client.get_shell_msg(timeout=120))["parent_header"]["msg_id"] != asked:
            pass
        assert answer["msg_type"] == f"{kind}_reply" and answer["content"][field]
    send(kernel, "comm_open", {"comm_id": "c", "target_name": "jupyter.widget.control"}, {"version": "1.0.0"})
    send(kernel, "comm_msg", {"comm_id": "c", "data": {"method": "request_states"}})
    while kernel.client.get_iopub_msg(timeout=120)["content"].get("data", {}).get("method") != "update_states":
        pass


def test_it_can_be_nested_and_the_cell_can_await(kernel):
    code = """
with tapped():
    with tapped() as works:
        pass
    print(works, flush=True)
    while not clicked.is_set():
        await asyncio.sleep(0)
"""
    cell = block(kernel, code)
    queued = kernel.start("print(len(heard))")
    for number in range(200):
        say(kernel, "ours", number)
    say(kernel, "ours", "click")
    assert kernel.finish(queued).stdout == "201\n" and not cell.error
    assert kernel.value("heard") == [*range(200), "click"]


def test_the_kernel_works_as_before_after_an_interrupt(kernel):
    cell = block(kernel, BLOCKS.replace("clicked.wait()", "while True: clicked.wait(0.01)"))
    kernel.interrupt()
    assert "KeyboardInterrupt" in kernel.finish(cell).error
    say(kernel, "ours", "later")
    kernel.wait_for(lambda: kernel.run("print(heard)").stdout == "['later']\n")


@pytest.mark.parametrize("shell", [SimpleNamespace(), SimpleNamespace(kernel=SimpleNamespace(shell_stream=object()))])
def test_it_says_so_where_there_is_no_kernel_that_it_knows(shell):
    with tap(shell, bool) as works:
        assert works is False
