"""Builds pydantic-ai's model for an endpoint, once, so that its connections last from run to run."""

import inspect
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, cast

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from mel_jupyter.errors import MelError
from mel_jupyter.models.endpoint import DEFAULT_MODELS, Endpoint
from mel_jupyter.models.pacing import pace
from mel_jupyter.models.quiet import ignore_warnings

_responses: ContextVar[list[Any]] = ContextVar("responses")


@dataclass
class Client:
    model: Model
    settings: ModelSettings
    answered: bool = False
    """Until the server has, a failure to reach it more likely means a wrong address than an outage."""


@lru_cache(maxsize=8)
def client_for(endpoint: Endpoint, circumstances: Hashable) -> Client:
    """A change of `circumstances`, such as a key put right in the environment, makes a new client."""
    ignore_warnings()
    try:
        model = infer_model(endpoint.spec, lambda name: _provider(endpoint))
    except (UserError, ImportError, ValueError) as error:
        reason = " ".join(str(error).split()).split(" or pass it via")[0].rstrip(".")
        example = f" Name one like {DEFAULT_MODELS['anthropic']}." if "Unknown" in reason else ""
        raise MelError(f"Cannot use {endpoint.spec}: {reason}.{example}") from None
    if type(model).__name__ in ("OpenAIChatModel", "OllamaModel"):
        from mel_jupyter.models.chat import ChatModel

        model = ChatModel(model)
    sdk: Any = getattr(model, "client", None)
    if type(model).__name__ == "OpenAIResponsesModel":
        sdk.responses.create = partial(_unwalked, sdk.responses.create)
    if type(model).__name__ == "GoogleModel":
        from mel_jupyter.models.gemini import convert_once

        sdk._api_client._async_httpx_client.event_hooks["response"] += [_note_response, pace]
        if not sdk.vertexai:
            convert_once(sdk)
    elif hooks := getattr(getattr(sdk, "_client", None), "event_hooks", None):
        hooks["response"].append(pace)
    if hasattr(sdk, "max_retries"):
        sdk.max_retries = 0
        if endpoint.base_url:
            # The SDK took these from the environment, where they are meant for the provider itself.
            sdk.organization, sdk.project, sdk._custom_headers = None, None, {}
    thinks = not (
        endpoint.provider == "openai-chat" and model.profile.get("openai_chat_function_tools_require_reasoning_off")
    )
    settings = ModelSettings(cache=True, thinking=thinks, thinking_summary=True, framing_announcement="never")
    if endpoint.provider == "anthropic":
        # Otherwise a long file is held back until it is whole, which looks like a stalled stream.
        settings = cast(ModelSettings, {**settings, "anthropic_eager_input_streaming": True})
    return Client(model, settings)


@asynccontextmanager
async def closing_responses() -> AsyncIterator[None]:
    """Stopped between two fragments, Google's SDK leaves its stream open, and the model writing, until collected."""
    opened: list[Any] = []
    token = _responses.set(opened)
    try:
        yield
    finally:
        _responses.reset(token)
        for response in opened:
            await response.aclose()


async def _note_response(response: Any) -> None:
    _responses.get([]).append(response)


def _unwalked(create: Callable[..., Any], *, input: Any, extra_body: Any = None, **fields: Any) -> Any:
    """The SDK checks every message of every request against its types again, unless they come as `extra_body`."""
    return create(extra_body={"input": input, **(extra_body or {})}, **fields)


def _provider(endpoint: Endpoint) -> Provider[Any]:
    kind = infer_provider_class(endpoint.provider)
    given = {name: value for name, value in (("base_url", endpoint.base_url), ("api_key", endpoint.key)) if value}
    if not given.keys() <= inspect.signature(kind).parameters.keys():
        raise UserError("it does not take MEL_BASE_URL or MEL_API_KEY. Unset them, or use openai-chat:NAME")
    return kind(**given)
