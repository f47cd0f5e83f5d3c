"""Takes a user's name out of the tables, and finds where it still stands."""

import json
import re
from collections.abc import Iterator

from sqlalchemy import Connection, String, select

from remit.core.events import RunErased
from remit.core.quorums import person_key
from remit.journal.blob_refs import BlobOwners, drop_blobs
from remit.journal.schema import (
    charges,
    events,
    metadata,
    period_totals,
    profiles,
    request_counts,
    runs,
    schedules,
    tallies,
    thread_labels,
    threads,
    tokens,
    uploads,
)
from remit.journal.tallies import user_as_owner


class Users(BlobOwners):
    def forget(self, tenant: str, user: str, alias: str) -> None:
        """What bills and caps rest on stays, under the alias. So does the name on a run that is not erased."""

        def forget(connection: Connection) -> None:
            theirs = {"tenant": tenant, "user": user}
            for upload in connection.scalars(
                select(uploads.c.id).filter_by(**theirs).where(uploads.c.run == uploads.c.id)
            ).all():
                drop_blobs(connection, self._blobs, upload)
                connection.execute(uploads.delete().filter_by(id=upload))
            for table in (profiles, schedules, request_counts):
                connection.execute(table.delete().filter_by(**theirs))
            _end_tokens(connection, tenant, user, alias)
            _blank_erasures_by(connection, tenant, user)
            kept = select(runs.c.thread).filter_by(**theirs, erased=False)
            connection.execute(charges.update().filter_by(**theirs).values(user=alias))
            if not _spellings(connection, tenant, user):  # Otherwise a run may yet go on, under the user's caps.
                connection.execute(tallies.update().filter_by(**theirs).values(user=alias))
                owner = period_totals.update().filter_by(tenant=tenant, owner=user_as_owner(user))
                connection.execute(owner.values(owner=user_as_owner(alias)))
            spent = connection.scalars(select(threads.c.id).filter_by(**theirs).where(threads.c.id.not_in(kept))).all()
            for number, thread in enumerate(spent):
                connection.execute(thread_labels.update().filter_by(tenant=tenant, thread=thread).values(title=None))
                renamed = f"{alias}_{number}" if names(user, thread) else thread
                connection.execute(threads.update().filter_by(tenant=tenant, id=thread).values(user=alias, id=renamed))
                connection.execute(runs.update().filter_by(tenant=tenant, thread=thread).values(user=alias))
                for table in (each for each in metadata.tables.values() if renamed != thread and "thread" in each.c):
                    connection.execute(table.update().filter_by(tenant=tenant, thread=thread).values(thread=renamed))

        self._database.write(forget)

    def spellings(self, tenant: str, user: str) -> list[str]:
        with self._database.read() as connection:
            return _spellings(connection, tenant, user)

    def spellings_left(self, tenant: str, user: str) -> list[str]:
        """Also those on erased runs, until `forget` is given that very spelling."""
        everyone = self._column(select(runs.c.user).filter_by(tenant=tenant).distinct())
        return sorted(each for each in everyone if person_key(each) == person_key(user))

    def tables_naming(self, tenant: str, user: str) -> Iterator[tuple[str, int]]:
        """Each column of text that holds the name, with its number of such rows. An event's body is not text."""
        for table in (each for each in metadata.tables.values() if "tenant" in each.c):
            for column in (each for each in table.c if isinstance(each.type, String) and each.name != "tenant"):
                found = self._column(
                    select(column).where(table.c.tenant == tenant, column.icontains(user, autoescape=True))
                )
                if count := sum(names(user, text) for text in found):
                    yield f"{table.name}.{column.name}", count


def names(user: str, text: str) -> bool:
    """Whether the name stands in the text, and not as part of a longer word."""
    return re.search(rf"(?<![^\W_]){re.escape(user)}(?![^\W_])", text, re.IGNORECASE) is not None


def _spellings(connection: Connection, tenant: str, user: str) -> list[str]:
    """Each way in which this person's name is written on a run that is not erased."""
    everyone = connection.scalars(select(runs.c.user).filter_by(tenant=tenant, erased=False).distinct())
    return [each for each in everyone if person_key(each) == person_key(user)]


def _blank_erasures_by(connection: Connection, tenant: str, user: str) -> None:
    """The body of `run.erased` only names who did it. Like those before it, it can go and leave the chain whole."""
    last = (events.c.run == runs.c.id) & (events.c.seq == runs.c.head_seq)
    named = runs.c.tenant == tenant, runs.c.erased, events.c.type == RunErased.type, events.c.body.is_not(None)
    for run, seq, body in connection.execute(
        select(events.c.run, events.c.seq, events.c.body).where(last, *named)
    ).all():
        if person_key(json.loads(body)["by"]) == person_key(user):
            connection.execute(events.update().filter_by(run=run, seq=seq).values(salt=None, body=None))


def _end_tokens(connection: Connection, tenant: str, user: str, alias: str) -> None:
    for row in connection.execute(select(tokens).filter_by(tenant=tenant)).all():
        if (identity := json.loads(row.identity))["user"] == user:
            ended = {"revoked": True, "identity": json.dumps(identity | {"user": alias})}
            connection.execute(tokens.update().filter_by(id=row.id).values(ended))
