"""The `%mel` commands."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from IPython.display import display

from mel_jupyter.engine import events as e
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.undo import Direction
from mel_jupyter.options import Parser, split_words, suggestion, typed_path
from mel_jupyter.session import config, doctor, export, play, preview, schedules, turns
from mel_jupyter.session.driver import Driver
from mel_jupyter.session.revert import can_revert, describe, revert
from mel_jupyter.session.session import Session, current_session
from mel_jupyter.settings import Settings
from mel_jupyter.store.rules import Rules
from mel_jupyter.view.runs import Listed, listed, runs_bundle

_RUNS_SEARCHED = 200


def _choose(session: Session, name: str | None, purpose: str, *fits: Callable[[RunState], bool]) -> Driver:
    """The named run, or the latest that passes the first of `fits` that any run passes."""
    if name:
        return session.runs.named(name)
    for fit in fits or (bool,):
        for state in filter(fit, islice(session.runs.latest(), _RUNS_SEARCHED)):
            return session.runs.driver(state.id)
    raise MelError(
        f"This notebook has no run to {purpose}. `%mel runs` lists the workspace's runs; name one by its id."
    )


def _resume(session: Session, given: Namespace) -> None:
    newer_requests: set[str] = set()

    def is_left_over(state: RunState) -> bool:
        """Not where its cell was run again, as resuming it would do the job twice."""
        made_again = state.started.prompt in newer_requests
        newer_requests.add(state.started.prompt)
        return not (made_again or state.active or state.status == "completed")

    session.resume(_choose(session, given.run, "resume", is_left_over, bool), auto=given.auto)


def _runs(session: Session, given: Namespace) -> None:
    ids, rows = session.kit.store().ids(), list[Listed]()
    for run in ids[: max(0, given.last)]:
        try:
            if state := session.runs.state(run):
                rows.append(session.kit.on_loop(partial(listed, state)))
        except MelError as error:
            print(error)
    display(runs_bundle(rows, len(ids)), raw=True)


def _show(session: Session, given: Namespace) -> None:
    session.show(_choose(session, given.run, "show"))


def _revert(direction: Direction, session: Session, given: Namespace) -> None:
    if direction == "redo" and not given.run:
        # Undos go from the newest run back, so the one to redo is the one that was undone last.
        undone = [state for state in islice(session.runs.latest(), _RUNS_SEARCHED) if state.undone]
        given.run = max(undone, key=lambda state: state.updated).id if undone else None
    driver = _choose(session, given.run, direction, lambda state: can_revert(state, direction))
    if not driver.state.active and not can_revert(driver.state, direction):
        raise MelError(f"Run {driver.state.id} has nothing to {direction}.")
    result = session.perform(driver, partial(revert, direction=direction))
    assert isinstance(result, e.Reverted)
    print(describe(result))


def _context(session: Session, given: Namespace) -> None:
    print(preview.next_request(session))


def _compact(session: Session, given: Namespace) -> None:
    runs = session.runs.since_summary(session.conversation.current())
    if not any(run.steps for run in runs):
        raise MelError("There is no conversation to summarise yet.")
    driver = session.runs.driver(runs[-1].id)
    session.perform(driver, partial(turns.summary, history=runs[:-1]))
    summary = driver.state.summary
    assert summary is not None
    print(f"The conversation is now this summary:\n\n{summary.text}")


def _export(session: Session, given: Namespace) -> None:
    export.export(session, _choose(session, given.run, "export"), given.output, alone=bool(given.run))


def _play(session: Session, given: Namespace) -> None:
    play.play(session, given.file, step=given.step)


def _rules(session: Session, given: Namespace) -> None:
    rules = Rules(session.kit.workspace().root)
    if given.revoke:
        if given.number is None:
            raise MelError("Say which rule: `%mel rules revoke N`.")
        print(f"Revoked {rules.revoke(given.number).removeprefix('command:')}")
        return
    lines = [f"{number}. {rule.removeprefix('command:')}" for number, rule in enumerate(rules.all(), 1)]
    print("\n".join(lines) or "No command is always allowed in this workspace.")


def _clean(session: Session, given: Namespace) -> None:
    if given.keep < 0:
        raise MelError("--keep needs a number of 0 or more.")
    runs, freed = session.kit.store().clean(given.keep)
    print(f"Deleted {runs} runs, and freed {freed / 1e6:.1f} MB.")


@dataclass(frozen=True)
class _Command:
    usage: str
    help: str
    action: Callable[[Session, Namespace], object]
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)

    def parser(self, name: str) -> Parser:
        parser = Parser(f"%mel {name}")
        for flags, keywords in self.arguments.items():
            parser.add_argument(*flags.split(), **keywords)
        return parser


_RUN: dict[str, dict[str, Any]] = {"run": {"nargs": "?"}}
_FLAG = {"action": "store_true"}
_COMMANDS = {
    "resume": _Command("[RUN] [--auto]", "continue a run, also after a restart", _resume, {**_RUN, "--auto": _FLAG}),
    "runs": _Command("[--last N]", "the run log", _runs, {"--last": {"type": int, "default": 20}}),
    "show": _Command("[RUN]", "draw a run again", _show, _RUN),
    "undo": _Command("[RUN]", "take back a run's changes to files and variables", partial(_revert, "undo"), _RUN),
    "redo": _Command("[RUN]", "reapply them", partial(_revert, "redo"), _RUN),
    "context": _Command("", "what the next request would send, with sizes", _context),
    "compact": _Command("", "summarise the conversation now", _compact),
    "export": _Command(
        "[RUN] [-o FILE]",
        "code (a cell, .py, .ipynb), the record (.html) or a recording (.jsonl)",
        _export,
        {**_RUN, "-o --output": {"type": typed_path}},
    ),
    "play": _Command(
        "FILE [--step]", "show a recording; executes nothing", _play, {"file": {"type": typed_path}, "--step": _FLAG}
    ),
    "rules": _Command(
        "[revoke N]",
        "commands that are always allowed",
        _rules,
        {"revoke": {"nargs": "?", "choices": ["revoke"]}, "number": {"nargs": "?", "type": int}},
    ),
    "config": _Command(
        "[KEY=VALUE] [--save]",
        "show or change settings",
        lambda session, given: config.configure(session.kit, given.pairs, save=given.save),
        {"pairs": {"nargs": "*"}, "--save": _FLAG},
    ),
    "doctor": _Command("", "check the model, the kernel and the page", lambda session, _: doctor.examine(session)),
    "clean": _Command(
        "--keep N", "delete all but the newest N runs", _clean, {"--keep": {"type": int, "required": True}}
    ),
    "schedule": _Command(
        "[remove ID]",
        "list schedules; `%%mel schedule --every 15m` or `--cron` makes one",
        lambda session, given: schedules.manage(given.id if given.remove else None),
        {"remove": {"nargs": "?", "choices": ["remove"]}, "id": {"nargs": "?", "default": ""}},
    ),
}


def execute(line: str, cell: str | None) -> None:
    name, *words = split_words(line) or ["help"]
    if cell is not None and cell.strip():
        if name != "schedule":
            raise MelError(f"Only `%%mel schedule` takes a cell. Write `%mel {name}`, with one percent sign.")
        schedules.create(current_session(), line.strip().removeprefix(name), cell)
    elif name in ("help", "-h", "--help"):
        print("Write %%agent and a request to run the agent; %%agent? lists its options.\n")
        for name, command in _COMMANDS.items():
            print(f"%mel {name} {command.usage}".ljust(36) + command.help)
    else:
        run_command(current_session(), name, words)


def run_command(session: Session, name: str, words: list[str]) -> None:
    if name not in _COMMANDS:
        raise MelError(f"%mel has no command {name}. {suggestion(name, list(_COMMANDS))}")
    _COMMANDS[name].action(session, _COMMANDS[name].parser(name).parse(words))


def completions(line: str) -> list[str] | None:
    _, name, *rest = [*line.split(), ""] if line[-1].isspace() else line.split()
    if not rest:
        return list(_COMMANDS)
    if name == "config" and not rest[-1].startswith("-"):
        return [f"{key}=" for key in Settings.model_fields]
    if name in _COMMANDS and rest[-1].startswith("-"):
        return (schedules.PARSER if name == "schedule" else _COMMANDS[name].parser(name)).flags
    return None
