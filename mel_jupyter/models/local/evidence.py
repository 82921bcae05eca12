"""Whether what really ran can count as having done a step. The model is not asked: it says yes too readily."""

import ast
import re
from collections.abc import Sequence

from mel_jupyter.engine.actions import READS
from mel_jupyter.engine.messages import ToolResult
from mel_jupyter.models.local import cues, modules
from mel_jupyter.models.local.blocks import arguments_of
from mel_jupyter.models.local.plans import Step
from mel_jupyter.models.local.previews import TABLES, files_named

# What run_python adds to a snippet's output when it drew or changed something.
_NOTE = re.compile(r"^\[(\d+ figures? shown|(made|rebound|changed) \w+:|\w+: deleted).*\]$", re.MULTILINE)
_SAME = re.compile(r"^\[(rebound \w+: same values|\w+: nothing changed)\]$", re.MULTILINE)
_CHANGES_NOTHING = ("print(", "import ", "from ", "importlib.reload(")
_IN_PLACE = re.compile(r"(in \w+, )?(fill|replace|rename|add (a|the) (\w+ )?column) (?!.*\.\w)", re.IGNORECASE)
"""A new variable of the model's own is only a preparation for such a step."""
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
_KEPT_IN = re.compile(
    r"\b(?:keep|load|put|read|select|stor)\w* .* (?:as|in|into) (?!(?:it|is|order|place|memory|there)\b)([a-z]\w*)\.?$",
    re.IGNORECASE,
)


def claims_a_change(answer: str) -> bool:
    return bool(_CLAIM.search(answer))


def name_asked_for(title: str, scene: str) -> str:
    """A cue that repeats it, as the model prefers names of its own."""
    if found := _NEW_NAME.search(title):
        return cues.NAME_IT.format(name=found[1])
    found = None if "column" in title else _KEPT_IN.search(title)
    return cues.ASSIGN_TO.format(name=found[1]) if found and not re.search(rf"\b{found[1]}\b", scene) else ""


def shortfall(step: Step, results: Sequence[ToolResult]) -> str | None:
    """A cue that says what is lacking, or None if these results may have done the step."""
    if results[-1].status != "ok":
        return cues.RETRY.format(title=step.title)
    good = [result for result in results if result.status == "ok"]
    if step.kind == "tell":
        is_done = _shows(results[-1]) or _saves(results[-1], step.title)
        return None if is_done else cues.NOTHING_SHOWN.format(title=step.title)
    if step.kind == "any":
        return None
    if _was_in_vain(results[-1]):
        return None if sum(map(found_nothing_to_change, good)) > 1 else cues.SAME_AS_BEFORE.format(title=step.title)
    if not any(map(may_change, good)):
        cue = cues.NOT_KEPT if results[-1].call.name == "run_python" and _printed(results[-1]) else cues.NOTHING_CHANGED
        return cue.format(title=step.title)
    made = [name for result in good for name in variables_made(result)]
    only_made = made and len(made) == sum(len(_NOTE.findall(result.text)) for result in good)
    if only_made and _IN_PLACE.match(step.title) and not any(name in step.title for name in made):
        return cues.GO_ON.format(title=step.title)
    touched = " ".join(result.call.arguments for result in good if result.effect not in READS)
    for file in files_named(step.title):
        # A module is imported by its stem.
        if re.split(r"[\\/]", file)[-1].removesuffix(".py") not in touched:
            return cues.FILE_UNTOUCHED.format(file=file, title=step.title)
    return None


def found_nothing_to_change(result: ToolResult) -> bool:
    """As when there are no gaps to fill. It takes two of these to be believed, and a warning speaks against it."""
    return _was_in_vain(result) and not re.search(r"^\w+(Error|Warning):", result.text, re.MULTILINE)


def _was_in_vain(result: ToolResult) -> bool:
    """Whether a snippet wrote to the data, and the kernel found it the same as before."""
    rest, count = _SAME.subn("", result.text)
    wrote_a_file = files_named(result.call.arguments.replace('\\"', '"'))
    return result.status == "ok" and bool(count) and not _NOTE.search(rest) and not wrote_a_file


def variables_made(result: ToolResult) -> dict[str, str]:
    return dict(re.findall(r"^\[made (\w+): (.*)\]$", result.text, re.MULTILINE))


def _shows(result: ToolResult) -> bool:
    if result.call.name == "read_file":
        return not str(arguments_of(result.call).get("path")).lower().endswith(TABLES)
    return result.effect != "write" and (_printed(result) or drew(result))


def drew(result: ToolResult) -> bool:
    return result.status == "ok" and "shown to the user]" in result.text


def _saves(result: ToolResult, title: str) -> bool:
    """An order to save a file can be planned as a question."""
    code = str(arguments_of(result.call).get("code"))
    return any(re.search(rf"\.(to_|write|save)\w*\(.{re.escape(file)}", code) for file in files_named(title))


def _printed(result: ToolResult) -> bool:
    return _NOTE.sub("", _SAME.sub("", result.text)).strip() not in ("", "(no output)")


def may_change(result: ToolResult) -> bool:
    if result.call.name != "run_python" or _NOTE.search(result.text):
        return result.effect not in READS
    if isinstance(tree := modules.parsed(str(arguments_of(result.call).get("code"))), SyntaxError):
        return True  # It ran, so it holds magics.
    statements = tree.body
    if statements and isinstance(statements[-1], ast.Expr) and _printed(result):
        statements.pop()  # Its value was shown, and not kept.
    return not all(ast.unparse(statement).startswith(_CHANGES_NOTHING) for statement in statements)
