"""Sets of blobs that any machine can find by name: a thread's workspace, or a snapshot."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from remit.journal.blobs import BlobStore, tenant_folder
from remit.journal.erasure import erase_blobs
from remit.journal.schema import blob_refs, carried

_ROWS_A_STATEMENT = 300


def owner_of(tenant: str, name: str) -> str:
    """What its blobs are referred to by, in place of a run."""
    return f"{tenant_folder(tenant)}/{name}"


def refer_to_blobs(connection: Connection, tenant: str, owner: str, digests: Collection[str]) -> None:
    known = set(connection.scalars(select(blob_refs.c.digest).where(blob_refs.c.run == owner)))
    rows = [{"tenant": tenant, "run": owner, "digest": digest} for digest in set(digests) - known]
    for first in range(0, len(rows), _ROWS_A_STATEMENT):  # A list of parameters would be a pipeline: see `run_sql`.
        connection.execute(blob_refs.insert().values(rows[first : first + _ROWS_A_STATEMENT]))


def find_carried(connection: Connection, tenant: str, name: str) -> str | None:
    digest: str | None = connection.scalar(select(carried.c.digest).filter_by(tenant=tenant, name=name))
    return digest


def carried_like(connection: Connection, tenant: str, prefix: str) -> list[str]:
    named = carried.c.name.startswith(prefix, autoescape=True)
    return list(connection.scalars(select(carried.c.digest).filter_by(tenant=tenant).where(named)))


def set_carried(connection: Connection, tenant: str, name: str, digest: str) -> None:
    connection.execute(carried.delete().filter_by(tenant=tenant, name=name))
    connection.execute(carried.insert(), {"tenant": tenant, "name": name, "digest": digest})


def drop_carried(connection: Connection, blobs: BlobStore, tenant: str, name: str) -> None:
    connection.execute(carried.delete().filter_by(tenant=tenant, name=name))
    erase_blobs(connection, blobs, owner_of(tenant, name))
