import itertools

import pytest

from mel_jupyter.engine.actions import Outcome, VariableChange
from tests.engine.harness import NO, call, plan, toy


def test_case_18_only_the_repeated_list_is_blocked(agent):
    batches = itertools.count()
    tools = [toy("next", "python", lambda code, write: str(next(batches))), toy("edit", "write", lambda *_: "ok")]
    check = call("run", code="check")
    run = agent(
        *[call("next")] * 6, check, call("edit"), check, plan("completed"), plan("completed"), "Ok.", tools=tools
    )
    assert run.go().statuses == ["ok"] * 10 + ["blocked"]
    assert "same task list" in run.told()


def test_a_call_that_keeps_giving_one_result_is_blocked_until_something_changes(agent):
    look = call("look", code="a")
    run = agent(look, look, look, look, call("run", code="fix"), look, "Done.").go()
    assert run.statuses == ["ok", "ok", "ok", "blocked", "ok", "ok"]


def test_a_silent_call_that_changes_a_variable_is_progress(agent):
    grown = Outcome(variables=[VariableChange(name="rows", kind="changed", summary="changed")])
    run = agent(*[call("grow")] * 8, "Done.", tools=[toy("grow", "python", lambda *_: grown)]).go()
    assert run.statuses == ["ok"] * 8


def test_binding_the_same_value_again_is_not_progress(agent):
    same = Outcome(output="4.0", variables=[VariableChange(name="mean", kind="rebound", summary="same values")])
    run = agent(*[call("mean")] * 4, "Done.", tools=[toy("mean", "python", lambda *_: same)]).go()
    assert run.statuses[-1] == "blocked"


@pytest.mark.parametrize(
    "cycle",
    [
        [call("run", code="a")],
        [call("run", code="a"), call("run", code="b")],
        [call("look", code="a"), call("run", code="b"), call("look", code="c")],
        [plan("in_progress")],
        [plan("in_progress"), plan("pending")],
        [plan("in_progress"), call("run", code="a")],
        [call("no_such_tool")],
        [call("ask_user", question="Well?")],
        [""],
    ],
)
def test_a_model_that_stays_stuck_is_paused_within_ten_rounds(agent, cycle):
    run, replies = agent(), itertools.cycle(cycle)
    run.respond = lambda request: next(replies)
    assert run.go().state.ended.cause == "stuck"
    assert len(run.requests) <= 10


def test_a_denied_call_is_not_put_to_the_user_for_ever(agent):
    run = agent(auto=False, answers=[NO] * 20)
    run.respond = lambda request: call("run", code="again")
    assert (run.go().state.ended.cause, len(run.asked)) == ("stuck", 3)
