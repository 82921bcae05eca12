"""Settings come from `%mel config`, then the environment, then `$MEL_HOME/config.toml`; never from a workspace."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from mel_jupyter.errors import MelError
from mel_jupyter.options import suggestion

# Resolved once, so that a relative MEL_HOME does not follow `%cd` into a workspace.
_START = Path.cwd()

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def mel_home() -> Path:
    named = os.environ.get("MEL_HOME")
    return (_START / Path(named).expanduser()).resolve() if named else platformdirs.user_config_path("mel-jupyter")


def config_path() -> Path:
    return mel_home() / "config.toml"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEL_", env_ignore_empty=True, hide_input_in_errors=True)

    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    context_tokens: PositiveInt | None = None
    max_steps: PositiveInt = 80
    budget: Dollars | None = None
    input_price: Dollars | None = None
    output_price: Dollars | None = None
    command_timeout: PositiveFloat = 600
    event_cap: PositiveInt = 20_000
    share: Literal["schema", "samples"] = "samples"
    retry_seconds: PositiveFloat = 120
    stall_seconds: PositiveFloat = 300
    store_mb: PositiveInt = 2000
    undo_mb: PositiveInt = 500

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, _read_config())


def load_settings(**overrides: Any) -> Settings:
    # pydantic-settings would take a name such as `_env_file` for an option of its own.
    if unknown := [key for key in overrides if key not in Settings.model_fields]:
        raise _no_such_setting(unknown[0])
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if key not in Settings.model_fields:
            raise _no_such_setting(key) from None
        raise MelError(
            f"Bad value for {key}: {problem['msg']}. Correct MEL_{key.upper()}, or {key} in {config_path()}."
        ) from None


def _no_such_setting(key: str) -> MelError:
    return MelError(f"There is no setting named {key}. {suggestion(key, list(Settings.model_fields))}")


def _read_config() -> dict[str, Any]:
    try:
        return tomllib.loads(config_path().read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise MelError(f"Cannot read {config_path()}: {error}. Correct the file, and save it as UTF-8.") from None
