"""How related runs find each other in the journal."""

from collections.abc import Iterator, Sequence

from remit.core.event_fields import DELEGATED, OWNED, Visit
from remit.core.events import Event, RunStarted, WaitClosed
from remit.core.state import RunState
from remit.journal.journal import Journal
from remit.journal.log import RunLog
from remit.journal.repository import Row


def leader_of(journal: Journal, run: str) -> str:
    """A parent drives its subagents, and the children that one of its calls waits for. So it is the run to resume."""
    row = journal.runs.find(run)
    return leader_of(journal, row.related) if _is_led(journal, row) else run


def thread_of_files(journal: Journal, started: RunStarted) -> str:
    """A subagent works on its parent's files."""
    return str(journal.runs.find(started.subagent_of).thread) if started.subagent_of else started.thread


def children_of(journal: Journal, run: str) -> list[str]:
    """With its subagents, and also those that it died before it could record."""
    return [row.id for row in journal.runs.related_to(run, *DELEGATED) if not row.erased]


def callers_of(journal: Journal, run: str) -> list[str]:
    """Its parent, that one's parent, and so on up."""
    row = journal.runs.find(run)
    return [row.related, *callers_of(journal, row.related)] if row.relation in DELEGATED else []


def with_owned(journal: Journal, row: Row) -> Iterator[Row]:
    """The run, and all that are erased with it."""
    yield row
    for owned in journal.runs.related_to(row.id, *OWNED):
        yield from with_owned(journal, owned)


def descendants(journal: Journal, state: RunState) -> list[RunState]:
    """Each comes before its own parent."""
    if not (state.subagents or (state.calls and state.status != "completed")):  # One that completed has recorded all.
        return []
    children = journal.states(children_of(journal, state.id))
    return [each for child in children for each in (*descendants(journal, child), child)]


def relatives(journal: Journal, state: RunState, earlier: Sequence[RunState]) -> list[RunState]:
    """The runs whose words and calls bear on this one's: earlier turns, the children of each, and its parent's own.

    Children come before their parent, so that a value which one of them handed to a tool is not known afterwards.
    """
    started = state.started
    traits = started.traits
    if started.caller is None and traits.attended and traits.own_effects and traits.input == "data":
        # Its caller keeps no thread here, and may be retrying.
        doubted = journal.waits.runs_in_doubt(started.tenant, started.user, started.kind)
        return list(journal.states([run for run in doubted if run != state.id]))
    found = [each for turn in earlier for each in (*descendants(journal, turn), turn)] + descendants(journal, state)
    if started.caller is None:
        return found
    parent, own = journal.state(started.caller), {state.id, *(each.id for each in found)}
    before = journal.turns_before(started.tenant, parent.started.thread, parent.started.turn)
    return [*(each for each in relatives(journal, parent, before) if each.id not in own), parent, *found]


def visit_with_parent(journal: Journal, state: RunState) -> Visit | None:
    """What a child must record so that its calls count wherever its parent's do. A guarded turn sees to its own."""
    started = state.started
    if started.caller is None or started.traits.attended:
        return None
    root = journal.state(started.caller).host_root
    return None if root == state.host_root else Visit(run=started.caller, call=started.idempotency_key, root=root)


def wake_parent(journal: Journal, run: str, by: str) -> str:
    """After a decision in a child, its parent no longer waits for it. Returns the run to resume."""
    row = journal.runs.find(run)
    if not _is_led(journal, row):
        return run

    def withdraw(state: RunState) -> list[Event]:
        waits = [wait.opened for wait in state.open_waits.values() if wait.opened.kind == "subagent"]
        return [WaitClosed(wait=w.wait, outcome="withdrawn", by=by) for w in waits if w.call == row.idempotency_key]

    RunLog.decide(journal, row.related, withdraw)
    return wake_parent(journal, row.related, by)


def _is_led(journal: Journal, row: Row) -> bool:
    if row.relation != "child_of" or row.erased:
        return bool(row.relation == "subagent_of")
    call = journal.state(row.related).open_calls.get(row.idempotency_key)
    is_awaited = call is not None and call.started is not None and call.started.effect == "read"
    return is_awaited and not journal.started(row.id).traits.attended  # Only its agent can go on with a guarded turn.
