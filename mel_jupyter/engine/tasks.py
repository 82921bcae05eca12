"""The task list. The model sends it whole on every call; the engine owns it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from mel_jupyter.engine.record import Record

TaskStatus = Literal["pending", "in_progress", "completed", "cancelled"]
GLYPHS: dict[TaskStatus, str] = {"pending": "○", "in_progress": "◐", "completed": "✓", "cancelled": "✕"}
TOOL_NAME = "update_tasks"
ALIAS = "sequentialthinking"

_SYNONYMS = {
    **dict.fromkeys(["todo", "to_do", "open", "not_started", "planned", "queued", "waiting"], "pending"),
    **dict.fromkeys(["doing", "active", "started", "running", "working", "inprogress", "current"], "in_progress"),
    **dict.fromkeys(["done", "complete", "finished", "success"], "completed"),
    **dict.fromkeys(["canceled", "cancel", "skipped", "abandoned", "dropped"], "cancelled"),
}

# Written out because the generated schema would hold a $ref, which some providers refuse.
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "tasks": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "title": {"type": "string"},
                    "status": {"type": "string", "enum": list(get_args(TaskStatus))},
                },
                "required": ["title", "status"],
            },
        }
    },
    "required": ["tasks"],
}


class Task(Record):
    model_config = ConfigDict(str_strip_whitespace=True)

    title: str = Field(min_length=1)
    status: TaskStatus = "pending"

    @field_validator("status", mode="before")
    @classmethod
    def _accept_synonyms(cls, status: object) -> object:
        if not isinstance(status, str):
            return status
        word = status.strip().lower().replace("-", "_").replace(" ", "_")
        return _SYNONYMS.get(word, word)

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "in_progress")


class TaskList(BaseModel):
    tasks: tuple[Task, ...]


class Thought(BaseModel):
    """The arguments of the `sequentialthinking` tool."""

    thought: str = Field(pattern=r"[^\s\x1c-\x1f]")  # `str.split` takes those four for spaces too.
    number: int = Field(1, alias="thoughtNumber")
    total: int = Field(1, alias="totalThoughts")
    more: bool | None = Field(None, alias="nextThoughtNeeded")

    def applied_to(self, tasks: Sequence[Task]) -> tuple[Task, ...]:
        """Each thought is a row: earlier ones are done, and this one is in progress unless it is the last."""
        title = " ".join(self.thought.split())[:200]
        if any(task.title == title for task in tasks):
            return tuple(tasks)
        more = self.number < self.total if self.more is None else self.more
        earlier = [
            Task(title=task.title, status="completed") if task.status == "in_progress" else task for task in tasks
        ]
        return (*earlier, Task(title=title, status="in_progress" if more else "completed"))


def progress(tasks: Sequence[Task]) -> tuple[int, int]:
    """How many tasks are done, and of how many. Cancelled tasks do not count."""
    return sum(task.status == "completed" for task in tasks), sum(task.status != "cancelled" for task in tasks)


def newly_completed(before: Sequence[Task], after: Sequence[Task]) -> list[Task]:
    already = Counter(task for task in before if task.status == "completed")
    return list((Counter(task for task in after if task.status == "completed") - already).elements())


def as_text(tasks: Sequence[Task]) -> str:
    done, total = progress(tasks)
    return "\n".join([f"Task list ({done}/{total} completed):", *(f"- [{task.status}] {task.title}" for task in tasks)])
