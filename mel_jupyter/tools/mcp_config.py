"""The `mcpServers` file. It is read from MEL_HOME alone, as its commands start with no approval."""

import json
import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, ValidationError

from mel_jupyter.engine.secrets import secrets_in
from mel_jupyter.settings import mel_home

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Server(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    type: str | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}

    def secrets(self) -> list[str]:
        words = [word for argument in self.args for word in re.split("(?<=[a-z])=", argument, maxsplit=1)]
        options = [(name, value) for name, value in pairwise(words) if name.startswith("--")]
        query = parse_qsl((self.url or "").partition("?")[2])
        named = [*self.env.items(), *self.headers.items(), *options, *query]
        found = [secret for name, value in named for secret in secrets_in({name.replace("-", "_"): value})]
        for name, value in self.headers.items():
            if name.lower().endswith(("authorization", "cookie")):
                found += [value, value.rpartition(" ")[2]]
        return found + secrets_in({"addresses": " ".join([self.url or "", *self.args])})


def config_file() -> Path:
    return mel_home() / "mcp.json"


def read_servers() -> tuple[dict[str, Server], list[str]]:
    """The servers, and a line for each that cannot be used. The lines never quote a value."""
    try:
        entries = json.loads(config_file().read_bytes())["mcpServers"].items()
    except FileNotFoundError:
        return {}, []
    except (OSError, ValueError) as error:
        return {}, [f"Cannot read {config_file()}: {error}. Correct it to use its MCP servers."]
    except (KeyError, TypeError, AttributeError):
        return {}, [
            f'{config_file()} should hold {{"mcpServers": {{"NAME": {{...}}}}}}. Correct it to use MCP servers.'
        ]
    servers, problems = {}, []
    for name, entry in entries:
        try:
            if not (isinstance(entry, dict) and entry.get("disabled")):
                servers[name] = _server(entry)
        except ValueError as error:
            problems.append(f"MCP server {name} is left out: {error}. See {config_file()}.")
    return servers, problems


def _server(entry: object) -> Server:
    try:
        server = Server.model_validate(_expanded(entry))
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc'])) or 'its entry'}: {problem['msg']}") from None
    if bool(server.command) == bool(server.url):
        raise ValueError("it needs either a command or a url")
    if server.type == "sse":
        raise ValueError("the old SSE transport is not supported, so give its streamable HTTP address")
    return server


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    return _VARIABLE.sub(_from_environment, value) if isinstance(value, str) else value


def _from_environment(variable: re.Match[str]) -> str:
    if (value := os.environ.get(variable[1], variable[2])) is None:
        raise ValueError(f"the environment variable {variable[1]} is not set")
    return value
