"""The transaction that adds events to a run, and every table that changes with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, null, select

from remit.core import events as ev
from remit.core.errors import ConflictError, NotFoundError
from remit.core.notices import Notice
from remit.core.waits import Wait
from remit.journal.blob_refs import refer_to_blobs
from remit.journal.chain import Link
from remit.journal.channels import add_deliveries
from remit.journal.erasure import erase_rows
from remit.journal.jobs import project_job
from remit.journal.leases import LeaseLostError, holder_columns
from remit.journal.listings import put_listing
from remit.journal.memories import store_memory
from remit.journal.missions import project_mission
from remit.journal.prepared import Prepared, Query
from remit.journal.schema import events, followups, run_keys, run_metadata, runs, seals, threads, waits
from remit.journal.waits import UNTIL_LIFTED

_AT_HEAD = runs.update().where((runs.c.id == bindparam("run")) & (runs.c.head_seq == bindparam("after")))
_MOVE = _AT_HEAD.values(head_seq=bindparam("head_seq"), updated_at=bindparam("updated_at"))
_FENCE = runs.c.lease_epoch == bindparam("epoch")
_SET_STATUS = _MOVE.values(status=bindparam("status"))
# Naming the status rewrites its index, so an ordinary step does not.
_STEP, _DRIVE, _DECIDE = Prepared(_MOVE.where(_FENCE)), Prepared(_SET_STATUS.where(_FENCE)), Prepared(_SET_STATUS)
_DRIVE_AND_RELEASE = Prepared(_SET_STATUS.where(_FENCE).values(lease_owner=null(), lease_until=null()))
_INSERT_EVENTS, _INSERT_SEAL = Prepared(events.insert()), Prepared(seals.insert())
_THIS_THREAD = (threads.c.tenant == bindparam("of")) & (threads.c.id == bindparam("thread"))
THREAD = Query(select(threads).where(_THIS_THREAD))
_IN_THREAD = threads.update().where(_THIS_THREAD)
_BEGIN_TURN = Prepared(_IN_THREAD.values(active_run=bindparam("run"), turns=bindparam("turn")))
_END_TURN = Prepared(_IN_THREAD.values(active_run=null()))
INSERT_THREAD, _INSERT_RUN = Prepared(threads.insert()), Prepared(runs.insert())
_IN_EVERY_STEP = frozenset({ev.ModelRequested, ev.ModelReplied, ev.CallProposed, ev.CallStarted, ev.CallFinished})


class StaleError(ConflictError):
    """What the events rest on has changed since it was read."""


@dataclass(slots=True)
class Append:
    run: str
    started: ev.RunStarted
    records: Sequence[ev.Record]
    links: Sequence[Link]
    status: str
    status_changed: bool
    seal: str | None
    epoch: int | None  # None for a person's decision, which needs no lease.
    release: bool
    premises: Sequence[Callable[[Connection], bool]]
    totals: Sequence[Callable[[Connection], None]]  # Changes to the tables that add up across runs.
    notices: Sequence[Notice]

    @property
    def lock(self) -> str | None:
        """Caps, balances and threads span a tenant's runs. So may a decision. Any other append needs only its row."""
        spans_runs = self.premises or self.started.account or self.links[0].seq == 1 or self.epoch is None
        return tenant_lock(self.started.tenant) if spans_runs else None

    def __call__(self, connection: Connection) -> None:
        for holds in self.premises:
            if not holds(connection):
                raise StaleError(self.run)
        if self.links[0].seq == 1:
            self._create_run(connection)
        self._move_head(connection)
        started = self.started
        owner = {"run": self.run, "tenant": started.tenant}
        _INSERT_EVENTS.run(connection, *[link._asdict() | owner for link in self.links])
        if self.seal is not None:
            _INSERT_SEAL.run(connection, owner | {"seq": self.links[-1].seq, "envelope": self.seal})
        for record in self.records:
            if type(record.event) not in _IN_EVERY_STEP:
                self._project(connection, record, owner)
            if digests := record.event.blobs():
                refer_to_blobs(connection, started.tenant, self.run, digests)
            if started.traits.sleeps or started.related("step_of"):
                project_mission(connection, self.run, started, record)
            if started.job is not None:
                project_job(connection, self.run, started, started.job, record)
        for update in self.totals:
            update(connection)
        if self.notices:
            add_deliveries(connection, self.notices)

    def _move_head(self, connection: Connection) -> None:
        last = self.links[-1]
        values = {"run": self.run, "after": self.links[0].seq - 1, "head_seq": last.seq}
        values |= {"status": self.status, "updated_at": last.at, "epoch": self.epoch}
        driving = _DRIVE_AND_RELEASE if self.release else _DRIVE if self.status_changed else _STEP
        statement = _DECIDE if self.epoch is None else driving
        if not statement.run(connection, values):
            epoch = connection.scalar(select(runs.c.lease_epoch).where(runs.c.id == self.run))
            raise StaleError(self.run) if self.epoch in (None, epoch) else LeaseLostError(self.run)

    def _create_run(self, connection: Connection) -> None:
        started, at = self.started, self.links[0].at
        this_thread = {"of": started.tenant, "thread": started.thread}
        thread = next(iter(THREAD.rows(connection, **this_thread)), None)
        owner = {"tenant": started.tenant, "user": started.user, "created_at": at}
        if thread is None:
            INSERT_THREAD.run(connection, owner | {"id": started.thread, "turns": 0, "active_run": None})
        else:
            check_thread_is_free(started.thread, started.user, thread.user, thread.active_run)
        if (thread.turns if thread else 0) != started.turn - 1:
            raise ConflictError(f"Thread {started.thread} has just had another turn. Send this one again.")
        _BEGIN_TURN.run(connection, this_thread | {"run": self.run, "turn": started.turn})
        place: dict[str, object] = {"id": self.run, "thread": started.thread, "turn": started.turn}
        place |= {
            "relation": started.relation and started.relation.type,
            "sandbox": started.effective.get("sandbox_id"),
            "profile": started.profile_label,
        }
        place |= {"related": started.relation and started.relation.run, "served": started.account is not None}
        place |= started.model_dump(include={"idempotency_key", "fingerprint", "queued"})
        head = {"kind": started.kind, "status": "running", "erased": False, "updated_at": at, "head_seq": 0}
        _INSERT_RUN.run(connection, owner | place | head | {"lease_epoch": self.epoch} | holder_columns())

    def _label_run(self, connection: Connection, owner: dict[str, str]) -> None:
        if (key := self.started.start_key) is not None:
            if earlier := connection.scalar(select(run_keys.c.run).filter_by(tenant=owner["tenant"], key=key)):
                raise ConflictError(f"This key has just started {earlier}.")
            connection.execute(run_keys.insert(), owner | {"key": key})
        if rows := [owner | {"name": name, "value": value} for name, value in self.started.metadata.items()]:
            connection.execute(run_metadata.insert().values(rows))

    def _project(self, connection: Connection, record: ev.Record, owner: dict[str, str]) -> None:
        event = record.event
        if isinstance(event, ev.RunStarted):
            self._label_run(connection, owner)
        elif isinstance(event, ev.WaitOpened):
            row = {"id": event.wait, "kind": event.kind, "pending": True, "announced": False, "opened_at": record.at}
            due = UNTIL_LIFTED if event.kind == "halt" else Wait(event, record.at).next_deadline
            connection.execute(waits.insert(), owner | row | {"due": due})
        elif isinstance(event, ev.WaitClosed):
            closing = waits.update().where(waits.c.id == event.wait)
            connection.execute(closing.values(pending=False, due=None, closed_at=record.at))
        elif isinstance(event, ev.RunResumed):
            connection.execute(runs.update().filter_by(id=self.run, queued=True).values(queued=False))
        elif isinstance(event, ev.RunEnded):
            _END_TURN.run(connection, {"of": self.started.tenant, "thread": self.started.thread})
        elif isinstance(event, ev.MemoryStored):
            store_memory(connection, self.run, self.started, event, record.at)
        elif isinstance(event, ev.FollowupScheduled):
            connection.execute(followups.delete().where(followups.c.id == event.followup))  # Its call may run twice.
            row = {"id": event.followup, "thread": event.thread, "title": event.title, "due": event.due, "fired": False}
            connection.execute(followups.insert(), owner | row)
        elif isinstance(event, ev.WorkspaceSaved):
            put_listing(connection, self.started.tenant, event.name, event.listing)
        elif isinstance(event, ev.RunErased):
            erase_rows(connection, self.run, record.seq)


def tenant_lock(tenant: str) -> str:
    return f"tenant {tenant}"


def check_thread_is_free(thread: str, user: str, owner: str, active_run: str | None) -> None:
    if user != owner:
        raise NotFoundError(f"{user} has no thread {thread}. Start a new thread.")
    if active_run is not None:
        raise ConflictError(f"Thread {thread} is busy with {active_run}. Finish or cancel that run first.")
