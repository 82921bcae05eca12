"""A lesson: a model's replies, written by hand in TOML. docs/teaching.md describes the form."""

import json
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from mel_jupyter.engine import events as e
from mel_jupyter.engine import tasks
from mel_jupyter.engine.actions import Code, Outcome, Proposal
from mel_jupyter.engine.messages import Reply, ToolCall
from mel_jupyter.errors import MelError

SUFFIX = ".toml"
_MARKS = {"[ ]": "pending", "[>]": "in_progress", "[x]": "completed", "[-]": "cancelled"}


class Cue(BaseModel):
    """One `[[reply]]`. Any other key names a tool, and holds the arguments of one call or of several."""

    model_config = ConfigDict(extra="allow", strict=True)

    prompt: str | None = None
    expect: str | None = None
    thinking: str = ""
    text: str = ""
    tasks: list[str] | None = None

    @field_validator("tasks")
    @classmethod
    def _marked(cls, lines: list[str]) -> list[str]:
        if not all(line[:3].lower() in _MARKS and line[3:].strip() for line in lines):
            raise ValueError(f"each task is one of {', '.join(_MARKS)} and then its title")
        return lines

    def reply(self) -> Reply:
        rows = [{"title": line[3:].strip(), "status": _MARKS[line[:3].lower()]} for line in self.tasks or ()]
        named = [(tasks.TOOL_NAME, {"tasks": rows})] if self.tasks is not None else []
        for name, value in (self.model_extra or {}).items():
            for arguments in value if isinstance(value, list) else [value]:
                if not isinstance(arguments, dict):
                    keys = ", ".join(Cue.model_fields)
                    raise ValueError(f"`{name}` is not one of {keys}. For a tool, write {name}.ARGUMENT = VALUE")
                named.append((name, arguments))
        if not (named or self.text.strip()):
            raise ValueError("it has no text and no call")
        calls = [
            ToolCall(id="", name=name, arguments=json.dumps(arguments, ensure_ascii=False, default=str))
            for name, arguments in named
        ]
        return Reply(text=self.text.strip(), thinking=self.thinking.strip(), calls=tuple(calls), source="scripted")


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    window: int | None = Field(None, gt=0)
    reply: list[dict[str, Any]] = Field(min_length=1)


@dataclass
class Turn:
    prompt: str | None
    """None answers any prompt."""
    replies: list[tuple[str | None, Reply]] = field(default_factory=list)
    """Each with what it expects to find in the results before it."""


@dataclass(frozen=True)
class Lesson:
    name: str
    window: int | None
    turns: list[Turn]

    def runs(self) -> list[list[e.Event]]:
        """As `%mel play` shows it: the lists are ticked, and no other call is run."""
        return [list(self._run(number, turn)) for number, turn in enumerate(self.turns, 1)]

    def _run(self, number: int, turn: Turn) -> Iterator[e.Event]:
        prompt = turn.prompt or self.name
        yield e.Started(id=f"lesson-{number}", prompt=prompt)
        yield e.Connected(model=self.name, window=self.window or 0)
        yield e.Said(kind="request", text=prompt)
        for step, (_, reply) in enumerate(turn.replies, 1):
            yield e.StepStarted()
            yield e.Replied(reply=reply)
            for index, call in enumerate(reply.calls):
                yield from _shown(f"{step}.{index}", call)
        yield e.Ended(status="completed")


def parse_lesson(path: Path, text: str) -> Lesson:
    place = ""
    try:
        form = _Form.model_validate(tomllib.loads(text))
        turns: list[Turn] = []
        for number, table in enumerate(form.reply, 1):
            place = f", reply {number}"
            cue = Cue.model_validate(table)
            if cue.prompt is not None or not turns:
                turns.append(Turn(cue.prompt))
            turns[-1].replies.append((cue.expect, cue.reply()))
    except ValidationError as error:
        problem = error.errors()[0]
        reason = f"`{problem['loc'][0]}`: {problem['msg'].removeprefix('Value error, ')}"
        raise MelError(f"Cannot use the lesson {path}{place}: {reason}. docs/teaching.md shows the form.") from None
    except (ValueError, RecursionError) as error:
        raise MelError(f"Cannot use the lesson {path}{place}: {error}. docs/teaching.md shows the form.") from None
    return Lesson(path.name, form.window, turns)


def _shown(key: str, call: ToolCall) -> Iterator[e.Event]:
    arguments = json.loads(call.arguments)
    if call.name == tasks.TOOL_NAME:
        try:
            yield e.TasksWritten(call=key, tasks=tasks.TaskList.model_validate(arguments).tasks)
            return
        except ValidationError:
            pass  # A lesson may show a bad call on purpose.
    match call.name, arguments:
        case "run_python", {"code": str(text)}:
            proposal = Proposal(effect="python", title="Run Python", code=Code(language="python", text=text))
        case "run_command", {"command": str(text)}:
            proposal = Proposal(effect="command", title="Run a command", code=Code(language="bash", text=text))
        case _:
            text = json.dumps(arguments, ensure_ascii=False, indent=2)
            proposal = Proposal(effect="external", title=call.name, code=Code(language="json", text=text))
    yield e.Proposed(call=key, proposal=proposal)
    yield e.CallFinished(call=key, outcome=Outcome(status="skipped", summary="scripted, not run"))
