import asyncio

import pytest

from mel_jupyter.engine.tool import CallContext, ToolError
from mel_jupyter.settings import Settings
from mel_jupyter.tools.variables import inspect_tool
from tests.kernel.conftest import bench as bench


def inspect(bench, name, share="samples"):
    lane = bench.main.lane()

    async def act():
        tool = inspect_tool(bench.namespace, lane, Settings(share=share))
        return await (await tool.prepare({"name": name}, CallContext("run", {}, 16_000))).apply(print)

    future = asyncio.run_coroutine_threadsafe(act(), bench.loop)
    lane.serve(future)
    return future.result().output


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_shows_its_columns_and_with_samples_their_values(bench, library):
    bench.given(
        f"import {library}; df = {library}.DataFrame({{'fare': [7.25, None, 71.5], 'password': ['hunter2'] * 3}})"
    )
    text = inspect(bench, "df")
    assert (
        "3 rows × 2 columns" in text and "1 missing; from 7.25 to 71.5; mean 39.375" in text and "hunter2" not in text
    )
    schema = inspect(bench, "df", "schema")
    assert "fare" in schema and "7.25" not in schema


def test_an_expression_is_never_evaluated(bench):
    bench.given("items = [1]")
    with pytest.raises(ToolError, match="run_python"):
        inspect(bench, "items.pop()")
    assert bench.value("items") == [1]


def test_a_wrong_name_gets_the_close_ones(bench):
    bench.given("trips = zebra = 1")
    with pytest.raises(ToolError, match=r"There are: trips\."):
        inspect(bench, "trip")
