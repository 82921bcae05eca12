"""Looks at the files and frames that a step names before the model acts: left alone, it guesses what they hold."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mel_jupyter.engine.messages import ToolCall, ToolResult
from mel_jupyter.engine.output import cap
from mel_jupyter.models.local import cues, modules
from mel_jupyter.models.local.blocks import arguments_of

INSPECT = "inspect_variable"
TABLES = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")
_ENDINGS = "csv|tsv|jsonl?|xlsx|parquet|py|ipynb|r|sql|sh|js|html|css|md|rst|txt|log|toml|ya?ml|ini|cfg|png|pdf|svg"
_FILE = re.compile(
    rf"""["'`]([^"'`\n]{{1,200}}\.(?:{_ENDINGS}))["'`]|(?<![\w~./\\-])([\w~./\\-]+\.(?:{_ENDINGS}))\b(?!\()""",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"^(\w+): (.*)", re.MULTILINE)
_TEXT_COLUMN = re.compile(r" (str|string|object|category|categorical)\b", re.IGNORECASE)
_TABLE_LINES = 3
_TEXT_LINES = 200
_SAMPLE_BYTES = 600


def files_named(text: str) -> list[str]:
    return list(dict.fromkeys(quoted or bare for quoted, bare in _FILE.findall(text)))


def variables_in(scene: str) -> dict[str, str]:
    return dict(_VARIABLE.findall(scene))


def variables_named(text: str, scene: str) -> dict[str, str]:
    """The scene's lines for the variables that `text` names; failing that, for those whose columns it names."""
    words, variables = _words(text), variables_in(scene)
    by_name = {name: line for name, line in variables.items() if name.lower() in words}
    return by_name or {name: line for name, line in variables.items() if words & _words(line)}


def wanted(title: str, scene: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Tools and their arguments."""
    for name in files_named(title):
        if _is_file(name):
            yield "read_file", {"path": name, "limit": _TABLE_LINES if name.lower().endswith(TABLES) else _TEXT_LINES}
    for name, line in variables_named(title, scene).items():
        if _TEXT_COLUMN.search(line):
            yield INSPECT, {"name": name}


def is_preview(call: ToolCall) -> bool:
    """The model has no way to write either of these calls."""
    return call.name == INSPECT or (call.name == "read_file" and "limit" in arguments_of(call))


def as_text(result: ToolResult) -> str:
    arguments = arguments_of(result.call)
    if result.call.name != INSPECT:
        path = str(arguments.get("path"))
        if result.status == "ok" and path.lower().endswith(TABLES):
            # Without the tool's advice on reading further, which the model would follow.
            head = "\n".join(result.text.splitlines()[:_TABLE_LINES])
            return f"File {path} is a table, to load with pandas. It starts:\n{cap(head, _SAMPLE_BYTES)}"
        is_whole = result.status == "ok" and result.text.count("\n") < _TEXT_LINES
        error = modules.syntax_error(path, result.text) if is_whole else None
        remark = f"\n\n{cues.SYNTAX.format(line=error.lineno, error=error.msg)}" if error else ""
        return f"File {path}:\n{result.text.rstrip()}{remark}"
    # The scene gave the types. What it lacks is how text values are spelt.
    samples = "\n".join(line.strip() for line in result.text.splitlines()[1:] if "'" in line)
    return samples and f"In {arguments.get('name')}:\n{cap(samples, _SAMPLE_BYTES)}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", text.lower()))


def _is_file(name: str) -> bool:
    try:
        return Path(name).expanduser().is_file()
    except (OSError, RuntimeError):
        return False
