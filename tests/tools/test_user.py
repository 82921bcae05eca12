import asyncio
import datetime
import functools
import sys
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from mel_jupyter.engine.tool import CallContext, InvalidCall
from mel_jupyter.errors import MelError
from mel_jupyter.tools.user import check_function, function_tool


class Point(BaseModel):
    x: int


def call(function, arguments, read_only=False, handed=None):
    async def on_main(job):
        if handed is not None:
            handed.append(job)
        return job()

    async def prepared_and_applied():
        tool = function_tool(function, read_only=read_only, call_on_main=on_main)
        action = await tool.prepare(arguments, CallContext("run", {}, 16_000))
        return action.proposal, await action.apply(print)

    return asyncio.run(prepared_and_applied())


def lookup(
    sku: str, unit: "Literal['kg', 'lb']" = "kg", most: Annotated[int, Field(description="Rows.")] | None = None
):
    """Return a product's weight.

    Args:
        sku: The product's code.
    """
    return {"sku": sku, "unit": unit, "most": most}


def test_the_schema_comes_from_the_signature_and_docstring():
    spec = function_tool(lookup, read_only=False, call_on_main=None).spec
    assert (spec.name, spec.description, spec.parameters["required"]) == (
        "lookup",
        "Return a product's weight.",
        ["sku"],
    )
    assert spec.parameters["properties"] == {
        "sku": {"type": "string", "description": "The product's code."},
        "unit": {"type": "string", "enum": ["kg", "lb"]},
        "most": {"type": "integer", "description": "Rows."},
    }


def test_a_call_shows_its_arguments_and_runs_on_the_main_thread():
    handed = []
    proposal, outcome = call(lookup, {"sku": "A1"}, handed=handed)
    assert (proposal.effect, proposal.rule, len(handed)) == ("external", "tool:lookup", 1)
    assert '"sku": "A1"' in proposal.code.text
    assert outcome.output == '{"sku":"A1","unit":"kg","most":null}'
    assert call(lookup, {"sku": "A1"}, read_only=True)[0].effect == "read"


def test_async_and_decorated_functions_get_converted_arguments_of_any_name():
    async def shift(json: Point, /, _day: datetime.date, *, schema: int = Field(7)) -> "Undefined":  # noqa: F821
        return json.x + _day.day + schema

    wrapped = functools.wraps(shift)(lambda *given, **named: shift(*given, **named))
    for function in (shift, wrapped):
        assert call(function, {"json": {"x": "1"}, "_day": "2026-01-02"})[1].output == "10"


@pytest.mark.parametrize("arguments", [{}, {"sku": "A1", "unit": "t"}, {"sku": "A1", "units": "lb"}])
def test_bad_arguments_never_reach_the_function(arguments):
    with pytest.raises(InvalidCall, match=r"sku|unit"):
        call(lookup, arguments)


def test_exceptions_and_exits_become_errors():
    def fails():
        return {}["A1"]

    async def exits():
        sys.exit(2)

    outcomes = [call(function, {})[1] for function in (fails, exits)]
    assert [(outcome.status, outcome.output) for outcome in outcomes] == [
        ("error", "KeyError: 'A1'"),
        ("error", "SystemExit: 2"),
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(x): ...", "x of f has no type"),
        ("def f(*x: int): ...", "any number"),
        ("def f(x: 'Frame'): ...", "not defined"),
        ("import io\ndef f(x: io.StringIO): ...", "cannot send as JSON"),
        ("def f(): yield", "generator"),
        ("f = lambda: 1", "cannot be named"),
        ("f = True", "above a function"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_with_the_cure(source, message):
    exec(source, names := {})
    with pytest.raises(MelError, match=message):
        check_function(names["f"])
