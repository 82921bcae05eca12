"""A model behind a provider's API, on pydantic-ai's `Model` layer."""

import asyncio
import os
from contextlib import suppress
from typing import Any, Literal

from genai_prices import calc_price
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.messages import Reply, Request, ToolCall, ToolResult, Usage
from mel_jupyter.engine.model import ModelError, OnFragment, OnProgress, Profile
from mel_jupyter.models import native, ollama
from mel_jupyter.models.calls import identified
from mel_jupyter.models.clients import Client, client_for, closing_responses
from mel_jupyter.models.endpoint import DEFAULT_MODELS, Endpoint
from mel_jupyter.models.failures import classify
from mel_jupyter.models.history import History
from mel_jupyter.models.quiet import quiet_logs
from mel_jupyter.settings import Settings

_UNKNOWN_WINDOW = 32_768
_NEW_MODEL_WINDOW = 128_000
_LONGEST_REPLY = 32_000
_FINISHES: dict[str | None, Literal["length", "refusal"]] = {"length": "length", "content_filter": "refusal"}
# pydantic-ai has no finish reason for these, and none of them ends an answer.
_PAUSED = ("pause_turn", "max_messages")
_GIVEN_UP = ("abort", "error", "insufficient_system_resource", "OTHER")
# Gemini would end the same request in the same way, and charge for each try.
_CURES = {
    "LANGUAGE": "It does not support this language. Reword the request, or choose another model with -m.",
    "MISSING_THOUGHT_SIGNATURE": "It cannot take up this conversation. Use --new, or choose another model with -m.",
}


