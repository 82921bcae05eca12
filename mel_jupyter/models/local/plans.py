"""A plan is the request itself, cut into steps. The model chooses the cuts, so it cannot invent or lose a step."""

import re
from dataclasses import dataclass
from typing import Literal, cast

from mel_jupyter.models.local.blocks import literal
from mel_jupyter.models.local.client import Ask

Kind = Literal["do", "tell", "chat", "any"]
"""Change something; find something out; reply with no tool; or unknown, as the user worded the step later."""

_LONGEST_CUT_REQUEST = 800
_JOINT = re.compile(
    r"((?:(?<=[.?!;:])\s+|,\s+|\s*\n\s*|\s+(?=(?:and|then)\s))"
    r"(?:(?:\d+[.)]|[-*]|(?:and|then|also|next|finally|after that),?)\s+)*)",
    re.IGNORECASE,
)
_FIRST_BULLET = re.compile(r"^\s*(\d+[.)]|[-*])\s+")
_QUESTION = re.compile(r"(?!(can|could|would|will|please|mind)\b).*\?", re.IGNORECASE)
"""Never taken as an order, as the harness would then press the model to change something."""
_DRAWING = re.compile(r"\b(\w*plot|chart|graph|histogram|scatter|draw|figure)\b", re.IGNORECASE)
_STYLING = re.compile(
    r"(?!plot|chart|graph|draw).*(\b(titled?|label\w*|legend|ax[ie]s|colou?r\w*|grid|bins)|\.(png|pdf|svg|jpe?g))\b",
    re.IGNORECASE,
)
"""A figure is closed when its snippet ends, so what is done to it cannot be a step of its own."""
_CUT = ' | "\\n" kind'
_LINE = re.compile(r"^(do|tell|chat): (.+)$", re.MULTILINE)

_SYSTEM = """\
Split the request into its steps, one a line. Background and details stay on the line of their step.
do: changes data or a file, or draws
tell: reports something about the user's data or files
chat: general knowledge, or explains an error"""
_EXAMPLES = {
    "Which of the cars is heaviest? Weight is in kg.": "tell: Which of the cars is heaviest? Weight is in kg.",
    "In log, drop empty rows, keep the mean of a and b in m, then say how big m is and chart it.": (
        "do: In log, drop empty rows\ndo: keep the mean of a and b in m\ntell: say how big m is\ndo: chart it."
    ),
    "parse in io.py crashes, or hangs. Can you fix it?": "do: parse in io.py crashes, or hangs. Can you fix it?",
    "What is a p-value?": "chat: What is a p-value?",
    "and the lowest": "tell: and the lowest",
    "why did my cell crash": "chat: why did my cell crash",
    "ok great": "chat: ok great",
    "Plot t, in red and with a legend. Also, how many rows has it?": (
        "do: Plot t, in red and with a legend.\ntell: how many rows has it?"
    ),
}


@dataclass(frozen=True)
class Step:
    kind: Kind
    title: str


def ask_for_plan(request: str, *, may_chat: bool) -> Ask:
    chat = [{"role": "system", "content": _SYSTEM}]
    for example, plan in _EXAMPLES.items():
        chat += [{"role": "user", "content": example}, {"role": "assistant", "content": plan}]
    if not can_be_cut(request):
        half = _LONGEST_CUT_REQUEST // 2
        request = request if len(request) <= 2 * half else f"{request[:half]} … {request[-half:]}"
        grammar = 'root ::= "tell"' + ' | "do"' * (not _QUESTION.fullmatch(request.strip())) + ' | "chat"' * may_chat
        return Ask([*chat, {"role": "user", "content": request}], grammar)
    first, *rest = [_one_line(piece) for piece in _JOINT.split(_FIRST_BULLET.sub("", request).strip())]
    pairs = list(zip(rest[::2], rest[1::2], strict=True))
    choices, drawing = [], bool(_DRAWING.search(first))
    for joint, clause in pairs:
        is_styling = drawing and bool(_STYLING.match(clause))
        drawing = is_styling or bool(_DRAWING.search(clause))
        choices.append(f"({literal(joint)}{'' if is_styling else _CUT}) {literal(clause)}")
    whole = first + "".join(rest)
    grammar = f"root ::= kind {literal(first)} {' '.join(choices)}" + f" | {literal('chat: ' + whole)}" * may_chat
    return Ask([*chat, {"role": "user", "content": whole}], f'{grammar}\nkind ::= "do: " | "tell: "')


def can_be_cut(request: str) -> bool:
    """Copying a long request would be slow, and code in a request must keep its lines."""
    laid_out = "```" in request or re.search(r"\n[ \t]+\S", request)
    return len(request) <= _LONGEST_CUT_REQUEST and not laid_out and bool(_JOINT.search(request.strip()))


def plan_text(request: str, completion: str) -> str:
    """What is kept, as the reply's thinking."""
    return completion if can_be_cut(request) else f"{completion}: {_one_line(request).strip()[:200]}"


def steps_in(plan: str) -> list[Step]:
    return [Step(cast(Kind, kind), title.strip()) for kind, title in _LINE.findall(plan) if title.strip()]


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
