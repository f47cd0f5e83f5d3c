"""Erases runs for good, on request or when the retention period has passed."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from remit.core.errors import ConflictError, NotFoundError, RemitError
from remit.core.event_fields import DELEGATED
from remit.core.events import Event, RunErased
from remit.core.ids import new_id, now_ms
from remit.core.state import RunState
from remit.home.home import Home
from remit.journal.erasure import ErasingTransaction
from remit.journal.journal import Journal
from remit.journal.log import RunLog
from remit.journal.repository import Row
from remit.runtime.relations import with_owned
from remit.sandbox.files import remove_tree
from remit.sandbox.workspace import Workspace
from remit.workspaces.registry import find_box
from remit.workspaces.snapshots import delete_snapshot, list_snapshots
from remit.workspaces.sync import WorkspaceSync

_SWEEP_EVERY_SECONDS = 3600
_DAY_MS = 86_400_000


def erase(home: Home, run: str, by: str) -> None:
    """Safe to repeat, which finishes an erasure that a crash cut short."""
    erase_unscrubbed(home, run, by)
    finish_erasures(home)


def erase_unscrubbed(home: Home, run: str, by: str) -> None:
    """For one of many, since `finish_erasures` is needed only after the last.

    One transaction erases the run and all that it owns, or refuses. Nothing is deleted before that is committed.
    """
    family, states = _family_of(home.journal, run), dict[str, RunState]()
    ids = [row.id for row in family]

    def request(state: RunState) -> list[Event]:
        _require_settled(state)
        states[state.id] = state
        return [RunErased(by=by)]

    def complete(transaction: ErasingTransaction) -> None:
        if {row.id for row in _family_of(home.journal, run)} != set(ids):
            raise ConflictError(f"More work has just been done for {run}. Erase it again.")
        for state in states.values():  # A guarded turn that went on inside a run has its tallies elsewhere.
            guests = (report for report in state.subagents.values() if report.run not in ids)
            effects = (effect for report in guests for effect in (*report.earlier_effects, *report.effects))
            transaction.remember(state, {effect["tool"] for effect in effects})
        _set_aside_shared(home, family, transaction)

    RunLog.decide_together(home.journal, ids, request, lambda connection: complete(ErasingTransaction(connection)))
    _remove_files(home, family)


def finish_erasures(home: Home) -> None:
    """Rewrite the storage, after removing whatever an erasure that was cut short has left."""
    unfinished = home.journal.erasure.unfinished()
    _remove_files(home, unfinished)
    home.journal.erasure.scrub()
    home.journal.erasure.mark_finished([row.id for row in unfinished])


def erase_expired(home: Home) -> list[str]:
    """Erase the runs that ended more than `retention_days` ago. One that cannot go yet is left for next time."""
    days = home.settings.retention_days
    if days is None:
        return []
    journal, erased = home.journal, []
    expired = dict.fromkeys(journal.runs.expired(int(now_ms() - days * _DAY_MS)))
    for run in expired:
        if not all(row.erased or row.id in expired for row in with_owned(journal, journal.runs.find(run))):
            continue  # A child may end long after its parent.
        with suppress(ConflictError):
            erase_unscrubbed(home, run, "retention")
            erased.append(run)
    if journal.erasure.unfinished():
        finish_erasures(home)
    return erased


def sweep_if_due(home: Home) -> None:
    """Called as a run comes to rest, which its own result must not suffer from."""
    marker = home.path / "last-sweep"
    if marker.exists() and time.time() - marker.stat().st_mtime < _SWEEP_EVERY_SECONDS:
        return
    marker.touch()
    try:
        erase_expired(home)
    except (RemitError, OSError) as error:
        logging.getLogger("remit").warning("Expired runs were not erased: %s", error)


def _require_last_holder(journal: Journal, run: str) -> None:
    """A run's owner and its retry hold its content too, and rest on what it did. So they go first."""
    row = journal.runs.find(run)
    if row.erased:
        return
    if row.relation == "step_of":
        raise ConflictError(f"{run} is a step, and its mission holds its result. Erase the mission: {row.related}.")
    if row.relation in DELEGATED:
        raise ConflictError(
            f"{run} is a subagent or a child, and its parent holds its result. Erase the parent: {row.related}."
        )
    for retry in journal.runs.newest(1, tenant=row.tenant, thread=row.thread, turn=row.turn + 1):
        if not retry.erased and journal.started(retry.id).retry_of == run:
            raise ConflictError(f"{retry.id} is a retry of {run}, and holds its content too. Erase {retry.id} first.")


def _require_settled(state: RunState) -> None:
    if state.ended is None:
        raise ConflictError(f"{state.id} has not ended. Let it finish, or cancel it, and then erase again.")
    if doubtful := next(iter(state.open_calls), None):
        resolve = f"remit resolve {state.id} {doubtful}"
        raise ConflictError(f"A call is in doubt. First say what happened: {resolve} --done, or {resolve} --not-done")


def _family_of(journal: Journal, run: str) -> list[Row]:
    _require_last_holder(journal, run)
    return list(with_owned(journal, journal.runs.find(run)))


def _set_aside_shared(home: Home, family: Sequence[Row], transaction: ErasingTransaction) -> None:
    """What a later turn would find by the thread's name. No turn can begin meanwhile, so it only renames."""
    # A harness's session repeats the thread's turns, so it goes even where the files stay.
    folders = [(_harness_session(home, row), row) for row in family if not row.erased]
    for row in family:
        transaction.queue(row)
        if not transaction.has_turns_left(row):
            workspace = Workspace(home.workspace(row.tenant, row.thread))
            folders += [(workspace.files, row), (workspace.state, row)]
            if sync := WorkspaceSync.of(home, row.tenant, workspace):
                transaction.take_listing(row, sync.name)
    for folder, row in folders:
        if folder.exists():
            (trash := _trash(folder, row)).mkdir(exist_ok=True)
            folder.chmod(0o700)  # A command may have locked everyone out of it.
            folder.rename(trash / new_id("old"))


def _remove_files(home: Home, rows: Sequence[Row]) -> None:
    """Of erased runs. No other run can reach any of them."""
    for row in rows:
        workspace = Workspace(home.workspace(row.tenant, row.thread))
        for folder in (workspace.files, _harness_session(home, row)):
            remove_tree(_trash(folder, row))
        remove_tree(home.path / "inbox" / row.id)
        for snapshot in list_snapshots(home, row.tenant):
            if snapshot.sandbox == row.id:
                with suppress(NotFoundError):  # Another process is finishing the same erasure.
                    delete_snapshot(home, row.tenant, snapshot.id)
        home.journal.erasure.drop_blobs(row.id)


def _trash(folder: Path, row: Row) -> Path:
    """Beside the folder, since a rename cannot leave its file system."""
    return folder.with_name(f"erased-{row.id}")


def _harness_session(home: Home, row: Row) -> Path:
    """From the run's row, which outlives its events. A subagent works on its parent's files."""
    owner = home.journal.runs.find(row.related) if row.relation == "subagent_of" else row
    workspace = Workspace(home.workspace(row.tenant, owner.thread))
    if row.sandbox:
        with suppress(NotFoundError):  # A named sandbox may be on another machine.
            workspace = find_box(home, row.tenant, row.sandbox).workspace
    return workspace.agent_home(row.thread)
