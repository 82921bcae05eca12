import asyncio
import errno
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Answer, Image, Outcome
from mel_jupyter.engine.messages import ToolCall, Usage
from mel_jupyter.engine.model import ModelError
from tests.engine.harness import ALWAYS, NO, YES, Harness, call, plan, says, toy


def test_reads_in_one_reply_run_side_by_side_and_an_action_waits_for_them(agent):
    order, barrier = [], asyncio.Barrier(2)

    async def meet(code, write):
        await asyncio.wait_for(barrier.wait(), 10)
        order.append(code)
        return code

    tools = [toy("meet", "read", meet), toy("act", "write", lambda code, write: str(order.append("act")))]
    run = agent(says(call("meet", code="a"), call("meet", code="b"), call("act")), "Done.", tools=tools).go()
    assert run.statuses == ["ok"] * 3
    assert order[-1] == "act"


def test_a_denial_runs_nothing_and_the_model_hears_why(agent):
    run = agent(
        call("run", code="x"), "Fine.", auto=False, answers=[Answer(verdict="deny", text="use the median")]
    ).go()
    assert run.ran == []
    assert "use the median" in run.told()


def test_edited_code_is_what_runs_and_the_model_is_told(agent):
    run = agent(call("run", code="old"), "Done.", auto=False, answers=[Answer(verdict="approve", edited="new")]).go()
    assert run.ran == ["new"]
    assert run.state.calls["1.0"].proposal.code.text == "new"
    assert "The user edited it" in run.told()


def test_always_allow_covers_the_rest_of_the_run_and_leaves_no_standing_rule(agent):
    run = agent(call("run", code="1"), call("run", code="2"), "Done.", auto=False, answers=[ALWAYS]).go()
    assert (run.ran, len(run.asked), run.policy.standing) == (["1", "2"], 1, set())


def test_with_nobody_there_the_run_pauses_and_a_resume_asks_again(agent):
    run = agent(says(plan("in_progress"), call("run", code="x")), plan("completed"), "Done.", auto=False).go()
    assert (run.state.status, run.state.ended.cause, run.ran) == ("paused", "gate", [])
    run.answers = [YES]
    assert (run.go().state.status, run.ran, len(run.asked)) == ("completed", ["x"], 2)


def test_stop_leaves_every_call_with_a_result_and_the_second_never_runs(agent):
    async def hang(code, write):
        write("so far")
        run.task.cancel()
        await asyncio.sleep(60)

    run = agent(says(call("hang"), call("run", code="x")), "Hello.", tools=[toy("hang", "python", hang)])
    assert run.go().state.status == "stopped"
    later = agent("Hello.")
    later.history = [run.state]
    assert "so far" in later.go().told()
    assert "never ran" in later.told()
    assert run.ran == later.ran == []


def test_steering_reaches_the_model_at_its_next_step_even_during_the_last_reply(agent):
    def respond(request):
        if len(run.requests) == 1:
            run.log.emit(e.Said(kind="steering", text="in euros"))
        return f"Answer {len(run.requests)}"

    run = agent()
    run.respond = respond
    assert run.go().state.answer == "Answer 2"
    assert run.requests[1].messages[-1].text == "in euros"


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_case_15_cut_off_arguments_get_no_card_and_do_nothing(agent, finish):
    cut = ToolCall(id="c", name="run", arguments='{"code": "half a fi')
    run = agent(says(cut, finish=finish), "Done.", auto=False).go()
    assert (run.asked, run.ran, run.state.calls["1.0"].proposal) == ([], [], None)
    assert "Send less at a time" in run.told()


def test_unknown_tools_crashes_and_empty_replies_do_not_end_the_run(agent):
    crash = toy("crash", "read", lambda code, write: 1 / 0)
    listed = ToolCall(id="c", name="run", arguments="[1]")
    run = agent(call("fly"), call("crash"), listed, "", "Done.", tools=[crash]).go()
    assert run.state.answer == "Done."
    assert all(text in run.told() for text in ("The tools are", "ZeroDivisionError", "one JSON object", "was empty"))


def test_an_answer_that_was_cut_off_is_carried_on(agent):
    assert agent(says("The mean ", finish="length"), "is 4.").go().state.answer == "The mean is 4."


def test_a_refusal_fails_the_run_and_a_resume_asks_again(agent):
    run = agent(says(finish="refusal"), "Done.").go()
    assert (run.state.status, "declined" in run.state.ended.message) == ("failed", True)
    assert run.go().state.answer == "Done."


