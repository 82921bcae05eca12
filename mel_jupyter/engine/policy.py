"""Which actions run, which ask first, and which do not run at all."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from mel_jupyter.engine.actions import READS, Proposal
from mel_jupyter.engine.state import RunState

Decision = Literal["allow", "ask", "suggest", "plan_first"]


class Rules(Protocol):
    def __contains__(self, rule: str, /) -> bool: ...

    def add(self, rule: str, /) -> None: ...


@dataclass
class Policy:
    """The rights that the user gave in this kernel. They are never read from a journal, which anyone could write."""

    standing: Rules
    """Approved commands, which outlast the run."""
    auto: bool = False
    granted: set[str] = field(default_factory=set)

    def decide(self, proposal: Proposal, state: RunState) -> Decision:
        if proposal.effect == "read":
            return "allow"
        if proposal.effect not in READS:
            if state.started.mode == "ask":
                return "suggest"
            if state.started.mode == "plan" and not state.plan_approved:
                return "plan_first"
        return "allow" if self.auto or (proposal.rule and proposal.rule in self._rules_for(proposal)) else "ask"

    def always_allow(self, proposal: Proposal) -> None:
        if proposal.rule:
            self._rules_for(proposal).add(proposal.rule)

    def _rules_for(self, proposal: Proposal) -> Rules:
        return self.standing if proposal.effect == "command" else self.granted
