"""Keeps secrets, and with `share=schema` all data values, out of what is said about the notebook."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any, Literal

from mel_jupyter.engine.secrets import PLACEHOLDER, is_secret_name, secrets_in

Share = Literal["schema", "samples"]
_LONGEST = 10_000
_TOKEN = re.compile(
    r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|hf_|gsk_|xox[a-z]-|AKIA|AIza|eyJ)(?=[\w.-]*[\dA-Z])[\w.-]{16,}"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
    r"|(?<![\w+/])(?=[a-zA-Z\d]*\d)(?=[a-zA-Z\d]*[a-z])(?=[a-zA-Z\d]*[A-Z])[a-zA-Z\d]{32,}"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+(?=@)")
_QUOTED = r"""[rbfu]{0,2}(?:(?P<triple>"{3}|'{3})(?s:.*?)(?:(?P=triple)|\Z)|"(?:\\.|[^"\n])*"?|'(?:\\.|[^'\n])*'?)"""
_NAMED_LITERAL = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]+)(?:["']\]?\s*[:=,]|\s*(?::\s*\w+\s*)?=)\s*(?=(?P<value>\([^()]*\)|{_QUOTED}))"""
)
_NAMED_WORD = re.compile(r"""(?<![\w-])(?P<name>[\w-]+)=(?=(?P<value>[^\s&;"',()]+))""")
_ENV_MAGIC = re.compile(r"%(?:set_)?env\s+(?P<name>\w+)[ =]+(?P<value>.+)")


def is_secret(name: object) -> bool:
    if type(name) is not str:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name[:200])
    return is_secret_name(words) or words.lower() in ("authorization", "pwd", "pw")


def without_secrets(text: str) -> str:
    """Blank out whatever is named like a secret or shaped like one, in code or in a value."""
    spans = sorted(
        found.span("value")
        for pattern in (_NAMED_LITERAL, _NAMED_WORD, _ENV_MAGIC)
        for found in pattern.finditer(text)
        if is_secret(found["name"])
    )
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], PLACEHOLDER]
        position = max(position, end)
    text = "".join([*pieces, text[position:]])
    return _TOKEN.sub(PLACEHOLDER, _URL_PASSWORD.sub(rf"\1{PLACEHOLDER}", text))


def secret_values(variables: Mapping[str, Any]) -> list[str]:
    """The secrets that string variables hold, and the entries of dicts such as `config` and `headers`."""
    named = list(variables.items())
    for value in variables.values():
        if type(value) is dict:
            named.extend(islice(value.items(), 50))  # In one go, as another thread may be changing it.
    found = []
    for name, value in named:
        if type(name) is not str or type(value) is not str or not 4 <= len(value) <= _LONGEST:
            continue
        if is_secret(name) and _is_credential(name.lower(), value.strip()):
            found.append(value.strip())
        if "://" in value:
            found += secrets_in({"": value})
    return found


def _is_credential(name: str, value: str) -> bool:
    """These are blanked out of everything, which for `sort_key = "passenger_id"` would blind the model."""
    if re.search(r"passw|passphrase|pwd?$|authorization", name):
        return not value.startswith("/")
    if re.search(r"\s", value):
        return False
    if re.search(r"secret|api_?key|(^|_)pass$", name) or _TOKEN.search(value):
        return True
    unbroken = re.findall(r"[a-zA-Z\d]{12,}", value) if re.search(r"keys?$", name) else [value]
    return any(len(run) >= 12 and re.search(r"\d", run) for run in unbroken)


class _Blanker(ast.NodeTransformer):
    def __init__(self, labels: Collection[str]) -> None:
        self.labels = labels

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        harmless = node.value is None or (isinstance(node.value, str) and node.value in self.labels)
        return node if harmless else ast.Constant(...)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return ast.Constant(...)


def parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return None


def without_literals(code: str, labels: Collection[str]) -> str:
    """Python with no comments, and `...` for each literal but the column names in `labels`."""
    tree = parse(code)
    try:
        return ast.unparse(_Blanker(labels).visit(tree)) if tree else "..."
    except RecursionError:
        return "..."


def columns_asked_for(code: str, frames: Collection[str]) -> set[str]:
    """The `grade` of `df["grade"]`, which is schema even where the frame has no such column."""
    tree = parse(code)
    return {
        node.slice.value
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Subscript)
        and isinstance(node.value, ast.Name)
        and node.value.id in frames
        and isinstance(node.slice, ast.Constant)
        and isinstance(node.slice.value, str)
    }
