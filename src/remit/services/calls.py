"""Job calls as the journal holds them. A call is a thread, and each attempt at it is a run."""

from typing import Any

from sqlalchemy import Row, func, select

from remit.core.ids import iso_time
from remit.core.transitions import ENDED
from remit.journal.journal import Journal
from remit.journal.schema import job_calls, runs

_ATTEMPTS = select(job_calls, *runs.c["user", "status", "head_seq", "turn", "created_at"]).join_from(
    job_calls, runs, runs.c.id == job_calls.c.run
)


def attempts(journal: Journal, limit: int, *where: Any, oldest_first: bool = False) -> list[Row[Any]]:
    order = [job_calls.c.run] if oldest_first else [runs.c.created_at.desc(), runs.c.turn.desc()]
    with journal.database.read() as connection:
        return list(connection.execute(_ATTEMPTS.where(*where).order_by(*order).limit(limit)))


def latest(journal: Journal, call: str) -> Row[Any] | None:
    return next(iter(attempts(journal, 1, job_calls.c.call == call)), None)


def of_service(tenant: str, service: str) -> Any:
    return (job_calls.c.tenant == tenant) & (job_calls.c.service == service)


def queued(journal: Journal, tenant: str, service: str, limit: int) -> list[str]:
    unstarted = (runs.c.status == "running") & (runs.c.head_seq == 1)
    return [row.run for row in attempts(journal, limit, of_service(tenant, service), unstarted, oldest_first=True)]


def unfinished(journal: Journal, tenant: str, service: str) -> list[Row[Any]]:
    """Counts, by status and by the version that took them."""
    groups = (runs.c.status, (runs.c.head_seq > 1).label("begun"), job_calls.c.version)
    query = select(*groups, func.count().label("calls")).join_from(job_calls, runs, runs.c.id == job_calls.c.run)
    where = (of_service(tenant, service), runs.c.status.in_(("running", "waiting")))
    with journal.database.read() as connection:
        return list(connection.execute(query.where(*where).group_by(runs.c.status, "begun", job_calls.c.version)))


def describe_call(row: Row[Any]) -> dict[str, Any]:
    status = "queued" if row.status not in ENDED and row.head_seq == 1 else row.status
    about = {name: getattr(row, name) for name in ("service", "job", "version", "trigger", "user", "run", "payment")}
    return {"id": row.call, "status": status} | about | {"attempt": row.turn, "queued_at": iso_time(row.created_at)}


def list_calls(journal: Journal, limit: int, *where: Any) -> list[dict[str, Any]]:
    newest: dict[str, Row[Any]] = {}
    for row in attempts(journal, limit, *where):
        newest.setdefault(row.call, row)
    return [describe_call(row) for row in newest.values()]
