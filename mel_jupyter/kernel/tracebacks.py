"""Short tracebacks that read the same in every kernel."""

import re
import traceback
from collections.abc import Callable
from pathlib import Path

from mel_jupyter.engine.output import clip
from mel_jupyter.kernel.kinds import is_library_file

SNIPPET_PREFIX = "<snippet-"
_OURS = str(Path(__file__).parent.parent)
_CELL = re.compile(r"<ipython-input-|ipykernel_\d+[/\\]")
_MOST_FRAMES = 6


def message_of(error: BaseException) -> str:
    try:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        text = ""
    return clip(f"{type(error).__name__}: {text}" if text else type(error).__name__, 2000)


def _place(filename: str) -> str:
    if filename.startswith(SNIPPET_PREFIX):
        return "snippet"
    return "cell" if _CELL.search(filename) else Path(filename).name


def frames_of(error: BaseException, show_code: Callable[[str], str] = str) -> list[str]:
    """The frames in the user's code, and then the library's last one."""
    frames = list(traceback.extract_tb(error.__traceback__))
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(traceback.FrameSummary(error.filename, error.lineno, "<module>", line=error.text or ""))
    own = [frame for frame in frames if not is_library_file(frame.filename) and not frame.filename.startswith(_OURS)]
    own = [frame for frame in own if not frame.filename.endswith((".pyx", ".pxi"))]
    lines = []
    for frame in own if len(own) <= _MOST_FRAMES else [*own[:2], *own[2 - _MOST_FRAMES :]]:
        inside = "" if frame.name == "<module>" else f", in {frame.name}"
        code = f": {clip(show_code(frame.line), 200)}" if frame.line else ""
        lines.append(f"  {_place(frame.filename)}, line {frame.lineno}{inside}{code}")
    last = frames[-1] if frames else None
    if own and last and last is not own[-1] and is_library_file(last.filename) and not last.filename.startswith(_OURS):
        lines.append(f"  {_place(last.filename)}, in {last.name}")
    return lines


def short_traceback(error: BaseException) -> str:
    lines = ["Traceback:", *frames_of(error), message_of(error)]
    if error.__cause__ and message_of(error.__cause__) != message_of(error):
        lines.append(f"Caused by {clip(message_of(error.__cause__), 300)}")
    return "\n".join(lines)
