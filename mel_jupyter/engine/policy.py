"""Which actions run, which ask first, and which do not run at all."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from mel_jupyter.engine.actions import READS, Proposal
from mel_jupyter.engine.state import RunState

Decision = Literal["allow", "ask", "suggest", "plan_first"]


class StandingRules(Protocol):
    """Approved commands, which outlast the run."""

    def __contains__(self, rule: str) -> bool: ...

    def add(self, rule: str) -> None: ...


@dataclass
class Policy:
    """The rights that the user gave in this kernel. They are never read from a journal, which anyone could write."""

    standing: StandingRules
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
        return "allow" if self.auto or self._covers(proposal) else "ask"

    def always_allow(self, proposal: Proposal) -> None:
        if proposal.rule:
            self.granted.add(proposal.rule)
            if proposal.effect == "command":
                self.standing.add(proposal.rule)

    def _covers(self, proposal: Proposal) -> bool:
        rule = proposal.rule
        return rule is not None and (rule in self.granted or (proposal.effect == "command" and rule in self.standing))
