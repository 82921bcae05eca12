"""A Chat stream's raw chunks, put right and joined up before pydantic-ai reads them."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class _OpenCall:
    number: int
    id: str | None
    name: str | None = None
    pieces: list[str] = field(default_factory=list)

    def is_followed_by(self, id: str | None, name: str | None, arguments: str) -> bool:
        """Some servers repeat a call's id and name with every piece, and some give two calls the same ones."""
        if name and self.name and (name != self.name or (id and self.id and id != self.id)):
            return True
        if not (arguments.lstrip().startswith("{") and self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        try:
            json.loads("".join(self.pieces), strict=False)
        except (ValueError, RecursionError):
            return False
        return True


class _Calls:
    """Gives each call an index of its own, and its name only once."""

    def __init__(self) -> None:
        self._open: dict[int | None, _OpenCall] = {}
        self._count = 0

    def renumber(self, delta: Json) -> None:
        function = delta["function"] = delta.get("function") or {}
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = json.dumps(function["arguments"])
        call, arguments = self._open.get(delta.get("index")), function.get("arguments") or ""
        if call is None or call.is_followed_by(delta.get("id"), function.get("name"), arguments):
            function["name"] = function.get("name") or (call.name if call else None)
            call = self._open[delta.get("index")] = _OpenCall(self._count, delta.get("id"))
            self._count += 1
        if call.name:
            function["name"] = delta["id"] = None
        call.name = call.name or function.get("name")
        if arguments.strip():
            call.pieces.append(arguments)
        delta["index"] = call.number


async def tidied(chunks: AsyncIterable[Json]) -> AsyncGenerator[Json]:
    """Fragments that are read together become one, as each chunk passes a dozen layers after this."""
    ready: list[Json] = []
    arrived = asyncio.Event()

    async def read() -> None:
        calls, last = _Calls(), None
        async for chunk in chunks:
            choices = chunk["choices"] = [choice for choice in chunk.get("choices") or () if not choice.get("index")]
            for choice in choices:
                choice["delta"] = choice.get("delta") or {}
                for call in choice["delta"].get("tool_calls") or ():
                    calls.renumber(call)
            piece = _piece(chunk)
            if ready and piece and last and piece[:2] == last[:2]:
                last[2][last[0]] += piece[2][piece[0]]
            else:
                ready.append(chunk)
                last = piece
                arrived.set()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: arrived.set())
    try:
        while ready or not reader.done():
            if not ready:
                await arrived.wait()
            arrived.clear()
            batch, ready[:] = ready[:], []
            for chunk in batch:
                yield chunk
        reader.result()
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


def _piece(chunk: Json) -> tuple[str, int | None, Json] | None:
    """For a chunk that only adds to one text: that text's key, its call's index, and the object that holds it."""
    if len(chunk["choices"]) != 1 or chunk.get("usage") or chunk["choices"][0].get("finish_reason"):
        return None
    delta = chunk["choices"][0]["delta"]
    match [(key, value) for key, value in delta.items() if value and key != "role"]:
        case [("content" | "reasoning" | "reasoning_content" as key, str())]:
            return key, None, delta
        case [("tool_calls", [{"function": {"name": None, "arguments": str()}} as call])] if (
            "extra_content" not in call
        ):
            return "arguments", call["index"], call["function"]
    return None
