"""The index of missions, which changes in the transaction of the events that it follows."""

from sqlalchemy import Connection, select

from remit.core import events as ev
from remit.core.errors import ConflictError
from remit.journal.schema import missions


def project_mission(connection: Connection, run: str, started: ev.RunStarted, record: ev.Record) -> None:
    """A mission that waits holds no process, so whatever could let it go on makes it due."""
    event = record.event
    if isinstance(event, ev.RunStarted) and started.kind == "mission":
        key = {"tenant": started.tenant, "id": started.input["id"]}
        if connection.execute(select(missions.c.run).filter_by(**key)).first():
            raise ConflictError(f"There is already a mission {key['id']}. Give this one another id.")
        connection.execute(missions.insert().values(**key, run=run, due=record.at))
    elif isinstance(event, ev.WaitClosed | ev.RunEnded | ev.MissionHeld):
        mission = run if started.kind == "mission" else started.parent
        connection.execute(missions.update().where(missions.c.run == mission).values(due=record.at))
