"""Monthly caps, and usage from the ledger."""

import re
from decimal import Decimal
from typing import Any, Literal

from sqlalchemy import Connection, func, select

from remit.core.errors import UsageError
from remit.core.ids import iso_time, now_ms
from remit.core.money import DOLLARS
from remit.journal.charges import WHOLE_TENANT, caps_of, dollars, month_of, nanodollars
from remit.journal.database import Database
from remit.journal.schema import balances, caps, charges

Grouping = Literal["user", "model", "run", "token", "day"]
_MAX_ROWS = 1000
_DAY_MS = 86_400_000


def check_usd(usd: str | None) -> None:
    if usd is not None and not re.fullmatch(DOLLARS, usd):
        raise UsageError(f"{usd!r} is not an amount of dollars. Write it like 25 or 0.50.")


def set_cap(database: Database, tenant: str, account: str, usd: str | None) -> None:
    """`account` is a token's id, or WHOLE_TENANT. None lifts the cap."""
    check_usd(usd)

    def change(connection: Connection) -> None:
        connection.execute(caps.delete().where(caps.c.tenant == tenant, caps.c.account == account))
        if usd is not None:
            connection.execute(caps.insert().values(tenant=tenant, account=account, nano=nanodollars(Decimal(usd))))

    database.write(change)


def usage(database: Database, tenant: str, user: str | None, month: str | None, by: Grouping) -> dict[str, Any]:
    """A month's charges, of one user or (None) of the whole tenant. Months and days are UTC."""
    month, column = month or month_of(now_ms()), charges.c
    group = (column.at // _DAY_MS) if by == "day" else column[by]
    sums = [func.sum(column[name]) for name in ("input_tokens", "output_tokens", "nano")]
    mine = [column.tenant == tenant, column.month == month, *([] if user is None else [column.user == user])]
    counted = [func.count(), func.count(column.nano), *sums]
    order = group if by == "day" else sums[2].desc()
    committed = select(balances.c.nano).filter_by(tenant=tenant, account=WHOLE_TENANT, month=month)
    with database.read() as connection:
        rows = connection.execute(select(group, *counted).where(*mine).group_by(group).order_by(order).limit(_MAX_ROWS))
        groups = [{by: iso_time(row[0] * _DAY_MS)[:10] if by == "day" else row[0]} | _totals(*row[1:]) for row in rows]
        total = _totals(*connection.execute(select(*counted).where(*mine)).one())
        cap = caps_of(connection, tenant, [WHOLE_TENANT]).get(WHOLE_TENANT)
        held = connection.scalar(committed) or 0
    limits = {"cap_usd": None if cap is None else dollars(cap), "committed_usd": dollars(held)}
    return {"month": month, **total, **(limits if user is None else {}), "groups": groups}


def _totals(count: int, priced: int, tokens_in: int | None, tokens_out: int | None, nano: int | None) -> dict[str, Any]:
    return {
        "requests": count,
        "input_tokens": tokens_in or 0,
        "output_tokens": tokens_out or 0,
        "cost_usd": dollars(nano or 0) if priced == count else None,
        "known_cost_usd": dollars(nano or 0),
    }
