"""Puts the notebook into a few KB. The same notebook always gives the same words, as they key recorded replies."""

import linecache
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from mel_jupyter.engine.output import clip
from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.kernel import privacy
from mel_jupyter.kernel.describe import brief
from mel_jupyter.kernel.kinds import is_array, is_frame, is_pandas, is_polars
from mel_jupyter.kernel.tracebacks import frames_of, message_of

VARIABLE_CHARS = 2500
CELL_CHARS = 500
CELLS = 4
LONGEST_CELL = 20_000
_AGENT_CELL = re.compile(r"^\s*(%%?(agent|mel)\b|%(re)?load_ext\s+mel_jupyter\s*\Z)|\bmel_jupyter\.run\(", re.MULTILINE)


def _is_users(cell: str | None) -> bool:
    return bool(cell and cell.strip() and not _AGENT_CELL.search(cell))


class Onlooker:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._error = self._error_so_far()
        shell.events.register("post_run_cell", self._after_cell)

    def _after_cell(self, result: Any) -> None:
        if result and _is_users(result.info.raw_cell):
            self._error = result.error_before_exec or result.error_in_exec

    def _error_so_far(self) -> BaseException | None:
        """The error of the user's last cell, which ran before anything here was listening."""
        result = self._shell.last_execution_result
        if result and _is_users(result.info.raw_cell):
            return result.error_before_exec or result.error_in_exec  # type: ignore[no-any-return]
        error: BaseException | None = getattr(sys, "last_value", None)
        cells = self._shell.history_manager.input_hist_raw
        last = next((number for number in reversed(range(len(cells))) if _is_users(cells[number])), None)
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
        if not last:
            return None
        parsed = self._shell.history_manager.input_hist_parsed[last].strip()
        return error if any("".join(linecache.getlines(file)).strip() == parsed for file in files) else None

    def scene(self, variables: Mapping[str, Any], share: privacy.Share) -> Scene:
        redact = Redactor(privacy.secret_values(variables))
        cells = self._recent_cells()
        labels = self._labels(variables, cells) if share == "schema" else set()

        def show_code(code: str) -> str:
            if share == "schema":
                return privacy.without_literals(self._as_python(code), labels)
            return redact(privacy.without_secrets(code))

        listed = _fitting(variables, cells, lambda name: redact(brief(name, variables[name], share)))
        error = ""
        if self._error:
            message = message_of(self._error)
            if share == "schema" and not _is_about_names(self._error, labels):
                message = f"{type(self._error).__name__} (its message is withheld)"
            lines = [*frames_of(self._error, show_code), clip(redact(privacy.without_secrets(message)), 600)]
            error = "\n".join(lines)
        shown = dict.fromkeys(clip(show_code(cell), CELL_CHARS) for cell in cells)
        return Scene(variables=listed, unlisted=len(variables) - len(listed), cells=tuple(shown), error=error)

    def _as_python(self, cell: str) -> str:
        try:
            return str(self._shell.input_transformer_manager.transform_cell(cell))
        except Exception:
            return "..."

    def _recent_cells(self) -> list[str]:
        recent: dict[str, None] = {}
        for cell in reversed(self._shell.history_manager.input_hist_raw):
            if _is_users(cell):
                recent.setdefault(cell.strip()[:LONGEST_CELL])
            if len(recent) == CELLS:
                break
        return list(reversed(recent))

    def _labels(self, variables: Mapping[str, Any], cells: list[str]) -> set[str]:
        frames = {name: value for name, value in variables.items() if is_frame(value)}
        labels = {column for frame in frames.values() for column in list(frame.columns)[:1000] if type(column) is str}
        return labels.union(*(privacy.columns_asked_for(self._as_python(cell), frames) for cell in cells))


def _is_about_names(error: BaseException, labels: set[str]) -> bool:
    if type(error) is KeyError:
        return all(type(key) is str and key in labels for key in error.args)
    return type(error) in (NameError, ModuleNotFoundError)


def _fitting(variables: Mapping[str, Any], cells: list[str], describe: Callable[[str], str]) -> dict[str, str]:
    """As many variables as fit: first those in recent cells, and data before the rest."""
    mentioned = set(re.findall(r"\w+", " ".join(cells)))

    def rank(name: str) -> tuple[bool, bool, str]:
        value = variables[name]
        return name not in mentioned, not (is_pandas(value) or is_polars(value) or is_array(value)), name

    listed, room = {}, VARIABLE_CHARS
    for name in sorted(variables, key=rank):
        text = describe(name)
        room -= len(name) + len(text) + 3
        if room < 0:
            break
        listed[name] = text
    return dict(sorted(listed.items()))
