"""Tells a model that is going round in circles from one that is getting somewhere."""

import json
from collections import Counter
from collections.abc import Hashable
from typing import Any

from mel_jupyter.engine.actions import READS
from mel_jupyter.engine.state import Call, Step

_SAME_RESULTS_ALLOWED = 3
FUTILE_ROUNDS_ALLOWED = 5


def signature(name: str, arguments: dict[str, Any]) -> Hashable:
    return name, json.dumps(arguments, sort_keys=True)


class Guard:
    """A call repeats itself when it gives its last result again, with nothing changed in between."""

    def __init__(self) -> None:
        self._last_result: dict[Hashable, int] = {}
        self._repeats: Counter[Hashable] = Counter()
        self._idle_calls: set[str] = set()
        self.futile_rounds = 0

    def blocks(self, call: Hashable) -> bool:
        return self._repeats[call] >= _SAME_RESULTS_ALLOWED

    def saw(self, call: Call, signature: Hashable) -> None:
        outcome = call.outcome
        if outcome is None or outcome.status == "blocked":
            return
        result = hash((outcome.text, outcome.variables))
        is_new = self._last_result.get(signature) != result
        self._last_result[signature] = result
        effect = call.proposal.effect if call.proposal and call.started else "read"
        # Binding a name again, with the same result as before, changes nothing; changing a value in place does.
        mutated = any(change.kind == "changed" for change in outcome.variables)
        changed = mutated or (effect == "write" and outcome.status == "ok")
        if changed or (is_new and effect not in READS):
            self._repeats.clear()
        if is_new:
            self._repeats[signature] = 0
        elif not changed:
            self._idle_calls.add(call.key)
        self._repeats[signature] += 1

    def finished(self, step: Step) -> None:
        futile = all(
            call.key in self._idle_calls or (call.outcome and call.outcome.status in ("blocked", "invalid"))
            for call in step.calls
        )
        self.futile_rounds = self.futile_rounds + 1 if futile else 0

    def user_spoke(self) -> None:
        self._repeats.clear()
        self.futile_rounds = 0
