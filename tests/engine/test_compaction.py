import asyncio
import itertools
import os
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Outcome, VariableChange
from mel_jupyter.engine.compaction import Window
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.messages import Usage
from mel_jupyter.engine.model import ModelError
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.stepper import request_at
from mel_jupyter.store.runs import until
from tests.engine.harness import Harness, call, plan, says, toy

BIG = toy("big", "read", lambda code, write: f"<{code}>" + "é.." * (int(code.split(":")[1]) // 4) + f"</{code}>")


def big(name, size=50_000):
    return call("big", code=f"{name}:{size}")


def compactions(run):
    return [event for event in run.events if isinstance(event, e.Compacted)]


ROUNDS = st.lists(
    st.tuples(st.lists(st.integers(0, 60_000), min_size=1, max_size=4), st.integers(0, 20_000), st.booleans()),
    min_size=1,
    max_size=25,
)


@settings(max_examples=40)
@given(ROUNDS, st.sampled_from([4096, 8000, 32_000]))
def test_every_request_is_acceptable_in_budget_and_holds_what_must_survive(rounds, window):
    with tempfile.TemporaryDirectory() as folder:
        run = Harness(Path(folder), plan("completed", "in_progress"), window=window, tools=[BIG])
        script, steered = iter(enumerate(rounds)), []

        def respond(request):
            number, (sizes, talk, steer) = next(script, (None, ((), 0, False)))
            if steer:
                steered.append((len(run.requests), f"steer {number}."))
                run.log.emit(e.Said(kind="steering", text=steered[-1][1]))
            return says("w" * talk or "Done.", *(big(f"r{number}.{n}", size) for n, size in enumerate(sizes)))

        run.respond = respond
        assert run.go().state.status == "completed"
    sizes = Window(run.state.connected)
    for index, request in enumerate(run.requests):
        text = context.as_text(request)
        assert sizes.tokens(request.messages) <= sizes.usable
        assert "Do the job" in text
        assert all(words in text for since, words in steered if index >= since)
        assert index == 0 or "[in_progress] T2" in text or '"T2", "status": "in_progress"' in text
        if 2 <= index < len(rounds) + 2:
            assert all(f"<r{index - 2}.{n}:" in run.told(index) for n in range(len(rounds[index - 2][0])))
        then = fold(until(run.events, run.state.steps[index].started_at))
        assert context.as_text(request_at([then])) == text


def test_80_steps_of_50_kb_finish_in_a_window_of_8000(agent):
    run = agent(*(big(n) for n in range(79)), "Done.", window=8000, tools=[BIG]).go()
    assert (run.state.answer, len(run.requests)) == ("Done.", 80)


def test_compaction_is_rare_so_most_of_each_request_repeats_the_last(agent):
    run = agent(*(big(n, 8000) for n in range(79)), "Done.", window=100_000, tools=[BIG]).go()
    texts = [context.as_text(request) for request in run.requests]
    repeated = sum(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(texts))  # noqa: RUF071
    assert 1 <= len(compactions(run)) <= 4
    assert repeated / sum(map(len, texts[1:])) > 0.9


def test_case_17_a_tick_in_the_round_that_compacts_is_in_the_next_request(agent):
    run = agent(plan("completed", "in_progress", "pending", "pending"), window=8000, tools=[BIG])

    def respond(request):
        if compactions(run):
            return "Done."
        full = run.state.steps[-1].tokens > 4500
        return says(*[plan("completed", "completed", "pending", "pending")] * full, big(len(run.requests)))

    run.respond = respond
    step = next(step for step in run.go().state.steps if step.compacted)
    assert "Task list (2/4 completed)" in run.told(step.number - 1)


def test_a_too_long_error_compacts_and_retries(agent):
    run = agent(*(big(n) for n in range(6)), ModelError("too long", "too_long"), "Done.", tools=[BIG]).go()
    assert run.state.answer == "Done."
    assert len(run.told(-1)) < len(run.told(-2)) / 2


def test_a_request_that_cannot_fit_names_the_setting(agent):
    refused = agent()
    refused.respond = lambda request: ModelError("too long", "too_long")
    for run in (agent(window=300).go(), refused.go()):
        assert run.state.status == "failed"
        assert "MEL_CONTEXT_TOKENS" in run.state.ended.message


def test_text_that_is_denser_than_estimated_is_compacted_sooner(agent):
    run = agent(window=32_000, tools=[BIG], max_steps=30)
    run.respond = lambda _: says(big(len(run.requests), 4000), usage=Usage(input_tokens=2 * run.state.steps[-1].tokens))
    assert max(step.reply.usage.input_tokens for step in run.go().state.steps) <= 24_000


def test_a_summary_stands_in_for_earlier_turns_until_one_of_them_is_replaced(agent):
    first = agent(big("old", 12_000), "First answer.", tools=[BIG]).go()
    second = agent("We read a file.", "Second answer.", window=6000)
    second.history = [first.state]
    stepper = second.loop().stepper
    assert stepper.conversation_is_long()
    asyncio.run(stepper.summarise())
    assert "We read a file." in second.go().told()
    assert "First answer." not in second.told()

    again = agent("New answer.").go()
    again.state.started = again.state.started.model_copy(update={"id": "again"})
    text = context.as_text(request_at([again.state, second.state]))
    assert "New answer." in text
    assert "We read a file." not in text


def test_a_later_scene_holds_only_changes_and_what_the_agent_itself_changed(agent):
    changed = Outcome(variables=[VariableChange(name="df", kind="changed", summary="9 → 7 rows")])
    run = agent(call("drop"), "One.", "Two.", tools=[toy("drop", "python", lambda *_: changed)])
    run.log.emit(e.Said(kind="note", text="Hi", scene=Scene(variables={"df": "9 rows", "same": "int", "old": "int"})))
    run.go().log.emit(e.Said(kind="request", text="Next", scene=Scene(variables={"df": "9 rows", "same": "int"})))
    scene = run.go().requests[-1].messages[-2].text
    assert "df: 9 rows" in scene
    assert "gone:\nold" in scene
    assert "same" not in scene


def test_a_run_whose_earlier_turns_were_deleted_still_sees_its_own_results(agent):
    first = agent(*(big(str(n), 3000) for n in range(40)), "One.", tools=[BIG]).go()
    run = agent(call("run", code="a"), call("run", code="b"), "Two.", window=3000, max_steps=1)
    run.history = [first.state]
    assert run.go().state.compaction.folded > 5
    run.history = []
    assert "ran a" in run.go().told()
