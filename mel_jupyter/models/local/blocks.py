"""A small model writes Markdown code blocks far better than escaped JSON, so each tool call is one block."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mel_jupyter.engine.messages import ToolCall, ToolSpec

# The block's tag, and the argument that its body fills.
_PLAIN = {"run_python": ("python", "code"), "run_command": ("sh", "command"), "read_file": ("read", "path")}
WITH_FORM = frozenset({*_PLAIN, "edit_file", "write_file"})
_BLOCK = re.compile(r"```(\w+) ?([^\n]*)\n(.*)```", re.DOTALL)
_BELOW_IMPORTS = re.compile(r"import \w|from (?!__future__)\S+ import|(def|class) \w+[(:]|@\w|\w+ = ")

# Code has no comment lines: they are slow to write, and a small model can go round in them for ever.
_RULES = r"""
line ::= ([^`\n] | "`" [^`\n] | "``" [^`\n]) [^\n]* "\n" | "\n"
body ::= line+ "```"
code ::= ([ ]{0,40} [^#`\n ] [^\n]* "\n" "\n"?){1,40} "```"
path ::= [^\n` ] [^\n`]{0,200} "\n"
opening ::= ("import " | "from " | "def " | "class " | [A-Z_]+ " = ") [^\n]+ "\n"
fresh ::= "+" ("import " | "from " | "def " | "class ") [^\n]+ "\n"
added ::= ("+" [^\n]* "\n"){0,60} "```"
"""
PROSE = r"root ::= [^`\n ] ([^`] | [`] [^`])*"
"""An answer with no code block, which would read as something that ran."""


def literal(text: str) -> str:
    """`text` as a GBNF string."""
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", text) + '"'


def grammar(tools: Sequence[str], files: Mapping[str, str]) -> str:
    """One block for one of `tools`. A diff can remove only lines that stand, in that order, in one of `files`."""
    choices, rules = [], []
    for name in tools:
        if name == "edit_file":
            for number, (path, text) in enumerate(files.items()):
                lines = text.removesuffix("\n").split("\n")
                names = [f"f{number}-{index}" for index in range(len(lines))]
                rules += [
                    f"{rule} ::= {literal(f'-{line}{chr(10)}')}{following and f' {following}?'}"
                    for rule, line, following in zip(names, lines, [*names[1:], ""], strict=True)
                ]
                # An edit must match one place, so a repeated line is reached from a line above it.
                once = (rule for rule, line in zip(names, lines, strict=True) if line.strip() and text.count(line) == 1)
                if starts := " | ".join(once):
                    choices.append(f"{literal(f'diff {path}{chr(10)}')} ({starts} | fresh) added")
        elif name == "write_file":
            # Left to itself, the model begins a module with the module's name.
            empty = [path for path, text in files.items() if len(tools) == 1 and not text and path.endswith(".py")]
            choices += [f"{literal(f'write {path}{chr(10)}')} opening body" for path in empty] or ['"write " path body']
        elif name == "read_file":
            choices.append(r'"read\n" path "```"')
        elif name in _PLAIN:
            choices.append(rf'"{_PLAIN[name][0]}\n" code')
        else:
            choices.append(literal(f"call {name}\n{{") + r' [^\n]* "\n```"')
    return "\n".join([f'root ::= "```" ({" | ".join(choices)})', *rules]) + _RULES if choices else ""


def parse(block: str, files: Mapping[str, str]) -> tuple[str, dict[str, Any] | str]:
    """The tool's name and arguments. Those of a tool with no form of its own stay text, for the engine to check."""
    match = _BLOCK.fullmatch(block)
    assert match, "the grammar admits nothing else"
    tag, subject, body = match.groups()
    if tag == "call":
        return subject, body
    if tag == "write":
        return "write_file", {"path": subject.strip(), "content": body}
    if tag == "diff":
        old, new = ("\n".join(line[1:] for line in body.split("\n") if line[:1] == sign) for sign in "-+")
        old, new = (old, new) if old else _insertion(files[subject], new)
        return "edit_file", {"path": subject, "old": old, "new": new}
    name, key = next((name, key) for name, (own, key) in _PLAIN.items() if own == tag)
    return name, {key: body.strip("\n")}


def _insertion(text: str, code: str) -> tuple[str, str]:
    """An edit needs text to replace: an import goes before the file's first code, and a definition after its last."""
    lines = text.strip("\n").split("\n")
    if code.startswith(("import ", "from ")):
        first = next((index for index, line in enumerate(lines) if _BELOW_IMPORTS.match(line)), 0)
        runs, form = (lines[first : end + 1] for end in range(first, len(lines))), "{code}\n{old}"
    else:
        runs, form = (lines[start:] for start in reversed(range(len(lines)))), "{old}\n\n\n{code}"
    old = next((old for old in map("\n".join, runs) if text.count(old) == 1), text)
    return old, form.format(code=code.rstrip(), old=old)


def arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def render(call: ToolCall) -> str:
    """The block that `parse` would turn into this call, which another model may have made."""
    given = {key: str(value) for key, value in arguments_of(call).items()}
    path = given.get("path", "")
    if call.name in _PLAIN:
        tag, key = _PLAIN[call.name]
        return f"```{tag}\n{given.get(key, '')}\n```"
    if call.name == "write_file":
        content = given.get("content", "").removesuffix("\n")
        return f"```write {path}\n{content}\n```"
    if call.name == "edit_file":
        sides = (("-", given.get("old", "")), ("+", given.get("new", "")))
        return "\n".join(
            [f"```diff {path}", *(sign + line for sign, text in sides for line in text.split("\n")), "```"]
        )
    return f"```call {call.name}\n{call.arguments.strip()}\n```"


def describe(tools: Sequence[ToolSpec]) -> str:
    """For the system prompt: the tools that have no form of their own."""
    lines = [
        f"```call {tool.name}\n"
        + json.dumps({key: field.get("type", "any") for key, field in tool.parameters.get("properties", {}).items()})
        + f"\n``` {tool.description[:200]}"
        for tool in tools
        if tool.name not in WITH_FORM
    ]
    return "\n".join(["More tools, which take JSON:", *lines]) if lines else ""
