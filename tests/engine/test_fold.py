import asyncio
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import apply_unwritten, fold
from mel_jupyter.engine.stepper import request_at
from tests.engine.harness import NO, YES, Harness, call, plan, says, toy

STATUS = st.sampled_from(["pending", "in_progress", "completed", "cancelled"])
KIND = st.sampled_from(["run", "look", "spawn_agent", "nothing"]) | st.lists(STATUS, min_size=1, max_size=3)
SCRIPT = st.lists(st.lists(KIND, min_size=1, max_size=3), max_size=5)


def scripted(folder, script, answers):
    """Its replies depend on the request alone, so a resumed run gets the ones that it has not had."""

    def respond(request):
        if request.prompt != "Do the job":
            return call("run", code=request.prompt) if request.step == 0 else "Child done."
        if request.step >= len(script):
            return "Done."
        names = [f"{request.step}.{index}" for index in range(len(script[request.step]))]
        pairs = zip(script[request.step], names, strict=True)
        return says(
            *(plan(*kind) if isinstance(kind, list) else call(kind, code=name, task=name) for kind, name in pairs)
        )

    run = Harness(Path(folder), auto=False, answers=[*answers, *[YES] * 50])
    run.respond = respond
    return run


def summary(state):
    calls = [(call.key, call.outcome, call.started) for call in state.all_calls()]
    return state.status, state.tasks, state.usage, state.answer, calls, context.as_text(request_at([state]))


@given(SCRIPT, st.lists(st.sampled_from([YES, NO]), max_size=4))
def test_the_journal_folds_to_the_state_that_the_run_had(script, answers):
    with tempfile.TemporaryDirectory() as folder:
        run = scripted(folder, script, answers).go()
    refolded = fold(run.events)
    assert summary(refolded) == summary(run.state)
    assert [item.key for item in refolded.items] == [item.key for item in run.state.items]
    assert len({item.key for item in refolded.items}) == len(refolded.items)


@given(SCRIPT, st.data())
def test_a_run_cut_at_any_event_resumes_to_the_same_list_and_repeats_nothing(script, data):
    with tempfile.TemporaryDirectory() as folder:
        whole = scripted(folder, script, []).go()
        kept = whole.events[: data.draw(st.integers(2, len(whole.events) - 1))]
        resumed = scripted(folder, script, [])
        resumed.log.state = fold(kept)
        begun = [call.proposal.code.text for call in resumed.state.all_calls() if call.acted and call.proposal.code]
        apply_unwritten(resumed.state, e.Ended(status="paused", cause="killed"))
        resumed.go()
    if whole.state.status == "completed":
        assert (resumed.state.status, resumed.state.tasks) == ("completed", whole.state.tasks)
        assert sorted(begun + resumed.ran) == sorted(whole.ran)


def test_chatty_events_change_nothing_once_their_step_is_over(agent):
    async def chat(code, write):
        write("tick\n")
        await asyncio.sleep(0.2)
        return "tock"

    run = agent(call("chat"), "Done.", tools=[toy("chat", "command", chat)]).go()
    structural = [event for event in run.events if not e.is_chatty(event)]
    assert len(structural) < len(run.events)
    assert summary(fold(structural)) == summary(run.state)


def test_what_was_undone_is_dropped_when_a_resume_acts_on_a_call_from_before_the_undo(agent):
    run = agent(call("run", code="old"), call("run", code="new"), "Done.", auto=False, answers=[YES]).go()
    run.log.emit(e.Reverted(direction="undo"))
    assert [call.key for call in run.state.acts()] == ["1.0"]
    run.answers = [YES]
    assert [call.key for call in run.go().state.acts()] == ["2.0"]
