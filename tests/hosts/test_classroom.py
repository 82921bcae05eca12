"""Many kernels on one model server, and the budget that a hub sets for each run."""

import json
import threading
import time
from collections import deque

import pytest

from mel_jupyter.store.runs import RunStore, load
from tests.hosts import job
from tests.session.scripts import python
from tests.support.server import failure, raw_stream, reply

STUDENTS = 30


class RateLimit:
    """Lets so many requests through each second, and turns the rest away as a provider does."""

    def __init__(self, each_second):
        self.refused = 0
        self._served, self._lock = deque([float("-inf")] * each_second, each_second), threading.Lock()

    def __call__(self, request):
        with self._lock:
            if time.monotonic() - self._served[0] < 1:
                self.refused += 1
                return failure(429, "Rate limit reached.", retry_after=1)
            self._served.append(time.monotonic())
        return job.respond(request)


@pytest.mark.hosts
@pytest.mark.timeout(1800)
def test_a_class_shares_a_rate_limited_server_and_a_folder_and_no_run_is_lost(work, notebook, server):
    limit = server.respond = RateLimit(each_second=3)
    kernels = [notebook() for _ in range(STUDENTS)]
    for number in range(STUDENTS):
        (work / f"{number}.csv").write_text(f"{job.BROKEN}{number * 100}\n")

    cells = [kernel.start(f"%agent --auto Total {number}.csv") for number, kernel in enumerate(kernels)]

    for number, (kernel, cell) in enumerate(zip(kernels, cells, strict=True)):
        assert not kernel.finish(cell, timeout=900).error
        job.assert_done(cell.text, f"{number}.csv", 19 + number * 100)
    assert limit.refused > 0
    assert len(server.requests) - limit.refused == 5 * STUDENTS
    store = RunStore(work)
    runs = [load(store.journal(run)) for run in store.ids()]
    assert sorted((run.status, run.answer) for run in runs) == sorted(
        ("completed", f"The total of {number}.csv is {19 + number * 100}.") for number in range(STUDENTS)
    )


def test_a_hubs_budget_holds_for_each_run_at_the_hubs_prices(notebook, server):
    server.respond = lambda request: reply(python(f"step = {len(request.results)}"))
    kernel = notebook(MEL_BUDGET="0.05")
    assert "MEL_INPUT_PRICE" in kernel.run("%agent --auto Count").error
    assert server.requests == []

    kernel.run("%mel config input_price=10 output_price=0")
    assert "budget of $0.05" in kernel.run("%agent --new --auto Count").error
    usage = kernel.value("mel_jupyter.last_run().usage.model_dump()")
    assert 0.02 < usage["cost"] <= 0.05
    assert usage["cost"] == pytest.approx(usage["input_tokens"] * 10 / 10**6)

    assert "budget of $0." in kernel.run("%agent --new --auto --budget 0 Count again").error
    assert len(server.requests) == usage["requests"]


def test_a_server_that_counts_no_tokens_still_reaches_the_budget(notebook, server):
    def respond(request):
        arguments = json.dumps({"code": f"step = {len(request.results)}"})
        made = {
            "index": 0,
            "id": f"c{len(request.results)}",
            "function": {"name": "run_python", "arguments": arguments},
        }
        choice = {"index": 0, "delta": {"tool_calls": [made]}, "finish_reason": "tool_calls"}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]}
        return raw_stream(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    server.respond = respond
    kernel = notebook(MEL_BUDGET="0.1", MEL_INPUT_PRICE="10", MEL_MAX_STEPS="20")
    assert "budget of $0.1" in kernel.run("%agent --auto Count").error
    assert server.requests
