"""OpenAI's Chat API, as the many servers that imitate it really speak it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from openai.types.chat.chat_completion_chunk import Choice, ChoiceDeltaToolCall
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile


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


@dataclass
class _Stream(OpenAIStreamedResponse):
    _open_calls: dict[int | None, _OpenCall] = field(default_factory=dict, init=False)
    _call_count: int = field(default=0, init=False)

    def _map_tool_call_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        if not choice.delta.tool_calls:
            return ()
        for delta in choice.delta.tool_calls:
            self._renumber(delta)
        return super()._map_tool_call_delta(choice)

    def _renumber(self, delta: ChoiceDeltaToolCall) -> None:
        """Give each call an index of its own, and its name only once."""
        if (function := delta.function) is None:
            return
        if isinstance(sent := function.arguments, dict):
            function.arguments = json.dumps(sent)
        call = self._open_calls.get(delta.index)
        if call is None or call.is_followed_by(delta.id, function.name, function.arguments or ""):
            function.name = function.name or (call.name if call else None)
            call = self._open_calls[delta.index] = _OpenCall(self._call_count, delta.id)
            self._call_count += 1
        if call.name:
            function.name = delta.id = None
        call.name = call.name or function.name
        if function.arguments and not function.arguments.isspace():
            call.pieces.append(function.arguments)
        delta.index = call.number


class ChatModel(OpenAIChatModel):
    @classmethod
    def like(cls, model: Any) -> Self:
        # Many chat templates refuse a system message anywhere but first.
        wary = OpenAIModelProfile(
            openai_chat_streaming_requires_finish_reason=True, supports_inline_system_prompts=False
        )
        return cls(model.model_name, provider=model.provider, profile=wary)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream
