"""What earlier attempts at a run's work have done, so that none of it is done again unasked."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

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

    A child also counts if its call failed or gave up on it, since its answer has not reached the model.
    A child may go on with a thread of its own, so that thread's turns count as well as those of the runs above it.
    """
    known = {run.id: run for run in (*relatives, state)}
    lineage = _lineage(state, known)
    turns = {turn.id for run in lineage for turn in _unfinished_before(run, relatives)}

    def is_attempt(run: RunState) -> bool:
        *below, top = _lineage(run, known)
        if any(each.id in turns for each in (*below, top)):
            return True
        return top is lineage[-1] and any(each.status in _UNFINISHED or is_given_up(each) for each in below)

    def is_given_up(child: RunState) -> bool:
        call = known[child.started.caller or ""].calls.get(child.started.idempotency_key or "")
        if call is None or child in lineage:
            return False
        return call.status == "failed" or (call.status == "completed" and child.status == "running")

    return list(filter(is_attempt, relatives))


def inherited_effects(state: RunState, relatives: Sequence[RunState]) -> Sequence[EarlierEffect]:
    """A child also has those of the runs above it."""
    return [effect for run in lineage_of(state, relatives) for effect in run.started.earlier_effects]


def lineage_of(state: RunState, relatives: Sequence[RunState]) -> list[RunState]:
    return _lineage(state, {run.id: run for run in relatives} if state.started.caller else {})


def effects_of_guests(
    hosts: Sequence[RunState], relatives: Sequence[RunState], *, in_failed_calls: bool = False
) -> Iterator[EarlierEffect]:
    """A guest is a guarded turn that began elsewhere. Only its host's report says what it did inside the host."""
    parents = {run.id: run.started.caller for run in relatives}
    for host in hosts:
        for report in host.subagents.values():
            call = host.calls.get(report.call)
            if parents.get(report.run) == host.id or (in_failed_calls and (call is None or call.status != "failed")):
                continue
            for effect in report.effects:
                description = f"{effect['tool']} {as_text(effect['arguments'])[:_MOST_CHARS]} ({effect['call']})"
                yield EarlierEffect(tool=effect["tool"], description=description)


def _unfinished_before(run: RunState, relatives: Sequence[RunState]) -> Iterator[RunState]:
    thread, turn = run.started.thread, run.started.turn
    before = [each for each in relatives if each.started.thread == thread and each.started.turn < turn]
    before.sort(key=lambda each: each.started.turn)
    return takewhile(lambda each: each.status in _UNFINISHED, reversed(before))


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
    listed = [
        f"{call.tool} {as_text(call.arguments)[:_MOST_CHARS]} ({call.id}, {call.status.replace('_', ' ')})"
        for call in calls[-_MOST_LISTED:]
    ]
    return "; ".join(listed) + f"; and {len(calls) - len(listed)} before those" * (len(calls) > len(listed))