def test_passing_errors_are_retried_with_the_wait_that_was_asked_for(agent):
    run = agent(ModelError("busy", "passing", retry_after=0.7), "Done.").go()
    assert run.state.answer == "Done."
    assert [event.wait for event in run.events if isinstance(event, e.Retrying)] == [0.7]


def test_retries_end_in_a_run_that_can_be_resumed(agent):
    run = agent(call("run", code="x"), retry_seconds=0.05)
    run.respond = lambda request: ModelError("down", "passing")
    assert run.go().state.status == "failed"
    run.replies = ["Done."]
    assert (run.go().state.answer, run.ran) == ("Done.", ["x"])


def test_a_refused_image_is_dropped_and_a_later_one_is_still_sent(agent):
    plot = toy("plot", "read", lambda code, write: Outcome(images=[Image(blob=code, media_type="image/png")]))
    run = agent(call("plot", code="a"), ModelError("no", "image"), call("plot", code="b"), "Done.", tools=[plot]).go()
    assert [image.blob for message in run.requests[-1].messages for image in getattr(message, "images", ())] == ["b"]


def test_the_step_limit_pauses_and_continuing_grants_as_many_again(agent):
    run = agent(*(call("run", code=str(n)) for n in range(5)), "Done.", max_steps=3).go()
    assert (run.state.ended.cause, len(run.ran)) == ("steps", 3)
    assert run.go().state.answer == "Done."


def test_the_budget_pauses_before_it_is_passed(agent):
    run = agent(*(says(call("run", code=str(n)), usage=Usage(cost=0.3)) for n in range(9)), budget=1).go()
    assert (run.state.ended.cause, round(run.state.usage.cost, 2)) == ("budget", 0.9)


def test_nothing_acts_while_the_journal_cannot_be_written(agent):
    def full(*, durable):
        if durable:
            raise OSError(errno.ENOSPC, "No space left on device")

    run = agent(call("run", code="x"), "Done.")
    run.commit = full
    assert (run.go().state.ended.cause, run.ran) == ("disk", [])
    assert "No space left" in run.state.ended.message


def test_ask_mode_suggests_and_a_press_runs_it(agent):
    run = agent(says(call("look"), call("run", code="x")), "Try that.", mode="ask").go()
    assert (run.statuses, run.ran) == (["ok", "suggested"], [])
    asyncio.run(run.loop().dispatcher.accept(run.state.calls["1.1"]))
    assert (run.ran, run.asked) == (["x"], [])


def test_plan_mode_changes_nothing_until_the_plan_is_approved_even_when_autonomous(agent):
    reworded = Answer(verdict="approve", tasks=[{"title": "Mine", "status": "pending"}])
    run = agent(
        says(call("look"), call("run", code="early")),
        plan("pending"),
        plan("pending", "pending"),
        call("run", code="late"),
        "Done.",
        "Done.",
        mode="plan",
        answers=[Answer(verdict="deny", text="too short"), reworded],
    ).go()
    assert run.ran == ["late"]
    assert [task.title for task in run.state.tasks] == ["Mine"]
    assert "too short" in run.told()
    assert "[pending] Mine" in run.told()


def test_a_question_waits_for_its_answer_and_an_autonomous_run_goes_on_alone(agent):
    question = call("ask_user", question="Which year?", options=["2020", "2021"])
    assert "answered: 2021" in agent(question, "Ok.", answers=[Answer(verdict="approve", text="2021")]).go().told()
    assert "chose not to" in agent(question, "Ok.", answers=[NO]).go().told()
    assert agent(question, auto=False).go().state.status == "paused"
    assert "Nobody is here" in agent(question, "Ok.").go().told()


ODD_TEXT = st.text(st.sampled_from("a \x1f\0\ud800é"), max_size=3)
KEY = st.sampled_from(["code", "tasks", "title", "status", "thought", "question", "options", "task", "agent"])
JSON = st.recursive(
    ODD_TEXT | st.none() | st.floats() | st.integers(), lambda item: st.lists(item) | st.dictionaries(KEY, item)
)


@given(st.dictionaries(KEY, JSON, max_size=3))
@example({"thought": "\x1f"})
@example({"code": "\ud800", "question": "\ud800", "task": "\ud800"})
@example({"code": json.loads("[" * 300 + "]" * 300)})
def test_no_arguments_can_end_the_run(arguments):
    names = ["run", "update_tasks", "sequentialthinking", "ask_user", "spawn_agent"]
    with tempfile.TemporaryDirectory() as folder:
        run = Harness(Path(folder), says(*(call(name, **arguments) for name in names)))
        run.respond = lambda request: "Done."
        assert run.go().state.status == "completed"
