"""Keeps the libraries' warnings and log lines about our requests out of the user's cell."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ours = ContextVar("ours", default=False)

for _name in ("httpx2", "google_genai.models", "google_genai.types", "google_genai._api_client"):
    logging.getLogger(_name).addFilter(lambda record: not _ours.get())


@contextmanager
def quiet_logs() -> Iterator[None]:
    token = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(token)


def ignore_warnings() -> None:
    """Unlike the logs, for the whole process: `catch_warnings` is not safe beside the user's thread."""
    warnings.filterwarnings("ignore", module=r"pydantic_ai\.|genai_prices|google\.genai|mel_jupyter\.models")
