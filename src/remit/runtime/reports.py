"""What a run has used and seen, as the run above it records that."""

from collections.abc import Iterator
from functools import reduce

from remit.core.events import RunResumed, SubagentReported
from remit.core.state import RunState
from remit.journal.journal import Journal
from remit.runtime.summary import effects_in

_AMOUNTS = ("turns", "calls", "input_tokens", "output_tokens", "spent_usd")


def report_of(state: RunState) -> SubagentReported:
    return SubagentReported(
        run=state.id,
        call=(state.visit.call if state.visit else state.started.idempotency_key) or "",
        status=state.status,
        turns=state.replies,
        calls=state.calls_started + state.delegated_calls,
        input_tokens=state.input_tokens,
        output_tokens=state.output_tokens,
        spent_usd=state.budgeted_usd,
        cost_usd=state.cost_usd,
        untrusted=state.untrusted,
        confidential=state.confidential,
        effects=tuple(effects_in(state) or ()),
    )


def report_to(run: str, journal: Journal, state: RunState) -> SubagentReported:
    """A guarded turn may go on inside several runs. Each pays for what was spent inside it."""
    whole = report_of(state)
    if state.visit is None and state.started.caller == run:
        return whole
    share = reduce(_with_stay, _stays_in(run, journal, state), _nothing(state))
    if state.started.caller != run:
        return share
    amounts = {name: getattr(share, name) for name in (*_AMOUNTS, "cost_usd")}
    return whole.model_copy(update=amounts | {"call": state.started.idempotency_key or ""})


def _nothing(state: RunState) -> SubagentReported:
    return SubagentReported(run=state.id, call="", status="running")


def _stays_in(run: str, journal: Journal, latest: RunState) -> Iterator[tuple[SubagentReported, SubagentReported]]:
    """The turn's reports from when it came into that run, and from when it left."""
    first, *records = journal.records(latest.id)[: latest.seq]
    state, came = RunState(latest.id, first), _nothing(latest)
    for record in records:
        if isinstance(record.event, RunResumed) and record.event.visit is not None:
            left = report_of(state)
            if state.host == run:
                yield came, left
            came = left
        state.apply(record)
    if state.host == run:
        yield came, report_of(state)


def _with_stay(share: SubagentReported, stay: tuple[SubagentReported, SubagentReported]) -> SubagentReported:
    came, left = stay
    added = {name: getattr(share, name) + getattr(left, name) - getattr(came, name) for name in _AMOUNTS}
    cost = None if left.cost_usd is None else (share.cost_usd or 0) + left.cost_usd - (came.cost_usd or 0)
    elsewhere = {each["call"] for each in came.effects} - {each["call"] for each in share.effects}
    effects = tuple(each for each in left.effects if each["call"] not in elsewhere)
    earlier = tuple(each for each in left.effects if each["call"] in elsewhere)
    return left.model_copy(update=added | {"cost_usd": cost, "effects": effects, "earlier_effects": earlier})
