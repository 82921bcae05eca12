import json

import pytest

from mel_jupyter.engine import events as e
from mel_jupyter.engine.state import Completion, TaskCard
from mel_jupyter.engine.tasks import SCHEMA, progress
from tests.engine.harness import call, plan, says


def lines(run):
    return [item.line for item in run.state.items if isinstance(item, Completion)]


def test_one_card_is_updated_in_place_and_two_ticks_in_one_write_count_up(agent):
    run = agent(
        plan("in_progress", "pending", "pending", "pending"),
        plan("completed", "in_progress", "pending", "cancelled"),
        plan("completed", "completed", "completed", "cancelled"),
        "Done.",
    ).go()
    assert sum(isinstance(item, TaskCard) for item in run.state.items) == 1
    assert lines(run) == ["✓ Completed T1 (1/3)", "✓ Completed T2 (2/3)", "✓ Completed T3 (3/3)"]
    assert run.state.answer == "Done."


def test_tasks_with_one_title_are_ticked_one_by_one(agent):
    def both(first, second):
        return call("update_tasks", tasks=[{"title": "Fit", "status": first}, {"title": "Fit", "status": second}])

    run = agent(both("completed", "pending"), both("completed", "completed"), "Done.").go()
    assert lines(run) == ["✓ Completed Fit (1/2)", "✓ Completed Fit (2/2)"]


def test_a_new_request_gets_a_card_of_its_own(agent):
    run = agent(plan("completed"), "One.", plan("completed"), "Two.").go()
    run.log.emit(e.Said(kind="request", text="Again"))
    assert sum(isinstance(item, TaskCard) for item in run.go().state.items) == 2


def test_the_schema_is_flat():
    assert not any(word in json.dumps(SCHEMA) for word in ("$ref", "anyOf", "oneOf", '"id"'))


def test_case_11_open_tasks_get_one_reminder_and_then_the_card_says_unfinished(agent):
    run = agent(plan("completed", "in_progress", "cancelled"), "That is all.", "Really.").go()
    assert len(run.requests) == 3
    assert "still has open tasks" in run.told()
    assert (run.state.status, run.state.task_card.unfinished, progress(run.state.tasks)) == ("completed", True, (1, 2))


def test_case_12_a_list_in_a_string_is_taken_and_a_word_changes_nothing(agent):
    listed = json.dumps([{"title": "Load", "status": "Done"}])
    run = agent(call("update_tasks", tasks=listed), call("update_tasks", tasks="later"), "Done.").go()
    assert run.statuses == ["ok", "invalid"]
    assert [(task.title, task.status) for task in run.state.tasks] == [("Load", "completed")]
    assert "tasks: Input should be" in run.told()


@pytest.mark.parametrize(
    ("word", "status"), [("in-progress", "in_progress"), ("TODO", "pending"), ("canceled", "cancelled")]
)
def test_status_synonyms(agent, word, status):
    assert agent(plan(word), "Done.", "Done.").go().state.tasks[0].status == status


def test_sequentialthinking_is_routed_and_never_advertised(agent):
    thoughts = [call("sequentialthinking", thought=f"Idea {n}", thoughtNumber=n, totalThoughts=2) for n in (1, 2)]
    listed = call("sequentialthinking", tasks=[{"title": "Whole", "status": "completed"}])
    run = agent(says(*thoughts), listed, "Done.").go()
    assert lines(run) == ["✓ Completed Idea 1 (1/2)", "✓ Completed Idea 2 (2/2)", "✓ Completed Whole (1/1)"]
    assert "sequentialthinking" not in [tool.name for tool in run.requests[0].tools]
