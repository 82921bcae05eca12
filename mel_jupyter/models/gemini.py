"""Gemini's SDK checks and copies every message of every request in Python. Here each is converted once."""

from typing import Any

from google.genai import types

from mel_jupyter.engine.growing import Growing


def convert_once(sdk: Any) -> None:
    stream, converted = sdk.aio.models.generate_content_stream, Growing(_as_sent)

    def stream_converted(*, model: str, contents: list[Any], config: dict[str, Any]) -> Any:
        options = {**(config.get("http_options") or {}), "extra_body": {"contents": converted(contents)}}
        # The SDK insists on some contents. Those in `extra_body` take their place.
        return stream(model=model, contents=".", config={**config, "http_options": options})

    sdk.aio.models.generate_content_stream = stream_converted


def _as_sent(content: Any) -> dict[str, Any]:
    return types.Content.model_validate(content).model_dump(mode="json", by_alias=True, exclude_none=True)
