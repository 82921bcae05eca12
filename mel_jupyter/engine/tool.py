"""The tool protocol: a tool prepares, which changes nothing, and then acts."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.messages import ToolSpec

Arguments = TypeVar("Arguments", bound=BaseModel)
Write = Callable[[str], None]
"""Takes live output, from any thread and in any amount. It comes before `Outcome.output` in the result."""


class ToolError(Exception):
    """The call failed, and the run goes on. The model reads the message, so it should say what to try."""


class InvalidCall(ToolError):
    """The call itself was malformed."""


class Stopped(BaseException):
    """Raised by a cancelled action in place of CancelledError, to record what it had already done."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class CallContext:
    run_id: str
    files_seen: Mapping[str, str]
    """Every `Outcome.files_seen` of the conversation so far."""
    result_bytes: int
    """Output past this size loses its middle."""
    call: str = ""


@dataclass(frozen=True)
class Action:
    """`apply` does exactly what `proposal` shows. It runs on the event loop, and Stop cancels it."""

    proposal: Proposal
    apply: Callable[[Write], Awaitable[Outcome]]


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    prepare: Callable[[dict[str, Any], CallContext], Awaitable[Action]]


def typed_tool(
    name: str,
    description: str,
    arguments: type[Arguments],
    prepare: Callable[[Arguments, CallContext], Awaitable[Action]],
) -> Tool:
    """A tool whose schema and checks come from a pydantic model."""

    async def checked(raw: dict[str, Any], context: CallContext) -> Action:
        return await prepare(validate(arguments, raw), context)

    return Tool(spec_for(name, description, arguments), checked)


@lru_cache(32)
def spec_for(name: str, description: str, arguments: type[BaseModel]) -> ToolSpec:
    schema = arguments.model_json_schema()
    schema["properties"] = {key: _lean(field) for key, field in schema["properties"].items()}
    schema.pop("title", None)
    schema.pop("description", None)
    return ToolSpec(name=name, description=description, parameters=schema)


def _lean(field: dict[str, Any]) -> dict[str, Any]:
    """Drop titles, defaults and `| None`: every request pays for them, and some providers refuse unions."""
    kept = {key: value for key, value in field.items() if key not in ("title", "default")}
    choices = [choice for choice in kept.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del kept["anyOf"]
        kept.update(choices[0])
    return kept


def validate(arguments: type[Arguments], raw: Mapping[str, Any]) -> Arguments:
    try:
        return arguments.model_validate(raw)
    except ValidationError as error:
        if decoded := _decode_strings(raw, error):
            return validate(arguments, {**raw, **decoded})
        problems = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5])
        raise InvalidCall(f"Bad arguments. {problems}. Nothing was done; call again with them corrected.") from None


def _decode_strings(raw: Mapping[str, Any], error: ValidationError) -> dict[str, Any]:
    """Models often send a list or an object as a string that holds its JSON."""
    decoded = {}
    for key in {str(item["loc"][0]) for item in error.errors() if item["loc"]}:
        try:
            value = json.loads(raw[key])
        except (KeyError, TypeError, ValueError):
            continue
        if isinstance(value, list | dict):
            decoded[key] = value
    return decoded
