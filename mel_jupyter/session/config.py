"""`%mel config`."""

from collections.abc import Sequence

import tomlkit
from IPython.display import display
from pydantic import SecretStr

from mel_jupyter.errors import MelError
from mel_jupyter.session.host import Cell
from mel_jupyter.session.kit import Kit
from mel_jupyter.settings import Settings, config_path, load_settings
from mel_jupyter.store.files import write_private


def configure(kit: Kit, pairs: Sequence[str], *, save: bool) -> None:
    """`KEY=VALUE` holds for this kernel, or with `save` for all to come. `KEY=` takes it back."""
    changes: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise MelError("Write each setting as KEY=VALUE, such as max_steps=40. `%mel config` alone lists them.")
        changes[key.lower().removeprefix("mel_")] = value
    if changes:
        settings = _change(kit, changes)
        if save:
            _save({key: value and getattr(settings, key) for key, value in changes.items()})
        print(_listing(kit, list(changes)), f"Saved in {config_path()}." if save else "For this kernel.", sep="\n")
        return
    print(_listing(kit, list(Settings.model_fields)))
    if Cell.current(kit.shell).allows_stdin:
        from mel_jupyter.view.config_form import config_form

        def on_change(key: str, value: object) -> None:
            if key == "auto":
                kit.auto = bool(value)
            else:
                _change(kit, {key: str(value or "")})

        display(config_form(kit.settings().model, kit.auto, on_change))


def _change(kit: Kit, changes: dict[str, str]) -> Settings:
    overrides = {
        key: value for key, value in (kit.overrides | changes).items() if value or key not in Settings.model_fields
    }
    settings = load_settings(**overrides)
    kit.overrides = overrides
    return settings


def _save(values: dict[str, object]) -> None:
    path = config_path()
    document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    for key, value in values.items():
        if value == "":
            document.pop(key, None)
        else:
            document[key] = value.get_secret_value() if isinstance(value, SecretStr) else value
    write_private(path, tomlkit.dumps(document).encode())


def _listing(kit: Kit, keys: Sequence[str]) -> str:
    settings, redact = kit.settings(), kit.redactor()
    values = {key: getattr(settings, key) for key in keys}
    return redact("\n".join(f"{key} = {'(not set)' if value is None else value}" for key, value in values.items()))
