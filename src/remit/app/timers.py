"""What is due now. Firing a timer is safe to repeat and to race, so any dispatcher may do it."""

from typing import NamedTuple

from sqlalchemy import select

from remit.journal.journal import Journal
from remit.journal.schema import followups, missions, payments, schedules


class Timer(NamedTuple):
    at: int
    kind: str
    id: str


_SOURCES = {
    "followup": select(followups.c.due, followups.c.id).where(followups.c.fired == False),  # noqa: E712
    "schedule": select(schedules.c.due, schedules.c.id),
    "mission": select(missions.c.due, missions.c.run),
    "payment": select(payments.c.due, payments.c.id),
}


def due(journal: Journal, now: int) -> list[Timer]:
    """Oldest first. `Upkeep.fire` acts on each."""
    with journal.database.read() as connection:
        return sorted(
            Timer(at, kind, name)
            for kind, query in _SOURCES.items()
            for at, name in connection.execute(query.where(query.selected_columns.due <= now))
        )
