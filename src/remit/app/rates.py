"""Counts each user's requests in the current minute: in memory, or in the database when several servers share one."""

from collections import Counter

from sqlalchemy import Connection, case, func
from sqlalchemy.dialects.postgresql import insert

from remit.core.ids import now_ms
from remit.journal.database import Database
from remit.journal.schema import request_counts

_MINUTE_MS = 60_000


class Rates:
    def __init__(self, database: Database, per_minute: int) -> None:
        self._database = database
        self.per_minute = per_minute
        self._counts: Counter[tuple[str, str]] = Counter()
        self._minute = 0

    async def wait_for(self, tenant: str, user: str) -> float:
        """Count a request. Returns 0 if it is within the limit, and otherwise the seconds until one will be."""
        minute, elapsed = divmod(now_ms(), _MINUTE_MS)
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[tenant, user] += 1
        # A flood is refused without a write.
        if self._database.store.shared and self._counts[tenant, user] <= self.per_minute:
            count = await self._database.awrite(lambda connection: _count(connection, tenant, user, minute), None)
        else:
            count = self._counts[tenant, user]
        return 0 if count <= self.per_minute else (_MINUTE_MS - elapsed) / 1000


def _count(connection: Connection, tenant: str, user: str, minute: int) -> int:
    table = request_counts.c
    # A server whose clock is behind adds to the newer minute.
    changes = {
        "requests": case((table.minute < minute, 1), else_=table.requests + 1),
        "minute": func.greatest(table.minute, minute),
    }
    first = insert(request_counts).values(tenant=tenant, user=user, minute=minute, requests=1)
    upsert = first.on_conflict_do_update(index_elements=[table.tenant, table.user], set_=changes)
    return int(connection.execute(upsert.returning(table.requests)).scalar_one())
