"""What one rule says about one call."""

from typing import NamedTuple

from remit.core.events import CallRefused
from remit.core.state import Call
from remit.profiles.format import Permission
from remit.profiles.permissions import STRICTNESS


class Verdict(NamedTuple):
    decision: Permission
    rule: str
    reason: str = ""

    def refusal(self, call: Call) -> CallRefused:
        return CallRefused(call=call.id, status="denied", rule=self.rule, message=self.reason)


def strictest(verdicts: list[Verdict]) -> Verdict:
    """Of equally strict verdicts the first names the rule, and each adds its reason."""
    if len(verdicts) == 1:
        return verdicts[0]
    first = max(verdicts, key=lambda verdict: STRICTNESS[verdict.decision])
    reasons = [verdict.reason for verdict in verdicts if verdict.decision == first.decision and verdict.reason]
    return Verdict(first.decision, first.rule, " ".join(dict.fromkeys(reasons)))
