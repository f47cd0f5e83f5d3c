"""The runs that have worked in a sandbox. Their threads are named after it."""

from typing import Any

from sqlalchemy import Row, select

from remit.core.events import RunStarted
from remit.journal.schema import runs
from remit.runtime.sandboxes.registry import Box


def runs_in(box: Box, kind: str = "") -> list[Row[Any]]:
    named = runs.c.thread.startswith(f"{box.id}/{kind}", autoescape=True)
    with box.home.journal.database.read() as connection:
        return list(connection.execute(select(runs).where(runs.c.tenant == box.tenant, named).order_by(runs.c.id)))


def sessions_of(box: Box) -> list[dict[str, Any]]:
    sessions = []
    for row in {row.thread: row for row in runs_in(box, "session/") if not row.erased}.values():
        started = box.home.journal.records(row.id)[0].event
        assert isinstance(started, RunStarted)
        facts = {"turns": row.turn, "profile": started.profile_digest, "last_run": row.id, "status": row.status}
        sessions.append({"name": row.thread.rpartition("/")[2], **facts})
    return sessions
