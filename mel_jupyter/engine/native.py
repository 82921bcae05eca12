"""The engine's own tools, which act on the run itself: `update_tasks` and `ask_user`."""

from typing import Any

from pydantic import BaseModel

from mel_jupyter.engine import events as e
from mel_jupyter.engine import tasks
from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.log import Log, Pause
from mel_jupyter.engine.messages import ToolSpec
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.state import Call
from mel_jupyter.engine.tool import validate

ASK_USER = "ask_user"
UPDATE_TASKS_SPEC = ToolSpec(
    name=tasks.TOOL_NAME,
    description="Write the plan that the user watches. Send the whole list.",
    parameters=tasks.SCHEMA,
)
ASK_USER_SPEC = ToolSpec(
    name=ASK_USER,
    description="Ask the user about a choice that only they can make.",
    parameters={
        "type": "object",
        "properties": {"question": {"type": "string"}, "options": {"type": "array", "items": {"type": "string"}}},
        "required": ["question"],
    },
)


class Question(BaseModel):
    question: str
    options: tuple[str, ...] | None = None


async def update_tasks(call: Call, arguments: dict[str, Any], log: Log, rig: Rig) -> e.Event:
    state = log.state
    if call.request.name == tasks.ALIAS and "tasks" not in arguments:
        wanted = validate(tasks.Thought, arguments).applied_to(state.tasks)
    else:
        wanted = validate(tasks.TaskList, arguments).tasks
    if wanted == state.tasks:
        note = "Blocked: this is the same task list again, so nothing changed. Do the next task, or give your answer."
        return e.CallFinished(call=call.key, outcome=Outcome(status="blocked", note=note))
    if state.started.mode != "plan" or state.plan_approved:
        return e.TasksWritten(call=call.key, tasks=wanted)

    answer = await rig.ask(log, "the plan needs approval", kind="plan", call=call.key, tasks=wanted)
    if answer.verdict == "deny":
        note = f"The user sent the plan back. {answer.text}".strip()
        return e.CallFinished(call=call.key, outcome=Outcome(status="denied", note=note))
    if answer.tasks is None or answer.tasks == wanted:
        return e.TasksWritten(call=call.key, tasks=wanted, note=f"The user approved the plan. {answer.text}".strip())
    note = f"The user changed the plan and approved this version. Do nothing outside it.\n{tasks.as_text(answer.tasks)}"
    return e.TasksWritten(call=call.key, tasks=answer.tasks, note=f"{note}\n{answer.text}".strip())


async def ask_user(call: Call, arguments: dict[str, Any], log: Log, rig: Rig) -> e.Event:
    asked = validate(Question, arguments)
    try:
        answer = await rig.ask(
            log,
            "the agent has a question",
            kind="question",
            call=call.key,
            text=asked.question,
            options=asked.options or (),
        )
        declined = answer.verdict == "deny" and not answer.text
        outcome = Outcome(note="The user chose not to answer." if declined else f"The user answered: {answer.text}")
    except Pause:
        if not rig.policy.auto:
            raise
        note = "Nobody is here to answer. Take the safest course, and say what you assumed."
        outcome = Outcome(status="skipped", note=note, summary="nobody was here to answer")
    return e.CallFinished(call=call.key, outcome=outcome)
