"""The card in a real kernel, with this test as its page."""

import time

from tests.support.server import call, reply

SET_UP = """
import asyncio, threading
from unittest.mock import Mock
from mel_jupyter.engine import events as e
from mel_jupyter.view.card import Card, owns_comm
from tests.view.story import Story
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
on_loop = lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
story = Story()
card = Card(story.state, Mock(), None, loop)
story.listeners.append(card.update)
card.show()
"""
STREAM = """
async def stream():
    story.tell(e.StepStarted())
    for number in range(1000):
        story.tell(e.Fragment(channel="text", text=f"w{number} "))
        await asyncio.sleep(0.001)
    story.end(status="stopped")
    card.settle()
on_loop(stream())
"""


def card_comm(cell):
    return cell.outputs[0]["application/vnd.jupyter.widget-view+json"]["model_id"]


def frames(cell):
    return [sent["data"]["content"] for sent in cell.contents("comm_msg") if sent["data"]["method"] == "custom"]


def test_frames_are_batched_numbered_and_sent_in_the_name_of_the_first_cell(start_kernel, pytestconfig):
    kernel = start_kernel({"PYTHONPATH": str(pytestconfig.rootpath)})
    first = kernel.run(SET_UP, answers=[])
    assert kernel.value("on_loop(card.has_page(0))") is False
    hello = {"comm_id": card_comm(first), "data": {"method": "custom", "content": {"do": "hello"}}}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_msg", hello))
    assert kernel.value("on_loop(card.has_page(60))") is True

    began = time.monotonic()
    second = kernel.run(STREAM)

    sent = frames(first)
    assert [frame["number"] for frame in sent] == list(range(1, len(sent) + 1))
    assert 2 < len(sent) <= 6 + 20 * (time.monotonic() - began)
    assert not frames(second)
    assert "w999" in str(sent[-1]) and "w999" in first.html and "w999" in first.text

    kernel.run("comm = card.widget.model_id; threading.Thread(target=card.close).start(); card.close()")
    assert kernel.value("owns_comm(comm)") is False


def test_with_no_page_only_the_record_is_sent(notebook, server):
    server.script(reply("Looking.", call("list_dir"), pieces=8), reply("Empty."))
    cell = notebook().run("%%agent\nWhat is here?")
    assert not frames(cell)
    assert [set(output) for output in cell.outputs] == [{"text/html", "text/plain"}]


def test_under_nbclient_a_background_record_also_reaches_the_running_cell(start_kernel, pytestconfig):
    kernel = start_kernel({"PYTHONPATH": str(pytestconfig.rootpath)})
    first, second = kernel.run(SET_UP), kernel.run(STREAM)
    assert "w999" in first.text
    assert second.contents("update_display_data") == first.contents("update_display_data")


def test_with_no_page_a_player_is_a_static_recording(notebook, server):
    server.script(reply("The answer."))
    kernel = notebook()
    kernel.run("%%agent\nThe question")
    kernel.run("%mel export -o lesson.jsonl")
    cell = kernel.run("%mel play lesson.jsonl --step")
    assert [set(output) for output in cell.outputs] == [{"text/html", "text/plain"}]
    for form in (cell.html, cell.text):
        assert "Recording" in form and "The question" in form and "The answer." in form
