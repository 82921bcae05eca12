"""Ollama cuts a long prompt without a word, and its window is a setting of the server, so we have to ask for it."""

from contextlib import suppress
from dataclasses import dataclass

import httpx2

from mel_jupyter.models.endpoint import Endpoint

_SMALLEST_DEFAULT_WINDOW = 4096


@dataclass
class Served:
    window: int | None = None
    takes_images: bool = False

    def window_for(self, wanted: int | None) -> int:
        return min(filter(None, (self.window, wanted)), default=_SMALLEST_DEFAULT_WINDOW)


async def ask(endpoint: Endpoint, seconds: float) -> Served:
    """What it does not tell is left at the safe default. The first request reports a server that is down."""
    served, model = Served(), {"model": endpoint.name}
    base_url = str(endpoint.base_url).removesuffix("/v1")
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    timeout = httpx2.Timeout(seconds, connect=5)
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        async with httpx2.AsyncClient(base_url=base_url, headers=headers, timeout=timeout) as http:
            shown = (await http.post("/api/show", json=model)).raise_for_status().json()
            served.takes_images = "vision" in shown.get("capabilities", ())
            if endpoint.name.endswith("cloud"):
                served.window = next(
                    (n for key, n in shown["model_info"].items() if key.endswith(".context_length")), None
                )
                return served
            # With no prompt this only loads the model, and only a loaded model has a window.
            await http.post("/api/generate", json=model)
            for loaded in (await http.get("/api/ps")).json()["models"]:
                if loaded["name"].lower().removesuffix(":latest") == endpoint.name.lower().removesuffix(":latest"):
                    served.window = int(loaded["context_length"])
    return served
