"""The work of runs as plain code, which does it again with no agent."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from mel_jupyter.engine.actions import Code, Diff, FileChange, Proposal
from mel_jupyter.engine.output import clip
from mel_jupyter.engine.state import Call, Message, RunState

Form = Literal["script", "cell", "notebook"]

_NOTHING = "No code ran successfully."
_CUT_SHORT = "The rest of this snippet did not run to its end, and is left out."
_FUTURE = re.compile(r"\Afrom __future__ import [\w, ]+$", re.MULTILINE)
_SHELL = """\
import sys

from IPython.terminal.interactiveshell import TerminalInteractiveShell

# Magics and top-level await need IPython. This shell shares the script's variables.
ipython = TerminalInteractiveShell.instance(user_module=sys.modules[__name__], simple_prompt=True)"""
_REDO_COMMAND = '''\
def redo_command(command):
    """Run a shell command with this Python first on the path, and stop if it fails."""
    import os
    import subprocess
    import sys

    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    options = {"stdin": subprocess.DEVNULL, "env": os.environ | {"PATH": path}}
    subprocess.run(["bash", "-c", command], check=True, **options)'''
_REDO_EDIT = '''\
def redo_edit(path, digest, changes, encoding="utf-8", last_line_ends=None):
    """Edit a file only if it is as the agent found it. Each change is (line, lines to remove, lines to add)."""
    import hashlib
    import pathlib
    import re

    file = pathlib.Path(path)
    data = file.read_bytes() if file.exists() else None
    if digest != (None if data is None else hashlib.sha256(data).hexdigest()[:12]):
        return print(f"{path} is left alone: it has this edit already, or has changed.")
    _, bom, text = re.split("^(\\ufeff?)", (data or b"").decode(encoding, "surrogateescape"))
    lines = re.findall(r"[^\\r\\n]*(?:\\r\\n|\\r|\\n)|[^\\r\\n]+", text)
    end = re.search(r"\\r\\n|\\r|\\n", text + "\\n").group()
    ended = text[-1:] in "\\r\\n" if last_line_ends is None else last_line_ends
    for line, removed, added in reversed(changes):
        lines[line - 1 : line - 1 + removed] = [new + end for new in added]
    text = "".join(lines)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((bom + (text if ended else text.removesuffix(end))).encode(encoding, "surrogateescape"))'''


@dataclass(frozen=True)
class _Block:
    code: str
    title: str | None = None
    """Set where a new task begins."""


def as_script(states: Sequence[RunState]) -> str:
    return _as_text(_blocks(states, "script"))


def as_cell(states: Sequence[RunState]) -> str:
    return _as_text(_blocks(states, "cell")).rstrip("\n")


def as_notebook(states: Sequence[RunState]) -> str:
    cells: list[dict[str, object]] = []
    for block in _blocks(states, "notebook"):
        if block.title:
            # An entity is plain text to Markdown, HTML and MathJax alike; `$` also needs a span of its own.
            title = re.sub(r"[\\`*_\[\]<>&#~$]", lambda sign: f"&#{ord(sign[0])};", block.title)
            source = "## " + title.replace("&#36;", "<span>&#36;</span>")
            cells.append({"cell_type": "markdown", "source": source})
        cells.append({"cell_type": "code", "execution_count": None, "outputs": [], "source": block.code})
    notebook = {
        "cells": [cell | {"id": f"cell-{index}", "metadata": {}} for index, cell in enumerate(cells)],
        "metadata": {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def _as_text(blocks: Sequence[_Block]) -> str:
    return "\n\n".join((f"{_comment(block.title)}\n" if block.title else "") + block.code for block in blocks) + "\n"


def _blocks(states: Sequence[RunState], form: Form) -> list[_Block]:
    helpers: dict[str, None] = {}
    blocks, last_title = [], None
    for title, proposal in _work(states):
        code, helper = _code(proposal, form)
        if form != "notebook":
            # These are valid only at the very top.
            helpers = dict.fromkeys(_FUTURE.findall(code)) | helpers
            code = _FUTURE.sub("", code).lstrip("\n")
        helpers[helper] = None
        blocks.append(_Block(code, _one_line(title) if title != last_title else None))
        last_title = title
    definitions = [_Block(helper if form == "notebook" else f"{helper}\n") for helper in helpers if helper]
    return definitions + (blocks or [_Block(_comment(_NOTHING))])


def _work(states: Sequence[RunState]) -> Iterator[tuple[str, Proposal]]:
    """What succeeded and was not undone, in the order in which it ended. With no task, the request is its title."""
    for state in states:
        requests = _requests(state)
        for call in () if state.undone else state.acts():
            proposal, outcome = call.proposal, call.outcome
            title = call.task or requests.get(call, state.started.prompt)
            if proposal and outcome and outcome.status == "ok":
                yield title, proposal
            elif proposal and outcome and outcome.finished_code:
                code = Code(language="python", text=f"{outcome.finished_code}\n{_comment(_CUT_SHORT)}")
                yield title, proposal.model_copy(update={"code": code})


def _requests(state: RunState) -> dict[Call, str]:
    """The request that each call served, as a card's Send adds further ones to a run."""
    requests: dict[Call, str] = {}
    request = state.started.prompt
    for item in state.items:
        if isinstance(item, Message) and item.said.kind == "request":
            request = item.said.text
        elif isinstance(item, Call):
            requests |= dict.fromkeys([item, *(item.child.all_calls() if item.child else ())], request)
    return requests


