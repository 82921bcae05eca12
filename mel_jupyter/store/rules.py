"""Standing approvals. They live under MEL_HOME, where no workspace can add one."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from filelock import FileLock

from mel_jupyter.engine.record import Record
from mel_jupyter.errors import MelError
from mel_jupyter.settings import mel_home
from mel_jupyter.store.files import read_record, write_private


class Rule(Record):
    workspace: str
    rule: str


class RulesFile(Record):
    format: Literal[1] = 1
    rules: tuple[Rule, ...] = ()


class Rules:
    """Implements `engine.policy.Rules` for one workspace."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = str(workspace)
        self._path = mel_home() / "rules.json"

    def __contains__(self, rule: str) -> bool:
        return rule in self.all()

    def all(self) -> list[str]:
        return [rule.rule for rule in self._read() if rule.workspace == self._workspace]

    def add(self, rule: str) -> None:
        new = Rule(workspace=self._workspace, rule=rule)
        self._change(lambda rules: rules if new in rules else (*rules, new))

    def revoke(self, number: int) -> str:
        mine = self.all()
        if not 1 <= number <= len(mine):
            raise MelError(f"There is no rule {number}. `%mel rules` lists them.")
        gone = Rule(workspace=self._workspace, rule=mine[number - 1])
        self._change(lambda rules: tuple(rule for rule in rules if rule != gone))
        return gone.rule

    def _read(self) -> tuple[Rule, ...]:
        return (read_record(self._path, RulesFile) or RulesFile()).rules

    def _change(self, change: Callable[[tuple[Rule, ...]], tuple[Rule, ...]]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            write_private(self._path, RulesFile(rules=change(self._read())).model_dump_json(indent=1).encode())
