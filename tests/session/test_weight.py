"""What runs leave behind in the kernel and in the notebook. Timings are in benchmarks/."""

import json

import pytest

from mel_jupyter.session.registry import LIVE_CARDS
from tests.session.scripts import python
from tests.support.page import WatchedKernel
from tests.support.server import reply

CENSUS = """
import collections, gc
def census():
    gc.collect()
    kinds = collections.Counter(type(thing).__name__ for thing in gc.get_objects())
    return {"objects": kinds.total(), **{kind: kinds[kind] for kind in ("RunState", "Driver", "Card", "CardWidget")}}
"""


@pytest.fixture
def kernel(work, server):
    watched = WatchedKernel(work, server.env())
    assert not watched.run(f"%load_ext mel_jupyter\n{CENSUS}").error
    yield watched
    watched.kill()


def prints(server, code):
    """Each turn runs `code` and then answers."""
    server.respond = lambda request: reply(python(code)) if request.texts[-1].endswith("Print") else "Printed."


def open_comms(cells):
    """The state of each widget that the page still holds, which is what it saves with the notebook."""
    opened = {content["comm_id"]: content["data"] for cell in cells for content in cell.contents("comm_open")}
    closed = {content["comm_id"] for cell in cells for content in cell.contents("comm_close")}
    return [data["state"] for comm, data in opened.items() if comm not in closed]


def test_a_cell_run_thirty_times_with_a_megabyte_of_output_saves_small_and_closes_replaced_cards(kernel, server):
    prints(server, "print('0123456789' * 100_000)")

    cells = [kernel.run("%%agent --auto --fresh\nPrint", cell_id="same") for _ in range(30)]

    assert [cell.error for cell in cells] == [""] * 30
    assert sum("bytes left out" in "".join(request.results) for request in server.requests) == 30
    assert any(cell.contents("comm_msg") for cell in cells)
    widgets = open_comms(cells)
    assert sum("card" in state for state in widgets) == 1
    assert len(widgets) == len(open_comms(cells[:1]))
    assert "Printed." in cells[-1].html
    assert len(json.dumps([cells[-1].outputs, cells[-1].stdout, widgets])) < 200_000


def test_a_long_conversation_keeps_no_more_objects_at_its_end_than_half_way(kernel, server):
    prints(server, "print('fare ' * 200)")
    turns, counts = LIVE_CARDS + 10, []

    for _ in range(2):
        for turn in range(turns):
            assert not kernel.run(f"%%agent --auto --fresh\n{turn}: Print").error
        counts.append(kernel.value("census()"))

    half_way, end = counts
    assert len(server.requests) >= 4 * turns
    # IPython keeps each cell, and a few objects with it.
    assert end.pop("objects") - half_way.pop("objects") < 40 * turns
    assert end == half_way
    assert end["Card"] == LIVE_CARDS


def test_the_end_of_a_long_run_renders_none_of_its_text_or_code_again(kernel, server):
    steps = 150
    server.script(*(reply(f"Batch {step}.", python(f"batch = {step}")) for step in range(steps)), "Done.")
    spies = """
from unittest.mock import Mock
from mel_jupyter.view import previews
previews.markdown, previews.highlighted = spies = Mock(wraps=previews.markdown), Mock(wraps=previews.highlighted)
"""
    kernel.run(spies)
    cell = kernel.run(f"%agent --auto --max-steps {steps + 1} Count")
    assert cell.contents("comm_msg") and f"Batch {steps - 1}." in cell.html
    assert kernel.value("[spy.call_count for spy in spies]") == [steps + 1, steps]
