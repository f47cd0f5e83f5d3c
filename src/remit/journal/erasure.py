"""Removes a run's content from the tables and the blob store. Its headers and seals stay."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import Connection, select

from remit.core.errors import ConflictError
from remit.core.event_fields import DELEGATED
from remit.core.ids import now_ms
from remit.core.state import RunState
from remit.journal.blob_refs import BlobOwners, drop_blobs, refer_to_blobs
from remit.journal.listings import owner_of
from remit.journal.repository import Row
from remit.journal.schema import (
    DERIVED_FROM_RUNS,
    blob_refs,
    events,
    followups,
    listings,
    period_totals,
    runs,
    tallies,
    thread_labels,
    threads,
    totals,
)
from remit.journal.tallies import DAY_MS, MONTH_MS, insert_tallies, told_row

ERASED_TITLE = "(its details have been erased)"


class Erasure(BlobOwners):
    def drop_blobs(self, run: str) -> None:
        self._database.write(partial(drop_blobs, blobs=self._blobs, owner=run))

    def scrub(self) -> None:
        """Rewrite the storage, so that it no longer holds what has been erased."""
        self._database.write(_drop_spent_tallies)
        with self._database.read() as connection:
            self._database.store.scrub(connection)

    def unfinished(self) -> list[Row]:
        """The erased runs whose files, or whose old rows, may still be there."""
        return self._rows(select(runs).where(runs.c.erased, runs.c.queued))

    def mark_finished(self, erased: Collection[str]) -> None:
        def mark(connection: Connection) -> None:
            for run in erased:
                connection.execute(runs.update().filter_by(id=run).values(queued=False))

        self._database.write(mark)


class ErasingTransaction:
    """The transaction that has appended `run.erased`. It holds the locks under which its runs' threads take a turn."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def queue(self, run: Row) -> None:
        """It is `unfinished` from now on."""
        self._connection.execute(runs.update().filter_by(id=run.id).values(queued=True))

    def remember(self, run: RunState, tools: set[str]) -> None:
        """A later attempt then asks before it calls one of them."""
        rows = (told_row(run, tool) for tool in sorted(tools))
        known = select(tallies.c.call).filter_by(tenant=run.started.tenant, thread=run.root.thread)
        new = [row for row in rows if not self._connection.scalar(known.filter_by(call=row["call"]))]
        insert_tallies(self._connection, new)

    def has_turns_left(self, run: Row) -> bool:
        return _has_turns_left(self._connection, run.tenant, run.thread)

    def take_listing(self, run: Row, name: str) -> None:
        """Its blobs become the run's, and go with the others. The name is free for a later turn."""
        connection, owner = self._connection, owner_of(run.tenant, name)
        digests = connection.scalars(select(blob_refs.c.digest).filter_by(run=owner)).all()
        refer_to_blobs(connection, run.tenant, run.id, digests)
        connection.execute(blob_refs.delete().filter_by(run=owner))
        connection.execute(listings.delete().filter_by(tenant=run.tenant, name=name))


def erase_rows(connection: Connection, run: str, before_seq: int) -> None:
    """Part of the transaction that appends `run.erased`. Without its salt, a commitment reveals nothing."""
    _require_no_turn_under_way(connection, run)
    earlier = (events.c.run == run) & (events.c.seq < before_seq)
    connection.execute(events.update().where(earlier).values(salt=None, body=None))
    # The idempotency key stays, so that its request cannot act again. A fingerprint is made from content.
    connection.execute(runs.update().where(runs.c.id == run).values(erased=True, fingerprint=None))
    connection.execute(followups.update().where(followups.c.run == run).values(title=ERASED_TITLE))
    tenant, thread = connection.execute(select(runs.c.tenant, runs.c.thread).where(runs.c.id == run)).one()
    if not _has_turns_left(connection, tenant, thread):
        connection.execute(thread_labels.update().filter_by(tenant=tenant, thread=thread).values(title=None))
    for table in DERIVED_FROM_RUNS:
        connection.execute(table.delete().where(table.c.run == run))


def require_kept(kept: Collection[str], connection: Connection) -> bool:
    """Part of the transaction that starts a turn, which would know nothing of an attempt that has only now gone."""
    if gone := connection.scalar(select(runs.c.id).where(runs.c.id.in_(kept), runs.c.erased).limit(1)):
        raise ConflictError(f"{gone} has just been erased. Send this turn again.")
    return True


def _has_turns_left(connection: Connection, tenant: str, thread: str) -> bool:
    return bool(connection.scalar(select(runs.c.id).filter_by(tenant=tenant, thread=thread, erased=False).limit(1)))


def _require_no_turn_under_way(connection: Connection, run: str) -> None:
    """In the run's thread or its parents'. A turn that has begun since the erasure did relies on the run's record."""
    its_thread = (threads.c.tenant == runs.c.tenant) & (threads.c.id == runs.c.thread)
    query = select(threads.c.active_run, runs.c.relation, runs.c.related).where(its_thread, runs.c.id == run)
    active, relation, parent = connection.execute(query).one()
    if active is not None:
        raise ConflictError(f"{active} has not ended. Let it finish, or cancel it, and then erase again.")
    if relation in DELEGATED:
        _require_no_turn_under_way(connection, parent)


def _drop_spent_tallies(connection: Connection) -> None:
    """An erased run's amounts count toward caps for a month, and for as long as its thread has a run left."""
    connection.execute(period_totals.delete().where(period_totals.c.at < now_ms() - MONTH_MS - DAY_MS))
    for table in (tallies, totals):
        in_thread = (runs.c.tenant == table.c.tenant) & (runs.c.thread == table.c.thread) & ~runs.c.erased
        spent = table.c.at < now_ms() - MONTH_MS, ~select(runs.c.id).where(in_thread).exists()
        connection.execute(table.delete().where(*spent))
