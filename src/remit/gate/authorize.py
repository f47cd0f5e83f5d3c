"""Authorize: the strictest of the profile's permission, the policy, the provenance guard and the budget."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from remit.core.ids import iso_time
from remit.core.results import describe_error
from remit.core.state import Call, RunState
from remit.core.text import counted
from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec
from remit.gate.attempts import describe_effects, earlier_attempts, inherited_effects, repeated_by
from remit.gate.authority import Authority
from remit.gate.cedar_values import instant, to_cedar
from remit.gate.history import history_for_policy
from remit.gate.permission import permissions
from remit.gate.provenance import guard
from remit.gate.verdict import Verdict, strictest
from remit.journal.tallies import History, is_action

if TYPE_CHECKING:
    from remit.gate.policy import Policy

_WAITS = {
    "question": "The agent has a question.",
    "sign_off": "The result needs a person's sign-off.",
    "plan": "The agent proposes this plan.",
}


class Case(NamedTuple):
    """Everything that a decision rests on. There is no I/O past this point, so a decision can be replayed."""

    call: Call
    spec: ToolSpec
    authority: Authority
    runs: Sequence[RunState]  # The thread's runs, ending with this one.
    history: History
    now: int
    actions: int = 0  # Calls with an outside effect that the other runs of its family have made.
    reused: Collection[str] = ()  # The steps whose results its workflow has taken from an earlier attempt.

    @property
    def state(self) -> RunState:
        return self.runs[-1]


def authorize(case: Case) -> Verdict:
    return strictest(list(verdicts(case).values()))


def verdicts(case: Case) -> dict[str, Verdict]:
    """What each check that has something to say, says. Any error denies."""
    if (current := case.authority.current) is not None and current.tool(case.spec.name) is None:
        return {"current": Verdict("deny", "current.tools", f"The profile no longer grants {case.spec.name}.")}
    if case.spec.waits_for is not None:
        return {"person": Verdict("ask", case.spec.waits_for, _WAITS[case.spec.waits_for])}
    found = _checked(case, _CHECKS)
    if current is not None:
        also = _checked(case._replace(authority=current), _OF_ANY_PROFILE)
        found |= {f"current {name}": verdict for name, verdict in also.items()}
    return found


def _checked(case: Case, names: Collection[str]) -> dict[str, Verdict]:
    found = {}
    for name in names:
        try:
            if verdict := _CHECKS[name](case):
                found[name] = verdict
        except Exception as error:
            found[name] = Verdict("deny", f"{name}.error", f"The {name} check failed: {describe_error(error)}.")
    return found


def _permission(case: Case) -> Verdict:
    found = case.authority.permissions(case.call, case.spec)
    for name, limit in case.authority.settings.limits.items():  # Where a limit is silent, it has no say.
        said = (
            verdict for verdict in permissions(case.call, case.spec, limit) if not verdict.rule.startswith("default.")
        )
        found += [verdict._replace(rule=f"{name}.{verdict.rule}") for verdict in said]
    return strictest([_unless_allowed_for_run(verdict, case) for verdict in found])


def _unless_allowed_for_run(verdict: Verdict, case: Case) -> Verdict:
    if verdict.decision == "ask":
        for wait in case.state.standing_approvals:
            same = (wait.opened.rule, wait.opened.definition) == (verdict.rule, case.spec.digest)
            if same and not wait.expired(case.now):
                return Verdict("allow", f"allowed_for_run.{wait.opened.wait}")
    return verdict


def _policy(case: Case) -> Verdict | None:
    return None if case.authority.policy is None else _decided_by(case.authority.policy, case)


def _standing(case: Case) -> Verdict | None:
    policies = case.state.standing
    return strictest([_decided_by(case.authority.standing(each), case) for each in policies]) if policies else None


def _inherited(case: Case) -> Verdict | None:
    verdicts = [_decided_by(policy, case, profile) for profile, policy in case.authority.inherited]
    return strictest(verdicts) if verdicts else None


def _decided_by(policy: "Policy", case: Case, profile: str | None = None) -> Verdict:
    spec, state = case.spec, case.state
    if mismatch := policy.mismatch(spec):
        return mismatch
    arguments = to_cedar(case.call.arguments, spec.schema, spec.schema, policy.read_as_text)
    context = {"args": arguments, "effect": spec.effect, "untrusted": state.untrusted}
    if policy.reads_the_clock:
        context["now"] = instant(iso_time(case.now))
    if policy.readings:
        context["history"] = history_for_policy(case.call, spec, case.history, policy.readings)
    resource = profile or case.authority.profile.name
    return policy.decide(state.started.user, state.started.attributes, resource, spec.name, context)


def _provenance(case: Case) -> Verdict | None:
    return guard(case.call, case.spec, case.runs, case.authority.settings.provenance)


def _doubt(case: Case) -> Verdict | None:
    """Doubt stops a run, but a cancelled run's thread goes on, and its model could propose the payment again."""
    if case.spec.effect in OUTSIDE_EFFECTS:
        if case.state.restored:
            return Verdict("ask", "restored", "The journal was restored from a backup, so this may have run already.")
        for call in (call for run in case.runs[:-1] for call in run.open_calls.values()):
            if call.tool == case.spec.name and call.status == "in_doubt":
                return Verdict("ask", "earlier_doubt", f"An earlier call to {call.tool} ({call.id}) is still in doubt.")
    return None


