"""Which server a hosted model's requests go to, and with which key."""

import hashlib
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mel_jupyter.errors import MelError
from mel_jupyter.settings import Settings

DEFAULT_MODELS = {
    "anthropic": "anthropic:claude-sonnet-5-6",
    "openai": "openai:gpt-6.2-sol",
    "google": "google:gemini-3.8-flash",
}
KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
# Given no key at all, an SDK would take the provider's own from the environment.
_NO_KEY = "no-key"
_OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Endpoint:
    provider: str
    name: str
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)
    """None leaves the provider to find its own."""

    @property
    def spec(self) -> str:
        return f"{self.provider}:{self.name}"

    @property
    def identity(self) -> str:
        """Tells apart two servers that use one name for their models. An address may hold a password."""
        return f"{self.spec}@{hashlib.sha256(self.base_url.encode()).hexdigest()[:8]}" if self.base_url else self.spec

    @property
    def server(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2] if self.base_url else _family(self.provider)

    @property
    def key_variable(self) -> str:
        family = _family(self.provider)
        own = KEY_VARIABLES.get(family, (f"{family.upper()}_API_KEY",))
        return "MEL_API_KEY" if self.key else next(filter(os.environ.get, reversed(own)), own[0])

    @property
    def is_ollama(self) -> bool:
        return self.provider == "ollama" or urlsplit(self.base_url or "").port == _OLLAMA_PORT


def endpoint_for(spec: str, settings: Settings) -> Endpoint:
    """MEL_BASE_URL and MEL_API_KEY belong to MEL_MODEL's provider, and go together or not at all."""
    provider, _, name = spec.partition(":")
    family, configured = _family(provider), _family((settings.model or "local").partition(":")[0])
    key = settings.api_key.get_secret_value().strip() if settings.api_key else None
    if key and not (key.isascii() and key.isprintable()):
        raise MelError("MEL_API_KEY holds a character that no key has. Copy the key again.")
    if settings.base_url and (provider == "openai-chat" or configured in (family, "local", "replay")):
        return Endpoint(provider, name, _address(provider, settings.base_url, "MEL_BASE_URL"), key or _NO_KEY)
    if settings.base_url or configured != family:
        key = None
    if provider == "ollama":
        url = os.environ.get("OLLAMA_BASE_URL") or f"http://127.0.0.1:{_OLLAMA_PORT}"
        return Endpoint(provider, name, _address(provider, url, "OLLAMA_BASE_URL"), key)
    endpoint = Endpoint(provider, name, None, key)
    has_server = os.environ.get(f"{family.upper()}_BASE_URL")
    if family in KEY_VARIABLES and not (key or has_server or os.environ.get(endpoint.key_variable)):
        raise MelError(f"{spec} needs a key. Set {endpoint.key_variable}, or set both MEL_MODEL and MEL_API_KEY.")
    return endpoint


def _family(provider: str) -> str:
    return "openai" if provider in ("openai-chat", "openai-responses") else provider


def _address(provider: str, url: str, variable: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise MelError(f"{variable} is not a web address. Write it like http://localhost:8000/v1.")
    return url.removesuffix("/v1") + "/v1" if provider == "ollama" else url
