"""Reads a reply that trickles in only as often as the card can show it. Waking up costs more than a fragment does."""

import asyncio
from functools import partial
from itertools import count
from typing import Any

READ_SECONDS = 0.06
_EARLY_READS = 3
"""These are followed by no pause, so that a reply which comes all at once is not held up."""
_MUCH = 16_384
"""Nor is a read of this many bytes, as more are likely to be waiting."""


async def pace(response: Any) -> None:
    """A response hook for the HTTP client. It acts below TLS, where one read takes all that has come."""
    wire: Any = getattr(response.extensions.get("network_stream"), "_stream", None)
    while hasattr(wire, "transport_stream"):  # A proxy may add TLS of its own.
        wire = wire.transport_stream
    if not hasattr(wire, "receive"):
        return
    # Taken from the class, as the connection may have been paced for an earlier response.
    receive, clock = partial(type(wire).receive, wire), asyncio.get_running_loop().time
    due, reads = 0.0, count(1)

    async def receive_paced(max_bytes: int = 65_536) -> bytes:
        nonlocal due
        if not response.is_closed and due > clock():
            await asyncio.sleep(due - clock())
        data: bytes = await receive(max_bytes)
        if len(data) < _MUCH and next(reads) > _EARLY_READS:
            due = clock() + READ_SECONDS
        return data

    wire.receive = receive_paced
