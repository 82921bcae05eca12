"""One constrained completion from the embedded server."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx2

from mel_jupyter.engine.messages import Usage
from mel_jupyter.engine.model import ModelError, OnProgress
from mel_jupyter.models.local.catalog import Source
from mel_jupyter.models.local.server import Endpoint, serve

Chat = list[dict[str, str]]


@dataclass(frozen=True)
class Ask:
    chat: Chat
    grammar: str = ""
    """GBNF. Empty for free text."""
    max_tokens: int = 1024
    seed: int = 0
    """0 is greedy; any other samples, the same way each time."""


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool = False
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class Client:
    sources: tuple[Source, ...]
    window: int
    on_progress: OnProgress

    async def endpoint(self) -> Endpoint:
        return await serve(self.sources, self.window, self.on_progress)

    async def complete(self, ask: Ask, on_text: Callable[[str], None]) -> Completion:
        endpoint = await self.endpoint()
        body = {
            # llama.cpp would read <|im_end|> in a file or a result as the end of that message.
            "messages": [message | {"content": message["content"].replace("<|", "< |")} for message in ask.chat],
            "grammar": ask.grammar,
            "max_tokens": ask.max_tokens,
            "temperature": 0.7 if ask.seed else 0,
            "seed": ask.seed,
            "chat_template_kwargs": {"enable_thinking": False},
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        try:
            # No proxy from the environment may see this. No time-out: a slow machine reads a prompt for minutes.
            # The address is plain HTTP, so `verify` only spares the loading of certificates.
            async with (
                httpx2.AsyncClient(trust_env=False, timeout=None, verify=False) as http,
                http.stream(
                    "POST",
                    f"{endpoint.address}/v1/chat/completions",
                    json=body,
                    headers={"Authorization": f"Bearer {endpoint.key}"},
                ) as response,
            ):
                if response.is_error:
                    raise _failure(json.loads(await response.aread())["error"])
                return await _read(response, on_text)
        except httpx2.TransportError as error:
            raise ModelError("The embedded model's process ended, perhaps for lack of memory.", "passing") from error


async def _read(response: httpx2.Response, on_text: Callable[[str], None]) -> Completion:
    pieces, finish, usage = [], None, Usage()
    async for line in response.aiter_lines():
        if not line.startswith("data: {"):
            continue
        chunk = json.loads(line.removeprefix("data: "))
        if "error" in chunk:
            raise _failure(chunk["error"])
        for choice in chunk["choices"]:
            finish = choice["finish_reason"] or finish
            if piece := choice["delta"].get("content"):
                pieces.append(piece)
                on_text(piece)
        if counts := chunk.get("usage"):
            usage = Usage(
                input_tokens=counts["prompt_tokens"],
                cached_tokens=counts["prompt_tokens_details"]["cached_tokens"],
                output_tokens=counts["completion_tokens"],
            )
    return Completion("".join(pieces), finish != "stop", usage)


def _failure(error: dict[str, Any]) -> ModelError:
    too_long = error.get("type") == "exceed_context_size_error"
    return ModelError(f"The embedded model failed: {error.get('message')}", "too_long" if too_long else "fatal")
