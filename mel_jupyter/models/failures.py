"""Sorts a provider's failure by what can be done about it, and says that in one line."""

import re

from pydantic_ai import exceptions as failures

from mel_jupyter.engine.model import ModelError
from mel_jupyter.models.endpoint import Endpoint

# pydantic-ai knows the large providers' words for this. These are llama.cpp's, vLLM's, LM Studio's and TGI's.
_TOO_LONG = re.compile(
    r"context[ _](size|length|window)|maximum model length|(prompt|input) is too long|too many tokens|must be <= \d+",
    re.IGNORECASE,
)
_IMAGE = re.compile(r"image|vision|multimodal", re.IGNORECASE)
_LONGEST_DETAIL = 300


def classify(error: Exception, endpoint: Endpoint, *, answered: bool, has_images: bool) -> ModelError:
    server, said, status = endpoint.server, _detail(error, endpoint), getattr(error, "status_code", 0)
    match error:
        case failures.ModelAuthenticationError():
            return ModelError(f"{server} refused the key. Check {endpoint.key_variable}. It said: {said}")
        case failures.ModelQuotaExceededError():
            return ModelError(f"{server} has no quota left for this key. Add credit, or use -m. It said: {said}")
        case failures.ModelRateLimitError() if not said.startswith("Request too large"):
            return ModelError(f"{server} is limiting the rate of requests: {said}", "passing", error.retry_after)
        case failures.ModelConnectionError(phase="connect") if not answered:
            return ModelError(f"Cannot reach {server}: {said} {_how_to_reach(endpoint)}")
        case failures.ModelConnectionError() if not status:
            return ModelError(f"The connection to {server} was lost: {said}", "passing")
    rejected = isinstance(error, failures.ModelRequestRejectedError) or (
        300 <= status < 500 and status not in (408, 409)
    )
    overflow = isinstance(error, failures.ModelContextWindowExceededError | failures.ModelRateLimitError)
    if overflow or _TOO_LONG.search(said) or (status == 413 and not has_images):
        return ModelError(f"The request is too long for {endpoint.name}: {said}", "too_long")
    # Servers word this in too many ways to list. If the images were not the cause, the next attempt shows what was.
    if has_images and (rejected or _IMAGE.search(said)):
        return ModelError(f"{server} refused an image: {said}", "image")
    if isinstance(error, failures.ModelNotFoundError):
        return ModelError(f"{server} has no model {endpoint.name}. {_how_to_find(error, endpoint)} It said: {said}")
    if rejected or not isinstance(error, failures.AgentRunError):
        return ModelError(f"{endpoint.spec} cannot take this request: {said} Try --new, or another model with -m.")
    return ModelError(
        f"{server} failed{f' ({status})' if status else ''}: {said}", "passing", getattr(error, "retry_after", None)
    )


def _how_to_reach(endpoint: Endpoint) -> str:
    if endpoint.is_ollama:
        return "Start it with `ollama serve`."
    return "Start the server, or correct MEL_BASE_URL." if endpoint.base_url else "Check the network."


def _how_to_find(error: Exception, endpoint: Endpoint) -> str:
    if endpoint.is_ollama:
        return f"Get it with `ollama pull {endpoint.name}`."
    if suggested := getattr(error, "suggested_model_id", None):
        return f"Did you mean {suggested}?"
    return "Check its name, and MEL_BASE_URL, which often ends in /v1." if endpoint.base_url else "Check its name."


def _detail(error: Exception, endpoint: Endpoint) -> str:
    said = getattr(error, "body", None)
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message") or said.get("detail")):
        said = inner
    text = " ".join(str(said or error).split()) or type(error).__name__
    if endpoint.key:
        text = text.replace(endpoint.key, "[redacted]")
    return text[:_LONGEST_DETAIL].rstrip(".") + "."
