"""Erases runs for good, on request or when the retention period has passed."""

import logging
import time
from contextlib import suppress

from remit.core.errors import ConflictError, NotFoundError, RemitError
from remit.core.event_fields import DELEGATED, OWNED
from remit.core.events import Event, RunErased
from remit.core.ids import now_ms
from remit.core.state import RunState
from remit.home.home import Home
from remit.journal.journal import ErasedError, Journal
from remit.journal.log import RunLog
from remit.runtime.relations import thread_of_files, with_owned
from remit.sandbox.files import remove_tree
from remit.sandbox.workspace import Workspace
from remit.workspaces.registry import find_box
from remit.workspaces.snapshots import delete_snapshot, list_snapshots
from remit.workspaces.sync import remove_workspace

_SWEEP_EVERY_SECONDS = 3600
_DAY_MS = 86_400_000


def erase(home: Home, run: str, by: str) -> None:
    """Safe to repeat, which finishes an erasure that a crash cut short."""
    erase_unscrubbed(home, run, by)
    home.journal.erasure.scrub()


def erase_unscrubbed(home: Home, run: str, by: str) -> None:
    """For one of many, since the storage need be rewritten only after the last."""
    _require_last_holder(home.journal, run)
    _erase_content(home, run, by)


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
    if erased:
        journal.erasure.scrub()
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


def _remove_harness_session(home: Home, state: RunState) -> None:
    """It repeats the thread's turns, so it goes even where the files stay."""
    started = state.started
    workspace = Workspace(home.workspace(started.tenant, thread_of_files(home.journal, started)))
    with suppress(NotFoundError):  # A named sandbox may be on another machine.
        if named := state.effective.get("sandbox_id"):
            workspace = find_box(home, started.tenant, named).workspace
        remove_tree(workspace.agent_home(started.thread))


def _erase_content(home: Home, run: str, by: str) -> None:
    journal = home.journal
    row = journal.runs.find(run)
    thread = journal.threads.find(row.tenant, row.thread)
    assert thread is not None
    if thread.active_run is not None:
        raise ConflictError(f"{thread.active_run} has not ended. Let it finish, or cancel it, and then erase {run}.")

    def request(state: RunState) -> list[Event]:
        if doubtful := next(iter(state.open_calls), None):
            raise ConflictError(f"A call is in doubt. First say what happened: remit resolve {run} {doubtful} --done")
        return [RunErased(by=by)]

    with suppress(ErasedError):
        request(state := journal.state(run))
        _remove_harness_session(home, state)
    for owned in reversed(journal.runs.related_to(run, *OWNED)):
        _erase_content(home, owned.id, by)
    # Files go first: a crash then leaves a run that is still due, and not files that nothing points to.
    remove_tree(home.path / "inbox" / run)
    if set(journal.threads.turns_kept(row.tenant, row.thread)) <= {run}:  # The turns share their files.
        remove_workspace(home, row.tenant, Workspace(home.workspace(row.tenant, row.thread)))
    for snapshot in list_snapshots(home, row.tenant):
        if snapshot.sandbox == run:
            delete_snapshot(home, row.tenant, snapshot.id)
    with suppress(ErasedError):
        RunLog.decide(journal, run, request)
    journal.erasure.drop_blobs(run)
