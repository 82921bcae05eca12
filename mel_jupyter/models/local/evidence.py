"""Whether what really ran can count as having done a step. The model is not asked: it says yes too readily."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mel_jupyter.engine.actions import READS
from mel_jupyter.engine.messages import ToolResult
from mel_jupyter.models.local import cues
from mel_jupyter.models.local.blocks import arguments_of
from mel_jupyter.models.local.plans import Step
from mel_jupyter.models.local.previews import TABLES, files_named

# What run_python adds to a snippet's output when it drew or changed something.
_NOTE = re.compile(r"^\[(\d+ figures? shown|(made|rebound|changed) \w+:|\w+: deleted).*\]$", re.MULTILINE)
_CLAIM = re.compile(
    r"\b(I|I've|I have|has been|have been)( \w+ly)? "
    r"(added|changed|converted|corrected|created|deleted|dropped|edited|fixed|modified|removed|renamed|replaced|saved"
    r"|set|updated|written|wrote)\b"
)
_NEW_NAME = re.compile(
    r"\ban? (?:\w+ )?(?:series|dataframe|frame|column|list|dict|array|variable) (?:called |named )?"
    r"(?!(?:and|as|by|for|from|in|of|on|that|to|where|which|with|\w+ing)\b)([^\W\d]\w*)",
    re.IGNORECASE,
)


def claims_a_change(answer: str) -> bool:
    return bool(_CLAIM.search(answer))


def name_asked_for(title: str) -> str:
    """A cue that repeats it, as the model prefers names of its own."""
    found = _NEW_NAME.search(title)
    return cues.NAME_IT.format(name=found[1]) if found else ""


def shortfall(step: Step, results: Sequence[ToolResult]) -> str | None:
    """A cue that says what is lacking, or None if these results may have done the step."""
    if results[-1].status != "ok":
        return cues.RETRY.format(title=step.title)
    good = [result for result in results if result.status == "ok"]
    if step.kind == "tell":
        return None if _shows(results[-1]) else cues.NOTHING_SHOWN.format(title=step.title)
    if step.kind == "any":
        return None
    if not any(map(may_change, good)):
        return cues.NOTHING_CHANGED.format(title=step.title)
    touched = " ".join(result.call.arguments for result in good if result.effect not in READS)
    for file in files_named(step.title):
        # A module is imported by its stem.
        if re.split(r"[\\/]", file)[-1].removesuffix(".py") not in touched:
            return cues.FILE_UNTOUCHED.format(file=file, title=step.title)
    return None


def _shows(result: ToolResult) -> bool:
    if result.call.name == "read_file":
        return not str(arguments_of(result.call).get("path")).lower().endswith(TABLES)
    return result.effect != "write" and (_printed(result) or "shown to the user]" in result.text)


def _printed(result: ToolResult) -> bool:
    return _NOTE.sub("", result.text).strip() not in ("", "(no output)")


def may_change(result: ToolResult) -> bool:
    if result.call.name != "run_python" or _NOTE.search(result.text):
        return result.effect not in READS
    try:
        statements = ast.parse(str(arguments_of(result.call).get("code"))).body
    except (SyntaxError, ValueError):
        return True  # It ran, so it holds magics.
    if statements and isinstance(statements[-1], ast.Expr) and _printed(result):
        statements.pop()  # Its value was shown, and not kept.
    return not all(ast.unparse(statement).startswith(("print(", "import ", "from ")) for statement in statements)


def missing_import(result: ToolResult, files: Mapping[str, str]) -> str:
    """The model takes what it has seen in a file to be in the kernel."""
    if undefined := re.search(r"NameError: name '(\w+)'", result.text):
        for path, text in files.items():
            if path.endswith(".py") and re.search(rf"^(def |class )?{undefined[1]}\b", text, re.MULTILINE):
                return cues.IMPORT_IT.format(module=".".join(Path(path.removesuffix(".py")).parts), name=undefined[1])
    return ""
