"""Approve: a person's decision counts for one call, under the definition that they saw, until it expires."""

from remit.core.canonical import canonical
from remit.core.errors import ForbiddenError
from remit.core.events import CallRefused, WaitClosed, WaitOpened
from remit.core.ids import new_id, now_ms
from remit.core.state import Call, RunState, Wait
from remit.core.tool import ToolSpec
from remit.gate.verdict import Verdict
from remit.profiles.format import Approvals


def valid_consent(call: Call, spec: ToolSpec) -> Wait | None:
    wait = call.consent
    if wait is None or not wait.granted or is_stale(wait, spec):
        return None
    # An edit may have turned the call into one that its editor could not have approved.
    role = spec.role_for(call.arguments)
    return wait if role is None or (wait.closed is not None and role in wait.closed.roles) else None


def is_stale(wait: Wait, spec: ToolSpec | None) -> bool:
    """Whether the person has to be asked afresh."""
    return spec is None or wait.opened.definition != spec.digest or wait.expired(now_ms())


def check_approver(asked: WaitOpened, decision: WaitClosed, requester: str, settings: Approvals) -> None:
    """Anyone may say no, or answer a question. Letting a call go ahead may need a role, or a second person."""
    if decision.outcome in ("approved", "edited", "done", "not_done") and asked.kind != "plan":
        if asked.role is not None and asked.role not in decision.roles:
            raise ForbiddenError(f"This needs someone with the role {asked.role}. Ask one of them.")
        if settings.roles and not set(settings.roles) & set(decision.roles):
            raise ForbiddenError(f"This needs someone with the role {' or '.join(settings.roles)}. Ask one of them.")
        if settings.separate_approver and decision.by.strip().casefold() == requester.strip().casefold():
            raise ForbiddenError(f"{requester} started this run, so someone else has to decide it.")


def rejected_before(call: Call, state: RunState) -> CallRefused | None:
    """A person who has said no is not asked the same thing again."""
    for earlier in state.rejected:
        if earlier.tool == call.tool and canonical(earlier.arguments) == canonical(call.arguments):
            message = f"This exact call was rejected before, so do not repeat it. {earlier.result}"
            return CallRefused(call=call.id, status="rejected", rule="rejected_before", message=message)
    return None


def ask(call: Call, spec: ToolSpec, verdict: Verdict, settings: Approvals, untrusted: tuple[str, ...]) -> WaitOpened:
    reason = verdict.reason
    if call.consent is not None and is_stale(call.consent, spec):
        changed = call.consent.opened.definition != spec.digest
        why = "The tool's definition changed" if changed else "The earlier request expired"
        reason = f"{why}, so this is asked again. {reason}".strip()
    asks_question = spec.waits_for == "question"
    return WaitOpened(
        wait=new_id("qst" if asks_question else "apr"),
        kind=spec.waits_for or "approval",
        call=call.id,
        rule=verdict.rule,
        reason=reason,
        definition=spec.digest,
        untrusted=untrusted,
        role=spec.role_for(call.arguments),
        expires_at=None if asks_question else now_ms() + int(settings.expiry_seconds * 1000),
    )
