"""A run's options, and how they are typed after a magic or on the command line."""

import argparse
import difflib
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from mel_jupyter.errors import MelError

_WORD = re.compile(r"""\s*((?:"[^"]*"|'[^']*'|\S)+)""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_OPTION = re.compile(r"--?[A-Za-z][\w-]*(=.*)?", re.DOTALL)


@dataclass(frozen=True)
class Options:
    model: str | None = None
    auto: bool = False
    auto_headless: bool = False
    ask: bool = False
    plan: bool = False
    with_: tuple[str, ...] = ()
    out: str | None = None
    new: bool = False
    fresh: bool = False
    as_: str | None = None
    background: bool = False
    max_steps: int | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "with_", (self.with_,) if isinstance(self.with_, str) else tuple(self.with_))
        if self.ask and self.plan:
            raise MelError("--ask changes nothing and --plan leads to changes. Use one of them.")
        if self.out is not None and not self.out.isidentifier():
            raise MelError(f"--out needs a variable name, and {self.out!r} is not one.")
        if self.max_steps is not None and self.max_steps < 1:
            raise MelError("--max-steps needs a number of 1 or more.")
        if self.budget is not None and not 0 <= self.budget < float("inf"):
            raise MelError("--budget needs an amount of US dollars, such as 0.50.")

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        names = [field.name for field in fields(cls)]
        given = {f"{name}_" if name in ("with", "as") else name: value for name, value in keywords.items()}
        if unknown := [name for name in given if name not in names]:
            raise MelError(f"There is no option {unknown[0]}. {suggestion(unknown[0], names)}")
        return cls(**given)

    @classmethod
    def from_parsed(cls, parsed: argparse.Namespace) -> "Options":
        return cls(**{field.name: getattr(parsed, field.name) for field in fields(cls)})


def suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."


class Parser(argparse.ArgumentParser):
    """Raises `MelError` in place of exiting, and suggests what a mistyped option might have been."""

    def __init__(self, prog: str, *, add_help: bool = False, **keywords: Any) -> None:
        super().__init__(prog, add_help=add_help, allow_abbrev=False, **keywords)

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        raise MelError(f"{self.prog}: {message}.")

    def parse(self, words: list[str]) -> argparse.Namespace:
        for word in words[: words.index("--") if "--" in words else None]:
            if _OPTION.fullmatch(word) and (flag := word.partition("=")[0]) not in self.flags:
                hint = suggestion(flag, self.flags) if self.flags else "It takes none."
                raise MelError(f"{self.prog} has no option {flag}. {hint}")
        return self.parse_args(words)

    def parse_leading(self, line: str) -> tuple[argparse.Namespace, str]:
        """Read the options at the start of `line`. The rest comes back exactly as it was typed."""
        words: list[str] = []
        position, wants_value = 0, False
        while match := _WORD.match(line, position):
            word = _unquote(match[1])
            if not wants_value and not _OPTION.fullmatch(match[1]):
                position = match.end() if match[1] == "--" else position
                break
            action = None if wants_value else self._option_string_actions.get(word)
            words.append(word)
            position, wants_value = match.end(), action is not None and action.nargs != 0
        return self.parse(words), line[position:].lstrip()


def split_words(line: str) -> list[str]:
    """Quotes group words. A backslash is plain, so that Windows paths work."""
    return [_unquote(word) for word in _WORD.findall(line)]


def typed_path(text: str) -> Path:
    if "\0" in text:
        raise MelError(f"{text!r} is not a path, as it holds a NUL character. Type it again.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises on `~$book.xlsx`)


def _unquote(word: str) -> str:
    return _QUOTED.sub(lambda match: match[1] or match[2] or "", word)


def run_parser(prog: str, **keywords: Any) -> Parser:
    parser = Parser(prog, **keywords)
    add = parser.add_argument
    add("-m", "--model", metavar="SPEC", help="the model, such as anthropic:NAME, local or replay:FILE")
    add("--auto", action="store_true", help="act without asking for approval")
    add("--auto-headless", action="store_true", help="as --auto, but only under nbconvert or papermill")
    add("--ask", action="store_true", help="answer, and change nothing")
    add("--plan", action="store_true", help="act only once the task list is approved")
    add("--with", dest="with_", action="append", default=[], metavar="NAME", help="attach a variable or a file")
    add("--out", metavar="NAME", help="bind the run to a variable")
    add("--new", action="store_true", help="start a new conversation")
    add("--fresh", action="store_true", help="ask the model even where a recorded reply matches")
    add("--as", dest="as_", metavar="AGENT", help="use the agent in agents/AGENT.md")
    add("--background", action="store_true", help="give the kernel back at once")
    add("--max-steps", type=int, metavar="N", help="pause at this many round-trips")
    add("--budget", type=float, metavar="USD", help="pause before spending more than this")
    return parser
