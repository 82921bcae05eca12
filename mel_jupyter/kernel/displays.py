"""Takes a snippet's figures and tables for the card. Other rich output goes on to the cell."""

import base64
import io
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from IPython.core import page

from mel_jupyter.engine.actions import Table
from mel_jupyter.engine.output import clip
from mel_jupyter.kernel.capture import Capture
from mel_jupyter.kernel.kinds import is_a

MOST_DISPLAYS = 20
LONGEST_TABLE = 100_000
_PICTURES = ("image/png", "image/jpeg")
Bundle = dict[str, Any]


@dataclass(frozen=True)
class Picture:
    data: bytes
    media_type: str
    alt: str


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [manager.canvas.figure for manager in helpers.Gcf.get_all_fig_managers()] if helpers else []


class Displays:
    def __init__(self, shell: Any, capture: Capture) -> None:
        self.items: list[Picture | Table] = []
        self.left_out = 0
        self._shell, self._capture = shell, capture
        self._earlier_figures = _open_figures()
        capture.divert(shell.display_formatter, "format", self._format)
        capture.divert(shell.display_pub, "publish", self._publish)
        capture.divert(page, "page", self._page)
        # It would clear the card out of the cell.
        capture.divert(shell.display_pub, "clear_output", lambda *_, **__: None)

    def show(self, value: object) -> None:
        data, metadata = ({}, {}) if value is None else self._shell.display_formatter.format(value)
        if data:
            self._shell.display_pub.publish(data, metadata)

    def show_figures(self) -> None:
        """As at the end of a cell."""
        for figure in self._new_figures():
            self.show(figure)

    def close_figures(self) -> None:
        """Or the end of the cell would show them again. Those in windows stay open."""
        for figure in self._new_figures():
            if not figure.canvas.required_interactive_framework:
                sys.modules["matplotlib.pyplot"].close(figure)

    def _new_figures(self) -> list[Any]:
        return [figure for figure in _open_figures() if figure not in self._earlier_figures]

    def _format(self, original: Callable[..., Any], value: Any, *arguments: Any, **options: Any) -> Any:
        if not is_a(value, "matplotlib.figure", "Figure"):
            return original(value, *arguments, **options)
        # Always a PNG, whatever the backend and the notebook's figure format are.
        if not value.get_children()[1:]:
            return {}, {}
        png = io.BytesIO()
        value.savefig(png, format="png", bbox_inches="tight", dpi=min(value.dpi, 2000 / max(value.get_size_inches())))
        titles = [value.get_suptitle(), *(axes.get_title() for axes in value.axes)]
        return {"image/png": png.getvalue(), "text/plain": "; ".join(filter(None, titles)) or "Figure"}, {}

    def _publish(self, original: Callable[..., None], data: Bundle, *arguments: Any, **options: Any) -> None:
        text, html = str(data.get("text/plain", "")), str(data.get("text/html", ""))
        picture = next((kind for kind in _PICTURES if kind in data), None)
        interactive = "<script" in html or any(kind.startswith("application/") for kind in data)
        if options.get("update") or (options.get("transient") and set(data) != {"text/plain"}):
            original(data, *arguments, **options)
        elif picture and not interactive:
            content = data[picture]
            self._add(Picture(base64.b64decode(content) if isinstance(content, str) else content, picture, text[:200]))
        elif set(data) == {"text/plain"}:
            self._say(text)
        elif 'class="dataframe"' in html and not interactive:
            self._say(text)
            if len(html) <= LONGEST_TABLE:
                self._add(Table(html=html, text=clip(text, LONGEST_TABLE)))
        else:
            self._say(clip(str(data.get("text/markdown", text)), 2000) + "\n[shown in the notebook]")
            if hasattr(self._shell, "kernel"):
                original(data, *arguments, **options)

    def _page(self, _: object, data: Bundle | str, *__: object, **___: object) -> None:
        """The help from `name?`, without its colours."""
        self._say(re.sub(r"\x1b\[[\d;]*m", "", data if isinstance(data, str) else data["text/plain"]))

    def _say(self, text: str) -> None:
        self._capture.write(text)
        self._capture.write("\n")

    def _add(self, item: Picture | Table) -> None:
        # A figure that is the last expression is also still open at the end.
        if item in self.items:
            return
        if len(self.items) < MOST_DISPLAYS:
            self.items.append(item)
        else:
            self.left_out += 1
