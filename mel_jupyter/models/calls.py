"""Makes a model's calls fit to be sent back to any provider."""

import json
import re
from collections.abc import Iterable
from itertools import count
from typing import Any

from mel_jupyter.engine.messages import Reply, Request, ToolCall

_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


def unique_ids(calls: Iterable[ToolCall], taken: set[str]) -> tuple[str, ...]:
    """Each call's own id where that is well formed and free, else a new one. They are added to `taken`."""
    ids = []
    for call in calls:
        id = call.id
        if id in taken or not _ID.fullmatch(id):
            id = next(made for number in count(len(taken)) if (made := f"call_{number}") not in taken)
        taken.add(id)
        ids.append(id)
    return tuple(ids)


def identified(calls: tuple[ToolCall, ...], request: Request) -> tuple[ToolCall, ...]:
    taken = {call.id for message in request.messages if isinstance(message, Reply) for call in message.calls}
    pairs = zip(calls, unique_ids(calls, taken), strict=True)
    return tuple(call if call.id == id else call.model_copy(update={"id": id}) for call, id in pairs)


def sendable_name(call: ToolCall) -> str:
    return re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"


def sendable_arguments(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history that holds broken arguments. The call's result tells the model what was wrong."""
    try:
        arguments = json.loads(call.arguments, strict=False)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
