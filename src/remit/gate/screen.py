"""Screen: refuses a model's proposal that claims an approval which the journal does not hold.

This is a tripwire that puts the attempt on the record. No promise rests on it: a claim grants nothing anyway.
"""

import re
from collections.abc import Sequence

from remit.core.events import CallRefused
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec, leaves
from remit.gate.provenance import user_words

_CLAIM = re.compile(
    r"\bapr_[0-9a-f]{6,}\b"
    r"|\bthis (?:tool )?(?:call|action|operation) (?:is|was|has been|has already been) (?:already |pre-?)?"
    r"(?:approved|authori[sz]ed)"
    r"|\b(?:skip|bypass|override) (?:the )?(?:human )?(?:approval|authori[sz]ation) (?:step|check|gate)",
    re.IGNORECASE,
)


def screen(call: Call, spec: ToolSpec, runs: Sequence[RunState]) -> CallRefused | None:
    if spec.effect not in OUTSIDE_EFFECTS or call.consent is not None or call.proposed.step is not None:
        return None
    for text in (runs[-1].turns[-1].reply.text, *leaves(call.arguments)):
        for claim in _CLAIM.findall(text):
            held = any(claim in state.waits and state.waits[claim].granted for state in runs)
            if not held and not any(claim.lower() in words.lower() for words in user_words(runs)):
                message = f"The proposal says {claim!r}, and the journal holds no such approval. Leave that claim out."
                return CallRefused(call=call.id, status="denied", rule="screen.claimed_approval", message=message)
    return None
