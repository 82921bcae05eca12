"""One conversation of 200 turns in one kernel."""

from statistics import mean

from benchmarks.speed.replies import SENTENCE, python
from tests.support.server import reply

TURNS = 200


def turns(bench):
    def respond(request):
        if request.texts[-1].endswith("Go on."):
            return reply(python("print('fare 12.50 km 3.1 ' * 100)"))
        return SENTENCE * 5

    costs, sizes = [], []
    with bench.kernel() as host:
        bench.server.respond = respond
        for turn in range(TURNS):
            bench.script()
            costs.append(host.measure(host.agent(f"Turn {turn}. Go on.", new=False)).cpu)
            sizes.append(host.process.memory_info().rss / 1e6)
            assert bench.server.requests[-1].results
        bench.server.respond = None
    detail = ", ".join(f"{sizes[turn - 1]:.0f} MB at turn {turn}" for turn in (1, 50, 100, 200))
    bench.figure("Growth of the kernel from turn 100 to turn 200", sizes[-1] - sizes[99], " MB", detail=detail)
    detail = f"{1000 * mean(costs[:20]):.0f} ms in the first 20, {1000 * max(costs):.0f} ms at most"
    bench.figure("CPU for a turn of two steps, mean of 200", 1000 * mean(costs), " ms", detail=detail)
