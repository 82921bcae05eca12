"""The harness's rules, against scripted completions and scripted tool results."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine import prompts, tasks
from mel_jupyter.engine.messages import Reply, ToolCall, ToolResult, ToolSpec, UserMessage
from mel_jupyter.models.local import blocks, plans
from mel_jupyter.models.local.client import Completion
from mel_jupyter.models.local.harness import ATTEMPTS
from tests.models.local.scripted import CHANGED, PLAN, TWO_STEPS, Job, python


def test_a_question_gets_no_list_and_its_answer_is_streamed():
    job = Job("What is the mean fare?", "tell", python("print(df.fare.mean())"), "It is 4.")
    assert job.run("4.0") == "It is 4."
    assert (job.statuses, job.streamed) == ([], [("text", "It is 4.")])
    assert job.asks[1].grammar.startswith('root ::= "```"')


def test_each_step_is_ticked_after_it_ran_and_the_chat_only_grows():
    job = Job(TWO_STEPS, PLAN, python("df = df.dropna()"), python("df.mean("), python("print(df.mean())"), "It is 4.")
    job.run(CHANGED, ("error", "SyntaxError"), "4.0")
    calls = [message.call.name for message in job.messages if isinstance(message, ToolResult)]
    assert calls == ["update_tasks", "run_python", "update_tasks", "run_python", "run_python", "update_tasks"]
    assert job.statuses == ["completed", "completed"]
    chats = [ask.chat for ask in job.asks[1:]]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(chats))


def test_the_plan_and_the_first_action_together_fit_the_size_goal():
    job = Job(TWO_STEPS, PLAN, python("df = df.dropna()"), python("print(df.mean())"), "It is 4.")
    job.run(CHANGED, "4.0")
    assert sum(len(message["content"].encode()) for ask in job.asks[:2] for message in ask.chat) < 2500


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("df = df.dropna({})", ("error", "TypeError")),
        ("print(df.head({}))", "a table"),
        ("df.dropna(thresh={})", "a table that was never assigned"),
        ("import math; df.dropna(thresh={})", "a table that was never assigned"),
    ],
)
def test_a_change_that_never_happened_is_neither_ticked_nor_claimed(code, result):
    job = Job(TWO_STEPS, PLAN, *(python(code.format(n)) for n in range(ATTEMPTS)))
    answer = job.run(*[result] * ATTEMPTS)
    assert answer.startswith("I did not finish this: Drop the gaps in df")
    assert job.statuses == ["in_progress", "pending"]
    job.messages.append(UserMessage(prompts.REMINDER, "note"))
    assert job.run() == answer


def test_setting_a_name_in_the_kernel_does_not_count_as_fixing_its_file(work):
    (work / "calc.py").write_text("x = 1\n")
    job = Job("Fix x in calc.py", "do", python("x = 2"), "```diff calc.py\n-x = 1\n+x = 2\n```", "Fixed.")
    job.run("x = 1\n", "[made x: int = 2]", "Edited calc.py at line 1.")
    assert json.loads(job.messages[-2].call.arguments) == {"path": "calc.py", "old": "x = 1", "new": "x = 2"}
    assert "File calc.py:\nx = 1" in job.asks[1].chat[-1]["content"]


@pytest.mark.parametrize("same", ["[df: nothing changed]", "[rebound df: same values]"])
def test_a_change_that_left_the_data_as_it_was_is_tried_again_before_its_tick(same):
    job = Job(TWO_STEPS, PLAN, python("df = df.copy()"), python("df = df.dropna()"), python("print(df)"), "It is 1.")
    job.run(same, CHANGED, "1")
    assert "as it was" in job.asks[2].chat[-1]["content"]


def test_a_step_with_nothing_to_change_is_ticked_when_the_model_stands_by_its_code():
    job = Job(TWO_STEPS, PLAN, *[python("df = df.dropna()")] * 2, python("print(df)"), "It is 1.")
    job.run("[rebound df: same values]", "1")
    assert job.statuses == ["completed", "completed"]


def test_a_figure_is_not_described_unless_a_question_was_asked_too():
    figure = "[1 figure shown to the user]"
    assert "cannot see it" in Job("Plot df", "do", python("df.plot()")).run(figure)
    drafts = python("df.plot()"), python("print(len(df))")
    assert Job("Plot df, and count it", "do: Plot df\ntell: count it", *drafts, "3 rows.").run(figure, "3") == "3 rows."


def test_saving_a_file_does_its_step_even_when_that_was_planned_as_a_question():
    assert Job("Write df out to a.csv", "tell", python("df.to_csv('a.csv')"), "Saved.").run("(no output)") == "Saved."


def test_a_preparation_is_not_taken_for_the_change_itself():
    job = Job("Fill the gaps in df", "do", python("m = df.median()"), python("df = df.fillna(m)"), "Filled.")
    assert job.run("[made m: Series]", "[rebound df: fare: 1 value changed]") == "Filled."


def test_a_change_that_only_drew_a_warning_is_not_ticked():
    job = Job(TWO_STEPS, PLAN, *[python("df.fare.dropna(inplace=True)")] * 4)
    assert job.run("ChainedAssignmentError: it never works\n[df: nothing changed]").startswith("I did not finish")
    assert job.statuses == ["in_progress", "pending"]


@pytest.mark.parametrize(
    ("request_", "cuts"),
    [
        ("Plot df, label the y axis Fare and title it Trips", 0),
        ("Draw a bar chart, then save it as fares.png", 0),
        ("Plot df, and plot the mean with a legend", 1),
        ("Sort df, and label each row", 1),
    ],
)
def test_the_styling_of_a_figure_is_never_a_step_of_its_own(request_, cuts):
    assert plans.ask_for_plan(request_, may_chat=False).grammar.count('"\\n" kind') == cuts


def test_a_claim_of_a_change_is_corrected_unless_one_ran():
    looked = Job("The fare should be 5", "tell", python("print(df.fare)"), "I have set the fare to 5.")
    assert "Nothing was changed" in looked.run("4")
    acted = Job("The fare should be 5", "do", python("df['fare'] = 5"), "I have set the fare to 5.")
    assert acted.run(CHANGED) == "I have set the fare to 5."


@pytest.mark.parametrize(
    ("request_", "cue"),
    [
        ("Keep them as a Series tops", "Name it `tops`."),
        ("Put the cheap ones into bargains.", "`bargains = ...`"),
        ("Add a column with the sum", "the sum"),
        ("Store the doubled values in fare", "in fare"),
    ],
)
def test_a_name_that_the_user_chose_is_repeated(request_, cue):
    job = Job(request_, "do", python("pass"))
    job.reply()
    assert job.asks[1].chat[-1]["content"].endswith(cue)


def test_a_question_is_not_answered_from_a_snippet_that_showed_nothing():
    job = Job("What is the mean fare?", "tell", python("m = df.fare.mean()"), python("print(m)"), "It is 4.")
    assert job.run("[made m: float]", "4.0") == "It is 4."


@pytest.mark.parametrize(("request_", "may_chat"), [("What is a median?", True), ("What is the top fare?", False)])
def test_only_a_question_that_names_no_data_may_be_answered_from_memory(request_, may_chat):
    job = Job(request_, "tell", python("print(df)"))
    job.reply()
    assert ('"chat"' in job.asks[0].grammar) is may_chat


@pytest.mark.parametrize(("request_", "may_do"), [("and the top fare?", False), ("Can you sort df?", True)])
def test_a_plain_question_is_never_taken_as_an_order(request_, may_do):
    assert ('"do"' in plans.ask_for_plan(request_, may_chat=False).grammar) is may_do


def test_a_repeat_of_a_failed_call_is_drawn_again_and_never_run():
    job = Job("Sort df", "do", *[python("df.sort()")] * 4)
    assert "AttributeError" in job.run(("error", "AttributeError"))
    assert [bool(ask.seed) for ask in job.asks[1:]] == [False, False, True, True]


def test_a_block_that_was_cut_off_is_never_run():
    job = Job("Sort df", "do", Completion("```python\ndf = df[:", cut_off=True))
    assert job.run().startswith("I did not finish")


@pytest.mark.parametrize("status", ["denied", "suggested", "unknown"])
def test_a_step_that_was_held_back_is_not_tried_another_way(status):
    job = Job("Sort df", "do", python("df = df.sort_index()"))
    assert job.run((status, "It did not run.")).startswith("I did not finish")


def test_a_reason_for_denial_is_heard():
    job = Job("Sort df", "do", python("df = df.sort_index()"), python("df = df.sort_values('fare')"), "Sorted.")
    job.run(("denied", "The user denied this, so it did not run. Their reason: by fare"), CHANGED)
    assert "by fare" in job.asks[2].chat[-1]["content"]


def test_steering_is_acted_on_without_doing_the_step_again():
    job = Job("Sort df", "do", python("df = df.sort_index()"), python("df = df[::-1]"), "Sorted.")
    job.messages += [ToolResult(job.reply().calls[0], CHANGED, "ok", "python"), UserMessage("descending", "steering")]
    job.run(CHANGED)
    assert job.asks[2].chat[-1]["content"].endswith(f"{CHANGED}\n\ndescending")


def test_the_users_version_of_a_plan_is_the_one_followed():
    job = Job(TWO_STEPS, PLAN, python("print(df.max())"), "It is 9.", mode="plan")
    job.answer_plan("ok", "The user changed the plan.\n" + tasks.as_text([tasks.Task(title="report the maximum")]))
    job.run("9")
    assert job.statuses == ["completed"]
    assert "Drop the gaps" not in str([ask.chat for ask in job.asks[1:]])
    assert "report the mean" not in str([ask.chat for ask in job.asks[1:]])


def test_one_step_is_also_put_up_for_approval_and_a_refusal_ends_the_turn():
    job = Job("Sort df", "do", mode="plan")
    job.answer_plan("denied", "The user sent the plan back.")
    assert "changed nothing" in job.run()


def test_the_job_goes_on_from_the_restated_list_when_its_rounds_are_folded():
    job = Job(TWO_STEPS, python("print(df.mean())"), "It is 4.")
    restated = [tasks.Task(title="Drop the gaps", status="completed"), tasks.Task(title="report the mean.")]
    job.messages.append(UserMessage(tasks.as_text(restated), "note"))
    job.run("4.0")
    assert job.statuses == ["completed", "completed"]


def test_one_steps_result_does_not_tick_the_next_when_the_first_list_is_folded():
    job = Job(TWO_STEPS, PLAN, python("df = df.dropna()"), python("print(df.mean())"), "It is 4.")
    job.answer_plan("ok", "Saved.")
    job.messages.append(ToolResult(job.reply().calls[0], CHANGED, "ok", "python"))
    job.answer_plan("ok", "Saved.")
    del job.messages[2:4]
    assert job.run("4.0") == "It is 4."


def test_a_summary_is_free_text():
    job = Job("Sum up.", "We sorted df.")
    job.messages[-1] = UserMessage("Sum up.", "note")
    assert job.run() == "We sorted df."


def test_the_users_own_tool_can_be_called():
    lookup = ToolSpec(name="lookup", description="Find a product.", parameters={"properties": {"sku": {}}})
    job = Job("What is sku 7?", "tell", '```call lookup\n{"sku": "7"}\n```', "A pen.", tools=[lookup])
    job.run("pen")
    assert "Find a product." in job.asks[1].chat[0]["content"]
    assert json.loads(job.messages[-2].call.arguments) == {"sku": "7"}


def test_a_later_turn_follows_another_models_malformed_calls():
    job = Job("hello", "chat", "Hi.")
    calls = [ToolCall(id=name, name=name, arguments='{"a": [') for name in ("edit_file", "update_tasks", "grep")]
    results = [ToolResult(call, "bad", "invalid") for call in calls]
    job.messages[:0] = [UserMessage("earlier"), Reply(calls=tuple(calls)), *results]
    assert job.run() == "Hi."


LINES = st.lists(st.text(st.characters(exclude_characters="\n"), min_size=1), min_size=1).map("\n".join)


@given(LINES, LINES)
def test_a_call_survives_being_written_as_a_block(first, second):
    for name, arguments in [
        ("run_python", {"code": first}),
        ("edit_file", {"path": "a b.py", "old": first, "new": second}),
        ("write_file", {"path": "a b.py", "content": f"{first}\n"}),
    ]:
        block = blocks.render(ToolCall(id="1", name=name, arguments=json.dumps(arguments)))
        assert blocks.parse(block, {}) == (name, arguments)


def test_a_long_request_or_one_with_code_is_one_step_and_reaches_the_model_whole():
    for request in ("Run this, then stop:\n```\nif a:\n    b\n```", "Sort df, " * 200):
        assert not plans.can_be_cut(request)
        job = Job(request, "do", python("pass"))
        job.reply()
        assert request.strip() in job.asks[1].chat[-1]["content"]


@pytest.mark.parametrize(
    ("text", "added", "expected"),
    [
        ('"""Doc."""\n\nx = pi\n', "from math import pi", '"""Doc."""\n\nfrom math import pi\nx = pi\n'),
        ("def f():\n    pass\ndef g():\n    pass\n", "def h(): ...", "def g():\n    pass\n\n\ndef h(): ...\n"),
    ],
)
def test_a_diff_that_only_adds_puts_an_import_first_and_a_definition_last(text, added, expected):
    _, edit = blocks.parse(f"```diff a.py\n+{added}\n```", {"a.py": text})
    assert text.count(edit["old"]) == 1
    assert text.replace(edit["old"], edit["new"]).endswith(expected)


def test_a_diff_cannot_begin_at_a_line_that_stands_twice():
    root = blocks.grammar(["edit_file"], {"a.ini": "[a]\nport = 1\n[b]\nport = 1\n"}).partition("\n")[0]
    assert "(f0-0 | f0-2 | fresh)" in root


def test_having_read_an_empty_module_does_not_confine_writing_to_it():
    assert '"write " path body' in blocks.grammar(["run_python", "write_file"], {"__init__.py": ""})
