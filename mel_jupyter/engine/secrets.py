"""Keeps keys out of everything that a run sends, stores or shows."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import unquote

PLACEHOLDER = "[redacted]"
_SHORTEST = 8
_SECRET_NAME = re.compile(
    r"(^|_)(api_?keys?|key|token|passwd|passphrase|pass|pwd|pat|credentials?|auth)($|_\d+$)|secret|password",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def is_secret_name(name: str) -> bool:
    return name != "PWD" and _SECRET_NAME.search(name) is not None


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like secrets, and the passwords in any URLs."""
    values = [value.strip() for name, value in environment.items() if is_secret_name(name)]
    passwords = [found for value in environment.values() for found in _URL_PASSWORD.findall(value)]
    return [*values, *passwords, *map(unquote, passwords)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), watched: Callable[[], Iterable[str]] = tuple) -> None:
        """`watched` gives the secrets that may come at any time, from any thread."""
        self._watched = watched
        self._secrets: list[str] = []
        self._learning = threading.RLock()
        self._environment: dict[str, str] = {}
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        # A short value or a plain word, such as `true` or `postgres`, would blank out ordinary text.
        kept = {secret for secret in secrets if len(secret) >= _SHORTEST and not re.fullmatch("[a-z]{,11}", secret)}
        escaped = {json.dumps(secret, ensure_ascii=plain)[1:-1] for secret in kept for plain in (True, False)}
        with self._learning:
            self._secrets = sorted({*self._secrets, *kept, *escaped}, key=len, reverse=True)

    def refresh(self) -> None:
        """Cheap to repeat, since a snippet may load a key and print it in one go."""
        self.learn(self._watched())
        if (environment := dict(os.environ)) != self._environment:
            self._environment = environment
            self.learn(secrets_in(environment))

    def finds(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, PLACEHOLDER)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """Redact a piece of a stream. The second part may be the start of a secret, so it waits for the next piece."""
        text = self(text)
        cut = len(text)
        for secret in self._secrets:
            start = text.find(secret[0], max(0, len(text) - len(secret)))
            while start != -1 and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start != -1:
                cut = min(cut, start)
        return text[:cut], text[cut:]
