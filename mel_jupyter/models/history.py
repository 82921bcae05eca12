"""A request's messages in pydantic-ai's form. Each round is converted once, however often it is sent."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic_ai.messages import BinaryContent, ModelMessage, ModelRequest, ToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.messages import Message, Reply, ToolResult, UserMessage
from mel_jupyter.models import images, native
from mel_jupyter.models.calls import sendable_name, unique_ids
from mel_jupyter.models.clients import Client


@dataclass(frozen=True)
class _Round:
    source: Sequence[Message]
    ids: tuple[str, ...]
    converted: list[ModelMessage]


class History:
    def __init__(self, client: Client, identity: str, blobs: Blobs) -> None:
        self._model = client.model
        _, self._parameters = client.model.prepare_request(client.settings, ModelRequestParameters())
        self._identity = identity
        self._blobs = blobs
        self._rounds: dict[int | str, _Round] = {}

    async def convert(self, messages: Sequence[Message]) -> list[ModelMessage]:
        converted: list[ModelMessage] = []
        taken: set[str] = set()
        for source in _rounds(messages):
            first = source[0]
            key, ids = (id(first), unique_ids(first.calls, taken)) if isinstance(first, Reply) else (first.text, ())
            known = self._rounds.get(key)
            if known is None or known.source != source or known.ids != ids:
                known = self._rounds[key] = _Round(source, ids, await self._convert(source, ids))
            converted += known.converted
        return converted

    async def _convert(self, source: Sequence[Message], ids: tuple[str, ...]) -> list[ModelMessage]:
        response: list[ModelMessage] = []
        parts: list[UserPromptPart | ToolReturnPart] = []
        for message in source:
            match message:
                case Reply():
                    response.append(native.unpack(message, ids, self._identity))
                case ToolResult():
                    content = await self._content(message)
                    parts.append(ToolReturnPart(sendable_name(message.call), content, ids[len(parts)]))
                case UserMessage():
                    # Some chat templates refuse two user messages in a row.
                    last = parts.pop().content if parts and isinstance(parts[-1], UserPromptPart) else ""
                    parts.append(UserPromptPart(f"{last}\n\n{message.text}" if last else _filled(message.text)))
        return self._model.prepare_messages([*response, ModelRequest(parts)] if parts else response, self._parameters)

    async def _content(self, result: ToolResult) -> str | list[str | BinaryContent]:
        if not result.images:
            return _filled(result.text)
        fitted = [await asyncio.to_thread(images.fit, self._blobs.get(image.blob)) for image in result.images]
        pictures = [BinaryContent(data, media_type=media_type) for data, media_type in filter(None, fitted)]
        note = "\n[An image could not be read, so you are not shown it.]" if None in fitted else ""
        return [_filled(result.text) + note, *pictures]


def _rounds(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Each reply with all that follows it up to the next."""
    starts = [index for index, message in enumerate(messages) if index == 0 or isinstance(message, Reply)]
    return (messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


def _filled(text: str) -> str:
    return text if text.strip() else "(empty)"