async def connect_hosted(endpoint: Endpoint, settings: Settings, blobs: Blobs, on_progress: OnProgress) -> "Hosted":
    circumstances = asyncio.get_running_loop(), frozenset(os.environ.items())
    with quiet_logs():
        client = await asyncio.to_thread(client_for, endpoint, circumstances)
    known = await asyncio.to_thread(lambda: client.model.context_window)
    takes_images = client.model.profile.get("supports_image_input", True)
    if endpoint.is_ollama:
        on_progress(f"Loading {endpoint.name}", None)
        with quiet_logs():
            served = await ollama.ask(endpoint, settings.stall_seconds)
        known, window, takes_images = None, served.window_for(settings.context_tokens), served.takes_images
    else:
        first_party = endpoint.provider in DEFAULT_MODELS and not endpoint.base_url
        window = settings.context_tokens or known or (_NEW_MODEL_WINDOW if first_party else _UNKNOWN_WINDOW)
    # The large providers end a reply at the model's own limit. A small server lets it run to the end of the window.
    limit = ModelSettings()
    if known is None and endpoint.provider not in DEFAULT_MODELS:
        limit["max_tokens"] = min(window // 4, _LONGEST_REPLY)
    elif isinstance(most := client.model.profile.get("anthropic_max_output_tokens"), int):
        limit["max_tokens"] = min(most, _LONGEST_REPLY)
    return Hosted(endpoint, client, Profile(endpoint.name, window, takes_images), limit, settings, blobs)


class Hosted:
    def __init__(
        self,
        endpoint: Endpoint,
        client: Client,
        profile: Profile,
        limit: ModelSettings,
        settings: Settings,
        blobs: Blobs,
    ) -> None:
        self.profile = profile
        self._endpoint = endpoint
        self._client = client
        self._limit = limit
        self._stall_seconds = settings.stall_seconds
        self._settings = settings
        self._history = History(client, endpoint.identity, blobs)
        # The search for a price that is not there is slow, so it is made once.
        self._listed = True
        self._listed = self._list_price(RequestUsage(input_tokens=1, output_tokens=1)) is not None

    async def reply(self, request: Request, on_fragment: OnFragment) -> Reply:
        try:
            with quiet_logs():
                response = await self._stream(request, on_fragment)
        except TimeoutError:
            raise ModelError(
                f"{self._endpoint.server} sent nothing for {self._stall_seconds:g} s.", "passing"
            ) from None
        except Exception as error:
            raise self._failure(error, request) from error
        return self._reply(response, request)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._cost(RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens))

    async def _stream(self, request: Request, on_fragment: OnFragment) -> ModelResponse:
        client, clock, stall = self._client, asyncio.get_running_loop().time, self._stall_seconds
        messages = await self._history.convert(request.messages)
        parameters = ModelRequestParameters(
            instruction_parts=[InstructionPart(request.system)] if request.system else None,
            function_tools=[
                ToolDefinition(
                    name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
                )
                for tool in request.tools
            ],
        )
        renewed, thought = clock(), False
        async with (
            closing_responses(),
            asyncio.timeout(stall) as watchdog,
            client.model.request_stream(messages, client.settings | self._limit, parameters) as stream,
        ):
            client.answered = True
            async for event in stream:
                # Moving the timer for every fragment would cost as much as the fragment.
                if (now := clock()) - renewed > stall / 100:
                    watchdog.reschedule((renewed := now) + stall)
                if isinstance(event, PartDeltaEvent):
                    delta = event.delta
                    if isinstance(delta, TextPartDelta | ThinkingPartDelta) and delta.content_delta:
                        on_fragment(delta.part_delta_kind, delta.content_delta)
                elif isinstance(event, PartStartEvent) and isinstance(part := event.part, TextPart | ThinkingPart):
                    gap = "\n\n" if thought and part.part_kind == "thinking" else ""
                    thought |= part.part_kind == "thinking"
                    if gap or part.content:
                        on_fragment(part.part_kind, gap + part.content)
            return stream.get()

    def _failure(self, error: Exception, request: Request) -> ModelError:
        client = self._client
        status = getattr(error, "status_code", None)
        client.answered |= status is not None
        if status == 400 and "reasoning summaries" in str(error) and client.settings.pop("thinking_summary", None):
            return ModelError("OpenAI shows thoughts only to verified organisations; going on without.", "passing")
        has_images = any(isinstance(message, ToolResult) and message.images for message in request.messages)
        return classify(error, self._endpoint, answered=client.answered, has_images=has_images)

    def _reply(self, response: ModelResponse, request: Request) -> Reply:
        details: dict[str, Any] = response.provider_details or {}
        calls, reason = native.calls_of(response), details.get("finish_reason")
        if reason in _CURES:
            raise ModelError(f"{self._endpoint.spec} gave no answer ({reason}). {_CURES[reason]}")
        if reason == "MALFORMED_FUNCTION_CALL":
            # Gemini withholds a broken call. This one stands in, so that the model is told as any other would be.
            calls += (ToolCall(id="", name="malformed_call", arguments="{"),)
        elif response.finish_reason == "error" or reason in _GIVEN_UP or not (response.finish_reason or reason):
            raise ModelError(f"The reply from {self._endpoint.server} broke off ({reason or 'no ending'}).", "passing")
        ending = "length" if reason in _PAUSED else response.finish_reason
        if ending == "length" and calls and not calls[-1].arguments.strip():
            # Anthropic holds an argument back until it is whole, so a long one that is cut off never begins.
            calls = (*calls[:-1], calls[-1].model_copy(update={"arguments": "{"}))
        usage = response.usage
        return Reply(
            text=native.text_of(response) or details.get("refusal") or "",
            thinking=native.thinking_of(response),
            calls=() if response.finish_reason == "content_filter" else identified(calls, request),
            finish=_FINISHES.get(ending, "stop"),
            usage=Usage(
                input_tokens=usage.input_tokens,
                cached_tokens=usage.cache_read_tokens,
                output_tokens=usage.output_tokens,
                cost=self._cost(usage),
                requests=1,
            ),
            native=native.pack(response, self._endpoint.identity),
        )

    def _cost(self, usage: RequestUsage) -> float | None:
        """The prices in the settings hold for MEL_MODEL, and for any model that has no list price."""
        settings = self._settings
        given = [price for price in (settings.input_price, settings.output_price) if price is not None]
        if given and (self._endpoint.spec == settings.model or not self._listed):
            return (usage.input_tokens * given[0] + usage.output_tokens * given[-1]) / 10**6
        return self._list_price(usage)

    def _list_price(self, usage: RequestUsage) -> float | None:
        if self._listed:
            with suppress(LookupError, ValueError):
                return float(calc_price(usage, self._endpoint.name, provider_id=self._client.model.system).total_price)
        return None
