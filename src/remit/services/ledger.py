"""The record of payments, kept apart from the record of the jobs that they buy.

    claimed → settled → queued → earned | credit | refund_due → refunded

A claim that the facilitator turns down is `refused`, and is watched on the chain until it has `expired`. A `credit`
goes back to `settled` when it is spent.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, func, select

from remit.core.errors import ConflictError, NotFoundError
from remit.core.ids import iso_time
from remit.journal.journal import Journal
from remit.journal.schema import payments
from remit.services.blueprint import require

UNQUEUED = ("claimed", "refused", "settled")
_LIGHT = [column for column in payments.c if column.name != "work"]


def find(journal: Journal, payment: str) -> Row[Any] | None:
    return next(iter(list_payments(journal, 1, id=payment)), None)


def list_payments(journal: Journal, limit: int, **equal_to: str | None) -> list[Row[Any]]:
    where = [payments.c[name] == value for name, value in equal_to.items() if value is not None]
    with journal.database.read() as connection:
        return list(
            connection.execute(select(*_LIGHT).where(*where).order_by(payments.c.created_at.desc()).limit(limit))
        )


def work_of(journal: Journal, payment: str) -> str | None:
    with journal.database.read() as connection:
        work: str | None = connection.scalar(select(payments.c.work).where(payments.c.id == payment))
    return work


def count(journal: Journal, tenant: str, service: str, statuses: Collection[str]) -> int:
    query = select(func.count()).select_from(payments).filter_by(tenant=tenant, service=service)
    with journal.database.read() as connection:
        return connection.scalar(query.where(payments.c.status.in_(statuses))) or 0


async def claim(journal: Journal, row: dict[str, Any]) -> bool:
    """Of any number of requests with one nonce, one gets True."""

    def insert(connection: Connection) -> bool:
        if connection.execute(select(payments.c.id).where(payments.c.id == row["id"])).first():
            return False
        connection.execute(payments.insert(), row)
        return True

    return await journal.database.awrite(insert)


async def move(journal: Journal, row: Row[Any], *also: Any, **changes: Any) -> bool:
    """Change a payment, unless it has moved on since `row` was read."""
    unmoved = (payments.c.id == row.id) & (payments.c.status == row.status) & (payments.c.call == row.call)
    change = payments.update().where(unmoved, *also).values(changes)
    return bool(await journal.database.awrite(lambda connection: connection.execute(change).rowcount))


async def mark_refunded(journal: Journal, payment: str, transaction: str, **scope: str) -> dict[str, Any]:
    """Remit holds no key that could send money, so the operator refunds, and says so here."""
    require(r"0x[0-9a-fA-F]{64}", transaction, "A transaction's hash is 0x and 64 hex digits")
    if not (found := list_payments(journal, 1, id=payment, **scope)):
        raise NotFoundError(f"There is no payment {payment}. `remit service payments` lists them.")
    row = found[0]
    if row.status not in ("refund_due", "credit") or not await move(
        journal, row, status="refunded", refund=transaction
    ):
        raise ConflictError(f"Nothing is owed on {payment}. `remit service payments` shows its status.")
    return describe_payment(row) | {"status": "refunded", "refund": transaction}


def describe_payment(row: Row[Any]) -> dict[str, Any]:
    shown = ("id", "status", "service", "job", "payer", "usd", "call", "settlement", "refund", "note")
    return {name: getattr(row, name) for name in shown} | {"claimed_at": iso_time(row.created_at)}
