"""Authorize: the strictest of the profile's permission, the policy and the budget. Any error denies."""

from decimal import Decimal

from remit.core.results import describe_error
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec
from remit.gate.authority import Authority
from remit.gate.cedar_values import to_cedar
from remit.gate.verdict import Verdict, strictest
from remit.profiles.permissions import STRICTNESS, permission_key

_WAITS = {"question": "The agent has a question.", "sign_off": "The result needs a person's sign-off."}


def authorize(call: Call, spec: ToolSpec, state: RunState, authority: Authority) -> Verdict:
    if spec.waits_for is not None:
        return Verdict("ask", spec.waits_for, _WAITS[spec.waits_for])
    try:
        verdicts = [check(call, spec, state, authority) for check in (_permission, _policy, _budget)]
        return strictest([verdict for verdict in verdicts if verdict is not None])
    except Exception as error:
        return Verdict("deny", "error", f"The call could not be authorized: {describe_error(error)}.")


def _permission(call: Call, spec: ToolSpec, state: RunState, authority: Authority) -> Verdict:
    key = permission_key(authority.fields, spec.name)
    if key is None:
        if spec.effect in OUTSIDE_EFFECTS:
            return Verdict("ask", f"default.{spec.effect}", f"{spec.name} has an effect outside the run.")
        return Verdict("allow", f"default.{spec.effect}")
    entry = authority.fields.permissions[key]
    decision = entry if isinstance(entry, str) else max(entry.values(), key=STRICTNESS.__getitem__)
    return Verdict(decision, f"permissions.{key}", f"The profile sets {key} to {decision}.")


def _policy(call: Call, spec: ToolSpec, state: RunState, authority: Authority) -> Verdict | None:
    if authority.policy is None:
        return None
    arguments = to_cedar(call.arguments, spec.schema, spec.schema)
    context = {"args": arguments, "effect": spec.effect, "untrusted": state.untrusted}
    return authority.policy.decide(state.started.user, authority.profile.name, spec.name, context)


def _budget(call: Call, spec: ToolSpec, state: RunState, authority: Authority) -> Verdict | None:
    limit = authority.settings.budget.tool_calls
    if limit is not None and call.attempts == 0 and state.calls_started >= limit:
        return Verdict("deny", "budget.toolCalls", f"The run has used all of its {limit} tool calls.")
    usd = authority.settings.budget.usd
    if usd is not None and spec.cost_usd is not None and state.committed_usd + Decimal(spec.cost_usd) > Decimal(usd):
        return Verdict("deny", "budget.usd", f"{spec.name} costs ${spec.cost_usd}, more than is left of ${usd}.")
    return None
