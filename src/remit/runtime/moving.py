"""Moves a home to the shared stores, and makes a restored journal safe to go on with."""

from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, Table, func, select

from remit.core import events as ev
from remit.core.errors import ConflictError, StorageError, UsageError
from remit.core.ids import now_ms
from remit.core.state import RunState
from remit.core.transitions import ENDED
from remit.journal.blobs import BlobStore
from remit.journal.carried import set_carried
from remit.journal.log import RunLog
from remit.journal.process import describe_process, is_dead
from remit.journal.schema import blob_refs, metadata, runs, threads
from remit.runtime.home import MOVED, Home
from remit.runtime.sandboxes.carrying import Carried
from remit.runtime.sandboxes.snapshots import share_local_snapshots
from remit.runtime.verify import verify_live
from remit.sandbox.workspace import Workspace

_BATCH = 5_000
# More takeovers than any run can have had since a backup, so that no driver from before the restore gets through.
_EPOCH_JUMP = 100_000


def migrate_home(home: Home, url: str, bucket: str | None) -> dict[str, int]:
    """Copy every row and blob, and verify every sealed run there. Only then does the home stop using its own."""
    source = home.journal.database
    if source.store.shared:
        raise UsageError("This home is on PostgreSQL already. Move that with pg_dump.")
    target = Home(home.path, url, home.key_folder, bucket)
    if not target.journal.database.store.shared:
        raise UsageError("A home moves to PostgreSQL. Write --to as postgresql://USER@HOST/NAME.")

    def move(reading: Connection) -> dict[str, int]:
        """This holds the source's write lock throughout, so that nothing is added behind the copy."""
        _require_idle(reading)
        counts = {"rows": target.journal.database.write(partial(_copy_rows, reading))}
        try:
            counts["blobs"] = _copy_files(reading, home, target) if bucket else 0
            counts["runs"] = _verify_all(reading, target)
        except BaseException:
            with suppress(StorageError):
                target.journal.database.write(_empty)
            raise
        (home.path / MOVED).write_text(target.journal.database.store.name)
        for table in metadata.tables:  # For a process that still has the file open.
            for verb in ("INSERT", "UPDATE"):
                refusal = "SELECT RAISE(ABORT, 'it has moved to PostgreSQL')"
                reading.exec_driver_sql(
                    f"CREATE TRIGGER moved_{verb}_{table} BEFORE {verb} ON {table} BEGIN {refusal}; END"
                )
        return counts

    return source.write(move)


def note_restore(home: Home, by: str) -> list[str]:
    """Whatever an unfinished run did after the backup is unknown, so none of its writes goes ahead unasked."""
    journal, unfinished = home.journal, runs.c.status.not_in(ENDED)

    def fence(connection: Connection) -> list[str]:
        freed = {"lease_epoch": runs.c.lease_epoch + _EPOCH_JUMP, "lease_owner": None, "lease_until": None}
        connection.execute(runs.update().where(unfinished).values(freed))
        return list(connection.scalars(select(runs.c.id).where(unfinished).order_by(runs.c.id)))

    def note(state: RunState) -> list[ev.Event]:
        return [] if state.status in ENDED else [ev.RunRestored(by=by)]

    affected = journal.database.write(fence)
    for run in affected:
        RunLog.decide(journal, run, note)
    return affected


def _require_idle(connection: Connection) -> None:
    for row in connection.execute(select(runs).where(runs.c.lease_until > now_ms())):
        if not is_dead(row.lease_owner):
            raise ConflictError(f"{row.id} is being driven by {describe_process(row.lease_owner)}. Stop that first.")


def _copy_rows(reading: Connection, writing: Connection) -> int:
    tables = metadata.sorted_tables
    if used := next((table.name for table in tables if _count(writing, table)), None):
        raise ConflictError(f"That database already has {used}. Use an empty one.")
    for table in tables:
        for rows in reading.execute(select(table)).mappings().partitions(_BATCH):
            writing.execute(table.insert(), [dict(row) for row in rows])
    return sum(_count(writing, table) for table in tables)


def _copy_files(reading: Connection, home: Home, target: Home) -> int:
    local, copied = BlobStore(home.path / "blobs"), 0
    for tenant, digest in reading.execute(select(blob_refs.c.tenant, blob_refs.c.digest).distinct()):
        try:
            data = local.get(tenant, digest)
        except StorageError:
            continue  # A crash may leave a reference with no blob. One that a run needs fails its verification.
        target.journal.blobs.put(tenant, data)
        copied += 1
    known = reading.execute(select(threads.c.tenant, threads.c.id)).all()
    for tenant, thread in known:
        carried = Carried(target, tenant, Workspace(home.workspace(tenant, thread)))
        if saved := carried.send(whole=True):
            target.journal.database.write(partial(set_carried, tenant=tenant, name=saved.name, digest=saved.listing))
    for tenant in {tenant for tenant, _ in known}:
        share_local_snapshots(target, tenant)
    return copied


def _verify_all(reading: Connection, target: Home) -> int:
    keys, names = target.journal.keys.public_keys("seal"), list(reading.scalars(select(runs.c.id)))
    for run in names:
        if target.journal.latest_seal(run) and not (found := verify_live(target.journal, run, keys)):
            raise StorageError(f"Nothing has moved, because {run} does not verify: {found.problem}. Restore it first.")
    return len(names)


def _count(connection: Connection, table: Table) -> Any:
    return connection.scalar(select(func.count()).select_from(table))


def _empty(connection: Connection) -> None:
    for table in metadata.sorted_tables:
        connection.execute(table.delete())
