"""Between a `Reply` and pydantic-ai's response. `Reply.native` holds what the reply's other fields do not."""

import json
import zlib
from contextlib import suppress
from typing import Any

from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ThinkingPart, ToolCallPart

from mel_jupyter.engine.messages import Reply, ToolCall
from mel_jupyter.models.calls import sendable_arguments, sendable_name

_UNUSED = {"usage", "request_timestamp", "duration", "provider_url"}


def text_of(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def thinking_of(response: ModelResponse) -> str:
    return "\n\n".join(part.content for part in response.parts if isinstance(part, ThinkingPart) and part.content)


def calls_of(response: ModelResponse) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(
            id=part.tool_call_id or "",
            name=part.tool_name,
            arguments=json.dumps(part.args, ensure_ascii=False) if isinstance(part.args, dict) else part.args or "",
        )
        for part in response.tool_calls
    )


def pack(response: ModelResponse, identity: str) -> dict[str, Any]:
    [message] = ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_defaults=True)
    whole = {"text": text_of(response), "thinking": thinking_of(response)}
    parts = message.setdefault("parts", [])
    for part, original in zip(parts, response.parts, strict=True):
        part["part_kind"] = original.part_kind
        for key in ("tool_name", "args", "tool_call_id"):
            part.pop(key, None)
        if part.get("content") and part["content"] == whole.get(original.part_kind):
            del part["content"]
    kept = {key: value for key, value in message.items() if key not in _UNUSED}
    return {"model": identity, "check": _checksum(whole["thinking"]), "message": kept}


def unpack(reply: Reply, ids: tuple[str, ...], identity: str) -> ModelResponse:
    """Signatures hold only for the model that made them, and only while the thinking is as it was before redaction."""
    calls = [
        {
            "part_kind": "tool-call",
            "tool_name": sendable_name(call),
            "args": sendable_arguments(call),
            "tool_call_id": id,
        }
        for call, id in zip(reply.calls, ids, strict=True)
    ]
    native = reply.native or {}
    if native.get("model") == identity and native.get("check") == _checksum(reply.thinking):
        # A journal may come from anyone, so what does not fit is passed over.
        with suppress(LookupError, TypeError, ValueError):
            return _response(native["message"], reply, calls)
    return _response({"parts": [{"part_kind": "text"}, *calls]}, reply, calls)


def _response(message: dict[str, Any], reply: Reply, calls: list[dict[str, Any]]) -> ModelResponse:
    whole, unplaced, parts = {"text": reply.text, "thinking": reply.thinking}, list(calls), []
    for part in message["parts"]:
        kind = part["part_kind"]
        parts.append({**part, **unplaced.pop(0)} if kind == "tool-call" else {"content": whole[kind], **part})
    [response] = ModelMessagesTypeAdapter.validate_python([{**message, "kind": "response", "parts": parts + unplaced}])
    assert isinstance(response, ModelResponse)
    response.parts = [part for part in response.parts if not isinstance(part, TextPart) or part.content.strip()]
    if not any(isinstance(part, TextPart | ToolCallPart) for part in response.parts):
        response.parts = [*response.parts, TextPart("(no reply)")]
    return response


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