def _code(proposal: Proposal, form: Form) -> tuple[str, str]:
    """The code for one call, and the definitions that it needs."""
    if proposal.effect == "python" and proposal.code:
        return _snippet(proposal.code.text.strip("\n"), form)
    if proposal.effect == "command" and proposal.code:
        return f"redo_command({proposal.code.text!r})", _REDO_COMMAND
    diff, change = proposal.diff, proposal.change
    # An edit with no rule is to a private file, whose lines do not belong in shared code.
    if diff and change and proposal.rule and not diff.path.lower().endswith(".ipynb"):
        return _edit(proposal, diff, change), _REDO_EDIT
    return _comment(f"Not repeated here: {proposal.title}"), ""


def _edit(proposal: Proposal, diff: Diff, change: FileChange) -> str:
    lines = [f"redo_edit({diff.path!r}, {change.before and change.before[:12]!r}, ["]
    for hunk in diff.hunks:
        number = hunk.old_start
        for unchanged, group in groupby(hunk.lines, lambda line: line.startswith(" ")):
            marked = list(group)
            added = [line[1:] for line in marked if line.startswith("+")]
            if not unchanged:
                lines += [f"    ({number}, {len(marked) - len(added)}, [", *(f"        {new!r}," for new in added)]
                lines.append("    ]),")
            number += len(marked) - len(added)
    options = f", encoding={proposal.details['Encoding']!r}" if "Encoding" in proposal.details else ""
    ending = proposal.details.get("Last line end")
    return "\n".join([*lines, f"]{options}, last_line_ends={ending == 'added'})" if ending else f"]{options})"])


def _snippet(code: str, form: Form) -> tuple[str, str]:
    from IPython.core.inputtransformer2 import TransformerManager

    if form == "script":
        if _is_plain_python(code):
            return code, "from IPython.display import display" * bool(re.search(r"(?<![\w.])display\(", code))
        # A script has no front end to draw in.
        code = re.sub(r"(?m)^%matplotlib\b", r"# \g<0>", code)
        if _is_plain_python(code):
            return _snippet(code, form)
        return f"ipython.run_cell({_literal(_awaiting(code))}).raise_error()", _SHELL
    if form == "cell" and (code.lstrip().startswith("%%") or code[:1].isspace()):
        # Either works only at the top of a cell.
        code = TransformerManager().transform_cell(code).rstrip()
    return _awaiting(code), ""


def _is_plain_python(code: str) -> bool:
    try:
        # Following another statement, as it will in the script.
        compile("pass\n" + _FUTURE.sub("", code), "<snippet>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return "get_ipython" not in code


def _awaiting(code: str) -> str:
    """A kernel's loop is already running, so a top-level `asyncio.run(job)` has to become `await job`."""
    try:
        # Magics are blanked, which keeps every position.
        pending: list[ast.AST] = [ast.parse(re.sub(r"(?m)^[%!]", "#", code))]
    except (SyntaxError, ValueError):
        return code
    calls = []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "asyncio.run" and len(node.args) == 1:
            calls.append(node)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    lines = code.encode().splitlines(keepends=True)
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset), reverse=True):
        last = (call.end_lineno or call.lineno) - 1
        awaited = ast.unparse(ast.Await(call.args[0])).encode()
        before, after = lines[call.lineno - 1][: call.col_offset], lines[last][call.end_col_offset :]
        lines[call.lineno - 1 : last + 1] = [before + (b"(%s)" % awaited if after.strip() else awaited) + after]
    return b"".join(lines).decode()


def _literal(code: str) -> str:
    readable = "'''" not in code and code.replace("\n", "").isprintable()
    return f"r'''\n{code}\n'''" if readable else repr(code)


def _one_line(text: str) -> str:
    return clip(" ".join("".join(sign if sign.isprintable() else " " for sign in text).split()), 200)


def _comment(text: str) -> str:
    # On a file's first lines, Python would take `coding: name` for the file's encoding.
    return "# " + re.sub(r"coding(?=[:=])", "coding ", _one_line(text))
