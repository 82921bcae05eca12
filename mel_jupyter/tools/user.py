"""Turns a typed function in the notebook into a tool."""

import inspect
import json
import re
import traceback
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from mel_jupyter.engine.actions import Code, Outcome, Proposal
from mel_jupyter.engine.messages import ToolSpec
from mel_jupyter.engine.tool import Action, CallContext, Tool, Write, spec_for, validate
from mel_jupyter.errors import MelError

Function = Callable[..., Any]
CallOnMain = Callable[[Callable[[], Any]], Awaitable[Any]]


def check_function(function: Function) -> None:
    """Raises a MelError that says why `function` cannot be a tool."""
    _describe(function)


def function_tool(function: Function, *, read_only: bool, call_on_main: CallOnMain) -> Tool:
    spec, model = _describe(function)
    parameters = inspect.signature(function).parameters.values()

    async def prepare(raw: dict[str, Any], context: CallContext) -> Action:
        checked = validate(model, raw)
        positional, named = [], {}
        for parameter, (field, value) in zip(parameters, checked, strict=True):
            # pydantic copies a default, and the function may count on its own object.
            if field not in checked.model_fields_set and not isinstance(parameter.default, FieldInfo):
                value = value if parameter.default is parameter.empty else parameter.default
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value

        def call() -> Outcome | Awaitable[Any]:
            try:
                result = function(*positional, **named)
                return result if inspect.isawaitable(result) else _success(result)
            except (Exception, SystemExit) as error:
                return _failure(error)

        async def apply(_: Write) -> Outcome:
            result = call() if inspect.iscoroutinefunction(function) else await call_on_main(call)
            try:
                return result if isinstance(result, Outcome) else _success(await result)
            except (Exception, SystemExit) as error:
                return _failure(error)

        return Action(proposal_to_call(spec.name, raw, read_only=read_only), apply)

    return Tool(spec, prepare)


def proposal_to_call(
    name: str, arguments: dict[str, Any], *, read_only: bool = False, details: dict[str, str] | None = None
) -> Proposal:
    return Proposal(
        effect="read" if read_only else "external",
        title=f"Call {name}",
        code=Code(language="json", text=json.dumps(arguments, indent=2, ensure_ascii=False)),
        details=details or {},
        rule=f"tool:{name}",
    )


def _success(result: object) -> Outcome:
    if isinstance(result, dict | list | tuple | BaseModel):
        return Outcome(output=to_json(result, fallback=str, bytes_mode="base64").decode())
    return Outcome(output="" if result is None else str(result))


def _failure(error: BaseException) -> Outcome:
    text = "".join(traceback.format_exception_only(error)).strip()
    return Outcome(status="error", output=text, summary=type(error).__name__)


def _describe(function: Function) -> tuple[ToolSpec, type[BaseModel]]:
    from docstring_parser import parse

    name = _checked_name(function)
    docstring = parse(inspect.getdoc(function) or "")
    described = {parameter.arg_name: parameter.description for parameter in docstring.params}
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        # Under an alias, a parameter may be called `json` or `_key`, which a field may not.
        note: dict[str, Any] = {"description": described[parameter.name]} if described.get(parameter.name) else {}
        kind: Any = Annotated[_checked_type(function, parameter), Field(alias=parameter.name, **note)]
        fields[f"argument_{index}"] = (kind, ... if parameter.default is parameter.empty else parameter.default)
    model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    return spec_for(name, (docstring.description or name).strip(), model), model


def _checked_name(function: Function) -> str:
    if not (inspect.isroutine(function) or hasattr(function, "__wrapped__")):
        raise MelError("@mel_jupyter.tool goes above a function. For options, write @mel_jupyter.tool(read_only=True).")
    name = function.__name__
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise MelError(f"A tool cannot be named {name}. Use `def`, with up to 64 ASCII letters, digits or underscores.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise MelError(f"{name} is a generator. A tool returns its result: collect the items in a list.")
    return name


def _checked_type(function: Function, parameter: inspect.Parameter) -> Any:
    where = f"The parameter {parameter.name} of {function.__name__}"
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise MelError(f"{where} takes any number of values. Name each one, or take a list or a dict.")
    if parameter.annotation is parameter.empty:
        raise MelError(f"{where} has no type. Add one, such as `{parameter.name}: str`.")
    # One at a time, as the return type need not resolve.
    holder = type("Holder", (), {"__annotations__": {"kind": parameter.annotation}})
    try:
        kind = get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), {}, True)["kind"]
        create_model("Probe", kind=(kind, ...)).model_json_schema()
    except NameError as error:
        raise MelError(f"{where} has a type that is not defined: {error}. Import or define it first.") from None
    except (PydanticUserError, TypeError, SyntaxError):
        raise MelError(
            f"{where} has a type that a model cannot send as JSON. Use str, int, float, bool, a list, a dict or a "
            "pydantic model; for an object such as a DataFrame, use the notebook's variable inside the function."
        ) from None
    return kind
