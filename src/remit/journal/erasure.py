"""Removes a run's content from the tables and the blob store. Its headers and seals stay."""

from sqlalchemy import Connection, select

from remit.journal.blobs import BlobStore
from remit.journal.schema import DERIVED_FROM_RUNS, blob_refs, events, runs


def erase_rows(connection: Connection, run: str, before_seq: int) -> None:
    """Part of the transaction that appends `run.erased`. Without its salt, a commitment reveals nothing."""
    earlier = (events.c.run == run) & (events.c.seq < before_seq)
    connection.execute(events.update().where(earlier).values(salt=None, body=None))
    connection.execute(runs.update().where(runs.c.id == run).values(erased=True, request=None))
    for table in DERIVED_FROM_RUNS:
        connection.execute(table.delete().where(table.c.run == run))


def erase_blobs(connection: Connection, blobs: BlobStore, run: str) -> None:
    """Delete the blobs that nothing else refers to. Holding the write lock keeps a new reference out meanwhile."""
    for ref in connection.execute(select(blob_refs).where(blob_refs.c.run == run)).all():
        shared = (blob_refs.c.tenant == ref.tenant) & (blob_refs.c.digest == ref.digest) & (blob_refs.c.run != run)
        if connection.execute(select(blob_refs.c.run).where(shared)).first() is None:
            blobs.delete(ref.tenant, ref.digest)
    connection.execute(blob_refs.delete().where(blob_refs.c.run == run))
