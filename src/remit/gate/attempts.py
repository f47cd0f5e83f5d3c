"""What earlier attempts at a run's work have done, so that none of it is done again unasked."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from remit.core.event_fields import EarlierEffect
from remit.core.results import as_text
from remit.core.schemas import destination_values
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec
from remit.gate.permission import is_built_in
from remit.gate.verdict import Verdict

_UNFINISHED = ("failed", "cancelled")
_MOST_LISTED, _MOST_CHARS = 20, 500


def earlier_attempts(state: RunState, relatives: Sequence[RunState]) -> list[RunState]:
    """The turns that failed or were cancelled just before this one, their subagents, and its own that did.

    A child also counts if its call failed or gave up on it, since its answer has not reached the model. Such children
    of the last completed turn count too, since a user who is told of a failure says to try again.
    A child may go on with a thread of its own, so that thread's turns count as well as those of the runs above it.
    """
    known = {run.id: run for run in (*relatives, state)}
    lineage = _lineage(state, known)
    recent = [turn for run in lineage for turn in _recent_turns(run, relatives)]
    unfinished = {turn.id for turn in recent if turn.status in _UNFINISHED}
    hosts = {lineage[-1].id, *(turn.id for turn in recent)}

    def is_attempt(run: RunState) -> bool:
        chain = _lineage(run, known)
        if any(each.id in unfinished for each in chain):
            return True
        return any(any(map(is_given_up, chain[:at])) for at, each in enumerate(chain) if each.id in hosts)

    def is_given_up(child: RunState) -> bool:
        call = known[child.started.caller or ""].calls.get(child.started.idempotency_key or "")
        return _is_lost(child.status, None if child in lineage else call)

    return list(filter(is_attempt, relatives))


def inherited_effects(
    state: RunState, relatives: Sequence[RunState], attempts: Sequence[RunState]
) -> list[EarlierEffect]:
    """What the run and those above it were told of, and what guests did in an earlier attempt.

    A guest is a guarded turn that began elsewhere, so only its host's report says what it did.
    """
    known = {run.id: run for run in (*relatives, state)}
    lineage = _lineage(state, known)
    told = [effect for run in lineage for effect in run.started.earlier_effects]
    hosts = [host for run in lineage for host in (run, *_recent_turns(run, relatives))]
    reports = (
        report
        for host in dict.fromkeys([*attempts, *hosts])
        for report in host.subagents.values()
        if report.run != state.id and (report.run not in known or known[report.run].started.caller != host.id)
        if host in attempts or _is_lost(report.status, host.calls.get(report.call))
    )
    return told + [_described(effect) for report in reports for effect in (*report.earlier_effects, *report.effects)]


def lost_effects(run: RunState, call: Call) -> list[str]:
    """What the call's children did that it has lost sight of, and that its result does not name."""
    reports = (each for each in run.subagents.values() if each.call == call.id and _is_lost(each.status, call))
    effects = [effect for report in reports for effect in report.effects if effect["call"] not in as_text(call.result)]
    return [_described(effect).description for effect in effects[-_MOST_LISTED:]]


def _is_lost(status: str, call: Call | None) -> bool:
    """Whether a child with this status has failed, or its call has failed or given up on it."""
    if status in _UNFINISHED or call is None:
        return status in _UNFINISHED
    return call.status == "failed" or (call.status == "completed" and status == "running")


def _described(effect: dict[str, Any]) -> EarlierEffect:
    description = _describe(effect["tool"], effect["arguments"], effect["call"], effect["status"])
    return EarlierEffect(tool=effect["tool"], description=description)


def _describe(tool: str, arguments: Any, call: str, status: str) -> str:
    return f"{tool} {as_text(arguments)[:_MOST_CHARS]} ({call}, {status.replace('_', ' ')})"


def _recent_turns(run: RunState, relatives: Sequence[RunState]) -> Iterator[RunState]:
    """Those before it, back to the last that completed."""
    thread, turn = run.started.thread, run.started.turn
    before = [each for each in relatives if each.started.thread == thread and each.started.turn < turn]
    for each in sorted(before, key=lambda each: each.started.turn, reverse=True):
        yield each
        if each.status not in _UNFINISHED:
            return


def _lineage(run: RunState, known: dict[str, RunState]) -> list[RunState]:
    """The run, its parent, and so on up."""
    parent = known.get(run.started.caller or "")
    return [run, *(_lineage(parent, known) if parent else ())]


def effects_of(runs: Sequence[RunState], *, cut_off: bool = False) -> list[Call]:
    """The outside effects that have happened, or may have. A run that was `cut_off` still records a call as running."""
    statuses = ("completed", "in_doubt", *["running"] * cut_off)
    return [
        call
        for run in runs
        for call in run.calls.values()
        if call.started and call.started.effect in OUTSIDE_EFFECTS and call.status in statuses
    ]


def repeated_by(call: Call, spec: ToolSpec, attempts: Sequence[RunState], reused: Collection[str]) -> list[Call]:
    """The effects that this call may be a second try at. An amount or a memo can differ between tries.

    `reused` are the steps whose results a workflow has taken over, and so knows about.
    """

    def targets(each: Call) -> set[str]:
        """A person may have corrected the very destination that the model will name again."""
        named = {value.strip().lower() for _, value in destination_values(spec, each.arguments)}
        return named | targets(each.edit_of) if each.edit_of else named

    def repeats(earlier: Call) -> bool:
        if earlier.tool != call.tool or earlier.step in reused:
            return False
        if call.step is not None and earlier.step == call.step:
            return True
        if is_built_in(spec):  # Two commands have nothing in common but their tool.
            return earlier.arguments == call.arguments
        mine, theirs = targets(call), targets(earlier)
        return not mine or not theirs or not mine.isdisjoint(theirs)

    return list(filter(repeats, effects_of(attempts, cut_off=True)))


def repeats_forgotten(
    call: Call, spec: ToolSpec, runs: Sequence[RunState], forgotten: Collection[str]
) -> Verdict | None:
    """`forgotten` are the calls that a guarded agent's model may no longer know of, though its turn goes on."""
    done = [each for each in repeated_by(call, spec, runs, ()) if each.id in forgotten and each is not call]
    reason = f"An earlier attempt has already done this: {describe_effects(done)}."
    return Verdict("ask", "earlier_attempt", reason) if done else None


def describe_effects(calls: Sequence[Call]) -> str:
    listed = [_describe(call.tool, call.arguments, call.id, call.status) for call in calls[-_MOST_LISTED:]]
    return "; ".join(listed) + f"; and {len(calls) - len(listed)} before those" * (len(calls) > len(listed))
