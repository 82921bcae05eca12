"""The form that `%mel config` shows."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from mel_jupyter.errors import MelError

_PROVIDERS = ("local", "anthropic:", "openai:", "google:", "ollama:", "openai-chat:", "replay:")


def config_form(model: str | None, auto: bool, on_change: Callable[[str, object], None]) -> Any:
    """Calls `on_change` with "model" (None when cleared) or "auto". The message of a `MelError` appears in the form."""
    name = ipywidgets.Combobox(
        value=model or "",
        options=_PROVIDERS,
        description="Model",
        placeholder="Chosen by which provider's key is set",
        continuous_update=False,
        style={"description_width": "initial"},
        layout={"width": "32em", "max_width": "95%"},
    )
    mode = ipywidgets.RadioButtons(
        value=auto,
        options=[("Ask before each change", False), ("Autonomous: act without asking", True)],
        description="Mode",
        layout={"width": "max-content"},
    )
    result = ipywidgets.Label()

    def change(key: str, value: object) -> None:
        try:
            on_change(key, value)
            result.value = "Applied."
        except MelError as error:
            result.value = str(error)

    name.observe(lambda changed: change("model", changed.new.strip() or None), "value")
    mode.observe(lambda changed: change("auto", changed.new), "value")
    return ipywidgets.VBox([name, mode, result])
