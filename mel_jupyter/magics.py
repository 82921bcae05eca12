"""`%%agent`, `%agent` and `%mel`: read what the user typed, and call the session."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from tokenize import TokenInfo
from typing import Any, Self

from IPython.core.inputtransformer2 import EscapedCommand, cell_magic
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand

from mel_jupyter.options import Options, run_parser

_LULL_SECONDS = 0.05
_AGENT = run_parser(
    "%%agent",
    usage="%%%%agent [options]\n       The request, on the lines below.\n\n       %%agent [options] the request",
    description="Have the agent work on this notebook. The request is sent exactly as typed. See also %mel.",
)


@no_var_expand
def agent(line: str, cell: str | None = None) -> None:
    from mel_jupyter.session.session import current_session

    parsed, rest = _AGENT.parse_leading(line)
    prompt = "\n".join(part for part in (rest, cell) if part).strip("\n")
    current_session().start(prompt, Options.from_parsed(parsed))


@no_var_expand
def mel(line: str, cell: str | None = None) -> None:
    """Resume, list, undo and export runs, and change settings. `%mel` alone lists the commands."""
    from mel_jupyter.session.commands import execute

    execute(line, cell)


class _AgentLine(EscapedCommand):
    """Takes `%agent why?` before IPython reads its last character as a call for help."""

    priority = 1

    @classmethod
    def find(cls, tokens_by_line: Sequence[Sequence[TokenInfo]]) -> Self | None:
        ours = [line for line in tokens_by_line if line and line[-1].line.lstrip().startswith("%agent ")]
        found: Self | None = super().find(ours)  # type: ignore[no-untyped-call]
        return found


def _keep_prompt_as_typed(lines: list[str]) -> list[str]:
    """Runs before IPython's own clean-ups, which would strip `>>>` from the prompt and split it at a quote."""
    typed = lines[next((index for index, line in enumerate(lines) if line.strip()), 0) :]
    if typed and typed[0].split()[:1] in (["%%agent"], ["%%mel"]):
        return list(cell_magic(typed))
    if typed and typed[0].startswith("%agent ") and not "".join(typed[1:]).strip():
        return [f"get_ipython().run_line_magic('agent', {typed[0].removeprefix('%agent ').strip()!r})\n"]
    return lines


def _complete_agent(shell: InteractiveShell, event: Any) -> list[str] | None:
    return _AGENT.flags if event.symbol.startswith("-") else None


def _complete_mel(shell: InteractiveShell, event: Any) -> list[str] | None:
    from mel_jupyter.session.commands import completions

    return completions(event.line)


def _wait_for_a_lull() -> None:
    """Python runs one thread at a time, so importing beside a busy cell would halve that cell's speed."""
    while True:
        before = time.process_time()
        time.sleep(_LULL_SECONDS)
        if time.process_time() - before < _LULL_SECONDS / 5:
            return


def _warm_up() -> None:
    # Any failure here comes again, with its message, when the first cell needs the same thing.
    with suppress(Exception):
        _wait_for_a_lull()
        from mel_jupyter.session.session import warm_up

        _wait_for_a_lull()
        warm_up()


def install(shell: InteractiveShell) -> None:
    agent.__doc__ = _AGENT.format_help()
    for magic in (agent, mel):
        shell.register_magic_function(magic, "line_cell")
    transformers = shell.input_transformer_manager
    if _AgentLine not in transformers.token_transformers:
        transformers.token_transformers.append(_AgentLine)
        transformers.cleanup_transforms.insert(0, _keep_prompt_as_typed)
        shell.set_hook("complete_command", _complete_agent, re_key=r"\s*%%?agent\s")
        shell.set_hook("complete_command", _complete_mel, re_key=r"\s*%%?mel\s")
    # The user is about to type a request, which is time enough for the slow imports.
    threading.Thread(target=_warm_up, name="mel-warm-up", daemon=True).start()
