"""OpenAI's Chat API, as the many servers that imitate it really speak it."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial
from typing import Any

from openai import AsyncOpenAI, AsyncStream, NotGiven, Omit
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_json

from mel_jupyter.models.chunks import tidied


class ChatModel(OpenAIChatModel):
    def __init__(self, like: Any) -> None:
        # Many chat templates refuse a system message anywhere but first.
        wary = OpenAIModelProfile(
            openai_chat_streaming_requires_finish_reason=True, supports_inline_system_prompts=False
        )
        super().__init__(like.model_name, provider=like.provider, profile=wary)
        completions: Any = self.client.chat.completions
        completions.create = partial(_create, self.client)
        self._tools: tuple[list[ToolDefinition], list[ToolDefinition]] = [], []

    def customize_request_parameters(self, model_request_parameters: ModelRequestParameters) -> ModelRequestParameters:
        """The tools' schemas are adapted once, not for every request."""
        given, customize = model_request_parameters, super().customize_request_parameters
        if given.function_tools != self._tools[0]:
            self._tools = given.function_tools, customize(given).function_tools
        return replace(customize(replace(given, function_tools=[])), function_tools=self._tools[1])


class _Chunks:
    """As much of the SDK's stream as pydantic-ai uses."""

    def __init__(self, raw: AsyncStream[Any]) -> None:
        self._raw = raw
        self._chunks: AsyncGenerator[dict[str, Any]] = tidied(raw)

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> ChatCompletionChunk:
        return ChatCompletionChunk.construct(**await anext(self._chunks))

    async def __aenter__(self) -> "_Chunks":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._chunks.aclose()
        await self._raw.close()


async def _create(client: AsyncOpenAI, *, extra_headers: Any, extra_body: Any = None, **fields: Any) -> _Chunks:
    """In place of the SDK's own method, which checks every message of every request against its types again."""
    body = {name: value for name, value in fields.items() if not isinstance(value, Omit | NotGiven)}
    raw = await client.post(
        "/chat/completions",
        content=to_json(body | (extra_body or {})),
        options={"headers": extra_headers, "security": {"bearer_auth": True}},
        cast_to=object,
        stream=True,
        stream_cls=AsyncStream[object],
    )
    return _Chunks(raw)
