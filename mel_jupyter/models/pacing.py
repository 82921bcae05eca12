"""Reads a reply that trickles in only as often as the card can show it. Waking up costs more than a fragment does."""

import asyncio
from functools import partial
from typing import Any

from mel_jupyter.engine.pace import Pace

_EARLY_READS = 4
"""So that a reply which comes all at once never waits."""
_MUCH = 16_384


async def pace(response: Any) -> None:
    """A response hook for the HTTP client. It acts below TLS, where one read takes all that has come."""
    stream = getattr(response.extensions.get("network_stream"), "_stream", None)
    wire: Any = getattr(stream, "transport_stream", stream)
    if not hasattr(wire, "receive"):
        return
    # The connection may have served an earlier response.
    receive, reads = partial(type(wire).receive, wire), Pace(_EARLY_READS)
    clock = asyncio.get_running_loop().time

    async def receive_paced(max_bytes: int = 65_536) -> bytes:
        if not response.is_closed and (wait := reads.due - clock()) > 0:
            await asyncio.sleep(wait)
        data: bytes = await receive(max_bytes)
        if len(data) < _MUCH:
            reads.spend(clock())
        return data

    wire.receive = receive_paced
