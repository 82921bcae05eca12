"""The 80-step run: its CPU beside the peers', what it stores, and what it sends."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from benchmarks.speed.bench import bytes_in
from benchmarks.speed.replies import long_run
from tests.support.server import reply

STEPS = 80
WHOLE = 1_000_000
"""A window in which nobody compacts, so that everyone sends the same history."""
PEERS = ("deepagents", "openai-agents", "pydantic-ai")
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@contextmanager
def _contender(bench, name, folder):
    """Yields a function that takes one turn and returns its CPU time."""
    if name == "ours":
        with bench.kernel(folder, window=WHOLE) as host:

            def watched_turn():
                cost = host.measure(host.agent())
                assert len(host.cell.contents("comm_msg")) > 2, "the card was not drawn"
                return cost.cpu

            yield watched_turn
        return
    command = [Path(sys.prefix) / "peers/bin/python", "-P", Path(__file__).with_name("peer.py"), name]
    env = os.environ | bench.env(WHOLE) | NO_TELEMETRY
    with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def turn():
            os.write(peer.stdin.fileno(), b"Go on.\n")
            return float(peer.stdout.readline())

        bench.script(reply("Ready."))
        turn()
        yield turn


def _race(bench, names, rounds, gap):
    """Each one's median CPU time and the bytes that it stored for a run. They take turns, so noise falls on all."""
    folders, times = {name: bench.folder() for name in names}, {name: [] for name in names}
    with ExitStack() as stack:
        turns = {name: stack.enter_context(_contender(bench, name, folders[name])) for name in names}
        before = {name: bytes_in(folders[name]) for name in names}
        for name in names * rounds:
            bench.script(*long_run(STEPS, gap))
            times[name].append(turns[name]())
            results = bench.server.requests[-1].results
            assert len(results) == STEPS - 1 and min(map(len, results)) >= 7990, f"{name} did less than the job"
        stored = {name: (bytes_in(folders[name]) - before[name]) / rounds / 1e6 for name in names}
    return {name: median(times[name]) for name in names}, stored


def _report(bench, title, cpu, stored):
    for peer in list(cpu)[1:]:
        limits = {"must": 0.75, "goal": 0.5} if peer == "deepagents" else {}
        detail = f"{cpu['ours']:.2f} s against {cpu[peer]:.2f} s"
        bench.figure(f"CPU for {title}, against {peer}", cpu["ours"] / cpu[peer], detail=detail, **limits)
    detail = f"deepagents: {stored['deepagents']:.1f} MB"
    bench.figure(f"Stored for {title}", stored["ours"], " MB", must=1.5, goal=0.8, detail=detail)


def cpu(bench):
    _report(bench, "80 round-trips", *_race(bench, ("ours", *PEERS), 5, 0))


def paced(bench):
    """As a fast model streams, so that the card draws many frames and fragments cannot be taken in bulk."""
    _report(bench, "80 round-trips at 200 fragments a second", *_race(bench, ("ours", "deepagents"), 3, 0.005))


def record(bench):
    with bench.kernel(window=WHOLE) as host:
        bench.script(*long_run(STEPS))
        host.execute(host.agent())
        bench.figure(
            "Saved cell output for 80 round-trips", _json_size(host.cell.outputs) / 1e3, " KB", must=400, goal=150
        )


def prefix(bench):
    for window, limits in ((200_000, True), (128_000, True), (32_000, False)):
        with bench.kernel(window=window) as host:
            bench.script(*long_run(2 * STEPS))
            host.execute(host.agent())
        sent = [json.dumps([request.body["tools"], request.body["messages"]]) for request in bench.server.requests]
        repeated = [len(os.path.commonprefix(pair)) for pair in pairwise(sent)]  # noqa: RUF071
        compactions = sum(len(after) < len(before) for before, after in pairwise(sent))
        assert compactions
        of_all_bytes = sum(repeated) / sum(map(len, sent[1:]))
        bench.figure(
            f"Share of a request that repeats the last one's prefix, window of {window:,} tokens",
            100 * mean(size / len(request) for size, request in zip(repeated, sent[1:], strict=True)),
            "%",
            floor=True,
            detail=f"{of_all_bytes:.1%} of all bytes; {compactions} compactions in {len(sent)} steps",
            **({"must": 90, "goal": 95} if limits else {}),
        )


def prompt(bench):
    bodies = {}
    for name in ("ours", "deepagents"):
        with _contender(bench, name, bench.folder()):
            bodies[name] = bench.server.requests[0].body
    size = {name: _json_size([body["messages"][0], body["tools"]]) / 1e3 for name, body in bodies.items()}
    detail = f"deepagents: {size['deepagents']:.1f} KB"
    bench.figure("System prompt and tools, hosted", size["ours"], " KB", must=7, goal=5, detail=detail)
    local = _local_opening([tool["function"] for tool in bodies["ours"]["tools"]])
    bench.figure("System prompt, tools and examples, local", local / 1e3, " KB", must=3.5, goal=2.5)


def _local_opening(tools):
    """The most that the embedded model's harness sends beside a request. It needs no weights for that."""
    from mel_jupyter.engine.messages import Request, ToolSpec, UserMessage
    from mel_jupyter.engine.prompts import system_prompt
    from mel_jupyter.models.local.client import Completion
    from mel_jupyter.models.local.harness import Harness

    sizes = []

    async def complete(ask, on_text):
        sizes.append(sum(len(message["content"].encode()) for message in ask.chat))
        return Completion("", cut_off=True)

    harness = Harness(complete, "local", 8192)
    offered = tuple(ToolSpec(**tool) for tool in tools if tool["name"] in harness.profile.tools)
    request = Request(system_prompt(harness.profile.instructions), offered, (UserMessage("Go on."),), "Go on.")
    with ThreadPoolExecutor() as threads:  # Playwright may hold this thread's event loop.
        threads.submit(asyncio.run, harness.reply(request, lambda channel, text: None)).result()
    return max(sizes)


def _json_size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