def _repeat(case: Case) -> Verdict | None:
    if case.spec.effect not in OUTSIDE_EFFECTS:
        return None
    attempts = earlier_attempts(case.state, case.runs[:-1])
    known = inherited_effects(case.state, case.runs[:-1], attempts)
    done = list(dict.fromkeys(each.description for each in known if each.tool == case.spec.name))
    if repeated := repeated_by(case.call, case.spec, attempts, case.reused):
        done.append(describe_effects(repeated))
    reason = f"An earlier attempt has already done this: {'; '.join(done)}."
    return Verdict("ask", "earlier_attempt", reason) if done else None


def _plan(case: Case) -> Verdict | None:
    if not case.authority.settings.plan or case.spec.effect == "read" or case.state.has_approved_plan:
        return None
    return Verdict("deny", "plan", "Nothing may change until a plan is approved. Use submit_plan first.")


def _role(case: Case) -> Verdict | None:
    role = case.spec.role_for(case.call.arguments)
    return Verdict("ask", "needs_role", f"This needs an approver with the role {role}.") if role else None


def _budget(case: Case) -> Verdict | None:
    call, state, budget = case.call, case.state, case.authority.settings.budget
    limit = budget.tool_calls
    if limit is not None and call.attempts == 0 and state.calls_started + state.delegated_calls >= limit:
        return Verdict("deny", "budget.toolCalls", f"The run has used all of its {limit} tool calls.")
    usd, spec, cost = budget.usd, case.spec, case.spec.cost_of(call.arguments)
    if usd is None and spec.cost_argument:
        return Verdict("deny", "budget.usd", f"{spec.name} spends money, and the profile sets no budget.usd.")
    if usd is not None and cost is not None and state.budgeted_usd + cost > Decimal(usd):
        return Verdict("deny", "budget.usd", f"{spec.name} costs ${cost:f}, more than is left of ${usd}.")
    return None


def _actions(case: Case) -> Verdict | None:
    limit = case.authority.settings.budget.actions
    if limit is None or case.spec.effect not in OUTSIDE_EFFECTS or case.call.attempts:
        return None
    made = case.actions + sum(map(is_action, case.state.calls.values()))
    if made < limit:
        return None
    return Verdict(
        "ask", "budget.actions", f"The run has taken {counted(made, 'outside action')}, and {limit} may go unasked."
    )


_CHECKS = {
    "permission": _permission,
    "policy": _policy,
    "standing": _standing,
    "inherited": _inherited,
    "provenance": _provenance,
    "doubt": _doubt,
    "repeat": _repeat,
    "plan": _plan,
    "role": _role,
    "budget": _budget,
    "actions": _actions,
}
_OF_ANY_PROFILE = ("permission", "policy", "provenance")
