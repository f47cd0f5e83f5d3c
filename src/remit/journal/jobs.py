"""The index of job calls, which changes in the transaction of the events that it follows."""

from sqlalchemy import Connection

from remit.core import events as ev
from remit.journal.schema import job_calls, payments


def project_job(connection: Connection, run: str, started: ev.RunStarted, job: ev.JobCall, record: ev.Record) -> None:
    if isinstance(record.event, ev.RunStarted):
        place = {"run": run, "tenant": started.tenant, "call": started.thread}
        connection.execute(job_calls.insert(), place | job.model_dump(exclude={"blueprint"}))
    elif job.payment is not None and isinstance(record.event, ev.RunEnded | ev.WaitClosed):
        open_payment = (payments.c.id == job.payment) & (payments.c.status == "queued")
        connection.execute(payments.update().where(open_payment).values(due=record.at))
