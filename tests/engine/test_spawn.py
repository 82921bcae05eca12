import asyncio

from mel_jupyter.engine.messages import Usage
from mel_jupyter.engine.spawn import MAX_CHILDREN, MAX_DEPTH, Agent
from tests.engine.harness import NO, YES, call, plan, says


def family(agent, parent, child, **options):
    run = agent(**options)
    run.respond = lambda request: (parent if request.prompt == "Do the job" else child)(request)
    return run


def spawning(*jobs, **arguments):
    spawns = says(*(call("spawn_agent", task=job, **arguments) for job in jobs))
    return lambda request: spawns if request.step == 0 else "All done."


def test_children_run_side_by_side_each_with_its_own_context_and_list(agent):
    barrier = asyncio.Barrier(2)

    async def child(request):
        if request.step:
            return f"{request.prompt} is fine"
        await asyncio.wait_for(barrier.wait(), 10)
        assert [message.text for message in request.messages] == [request.prompt]
        return plan("completed")

    run = family(agent, spawning("north", "south"), child).go()
    assert "north is fine" in run.told()
    assert "south is fine" in run.told()
    assert [len(call.child.tasks) for call in run.state.calls.values()] == [1, 1]
    assert (run.state.tasks, run.state.usage.requests) == ((), 6)


def test_a_spawn_is_confirmed_and_the_child_still_asks_before_it_acts(agent):
    def child(request):
        return "Denied." if request.step else call("run", code="x")

    run = family(agent, spawning("job"), child, auto=False, answers=[YES, NO]).go()
    details = run.state.calls["1.0"].proposal.details
    assert (details["Job"], details["Model"], "run" in details["Tools"]) == ("job", "scripted", True)
    assert (len(run.asked), run.ran) == (2, [])


def test_a_child_pauses_and_resumes_with_its_parent(agent):
    def child(request):
        return "Ran." if request.step else call("run", code="x")

    run = family(agent, spawning("job"), child, auto=False, answers=[YES]).go()
    assert run.state.status == run.state.calls["1.0"].child.status == "paused"
    run.answers = [YES]
    assert (run.go().state.answer, run.ran, len(run.asked)) == ("All done.", ["x"], 3)


def test_stop_reaches_the_children(agent):
    async def child(request):
        run.task.cancel()
        await asyncio.sleep(60)

    run = family(agent, spawning("job"), child)
    assert run.go().state.status == run.state.calls["1.0"].child.status == "stopped"


def test_children_spend_the_parents_budget(agent):
    def child(request):
        return says(call("run", code=f"{request.prompt}{request.step}"), usage=Usage(cost=0.1))

    run = family(agent, spawning("a", "b"), child, budget=0.55).go()
    assert (run.state.ended.cause, round(run.state.usage.cost, 2)) == ("budget", 0.5)


def test_an_agents_tools_narrow_all_the_way_down_and_depth_is_limited(agent):
    def child(request):
        if request.step or "spawn_agent" not in [tool.name for tool in request.tools]:
            return "Done."
        return call("spawn_agent", task="deeper", agent="wide")

    run = family(agent, spawning("job", agent="narrow"), child)
    run.agents = {
        "narrow": Agent("narrow", instructions="Only look.", tools=frozenset({"look", "spawn_agent"})),
        "wide": Agent("wide", tools=frozenset({"look", "run", "spawn_agent"})),
    }
    offered = [[tool.name for tool in request.tools] for request in run.go().requests]
    assert offered[1:3] == [["update_tasks", "look", "spawn_agent"], ["update_tasks", "look"]]
    assert sum(call.child is not None for call in run.state.all_calls()) == MAX_DEPTH
    assert "Only look." in run.requests[1].system


def test_the_number_of_children_is_limited_and_denied_ones_do_not_count(agent):
    jobs = [f"job {n}" for n in range(MAX_CHILDREN + 2)]
    run = family(agent, spawning(*jobs), lambda request: "Done.", auto=False, answers=[NO, *[YES] * 20]).go()
    assert run.statuses == ["denied", *["ok"] * MAX_CHILDREN, "error"]


def test_a_stuck_child_costs_one_error_and_not_the_run(agent):
    run = family(agent, spawning("job"), lambda request: call("look")).go()
    assert (run.statuses, run.state.status) == (["error"], "completed")
