"""One run, open for writing. Events are staged, folded at once, and made durable together by `commit`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection, select

from remit.core import events as ev
from remit.core.canonical import clean_text, digest_bytes
from remit.core.ids import now_ms
from remit.core.notices import Notice, notices_of
from remit.core.redaction import Masker
from remit.core.state import RunState
from remit.core.threads import finished, in_thread
from remit.journal import chain
from remit.journal.append import Append, StaleError, tenant_lock
from remit.journal.charges import CapReachedError, charge_changes
from remit.journal.erasure import require_kept
from remit.journal.journal import ErasedError, Journal, decode_all
from remit.journal.leases import Lease, LeaseLostError
from remit.journal.schema import runs
from remit.journal.seals import make_seal
from remit.journal.tallies import Counter, History, actions_elsewhere, insert_tallies, read_history, roll_up, tallies_of

Staged = tuple[ev.Record, bytes]
T = TypeVar("T")

_SLEEP_MS = 1000


class RunLog:
    """`state` is replaced when someone else has appended, so never keep a part of it across a commit."""

    state: RunState
    masker: Masker

    def __init__(self, journal: Journal, run: str, lease: Lease | None) -> None:
        self.journal = journal
        self.run = run
        self.lease = lease
        self.listeners: list[Callable[[ev.Record], None]] = []
        # Awaited before results are committed, to stage what has to be committed with them.
        self.before_results: Callable[[], Awaitable[None]] | None = None
        self._head = chain.GENESIS
        self._durable = 0
        self._stored_status = "running"
        self._charged = Decimal(0)
        self._staged: list[Staged] = []
        self._writing: list[Staged] = []
        self._untold: list[Notice] = []
        self._read_history = False
        self._premises: list[Callable[[Connection], bool]] = []
        self._committing = asyncio.Lock()
        self._broken: BaseException | None = None
        self._clock_offset = _clock_offset()

    @classmethod
    async def create(cls, journal: Journal, run: str, started: ev.RunStarted, kept: Collection[str] = ()) -> "RunLog":
        """Record a new run, with its lease already held, unless one of the `kept` runs has been erased meanwhile."""
        journal.keys.require()
        log = cls(journal, run, Lease(run, epoch=1))
        log.masker = journal.masker(started.tenant)
        event, body = log._masked(started)
        record = ev.Record(1, now_ms(), event)
        log.state = RunState(run, record)
        log._staged.append((record, body))
        if kept:
            log._premises.append(partial(require_kept, kept))
        await log.commit()
        assert log.lease is not None
        journal.leases.keep(log.lease)
        return log

    @classmethod
    def read(cls, journal: Journal, run: str, lease: Lease | None = None) -> "RunLog":
        log = cls(journal, run, lease)
        log.masker = journal.masker(journal.runs.find(run).tenant)
        log._reload()
        return log

    @classmethod
    async def take(cls, journal: Journal, run: str) -> "RunLog":
        """For its driver. Raises RunBusyError if it has another."""
        journal.runs.find(run)
        lease = await journal.leases.acquire(run)
        try:
            return cls.read(journal, run, lease)
        except BaseException:
            await journal.leases.release(lease)
            raise

    @classmethod
    def decide(cls, journal: Journal, run: str, choose: Callable[[RunState], list[ev.Event]]) -> None:
        """Append by compare-and-swap, without the lease. `choose` sees the current head, again if it moves.

        It blocks, as do `put_blob` and `put_artifact`, so async code calls them in a thread.
        """
        while True:
            log = cls.read(journal, run)
            log.stage(*choose(log.state))
            with suppress(StaleError):
                if log._staged:
                    journal.database.write(append := log._take_staged(), append.lock)
                    log._tell(append.notices)
                return

    @classmethod
    def decide_together(
        cls,
        journal: Journal,
        ids: Sequence[str],
        choose: Callable[[RunState], list[ev.Event]],
        then: Callable[[Connection], None],
    ) -> None:
        """As `decide`, for those of the runs that are not erased, in one transaction that ends with `then`."""
        locks, appends = {tenant_lock(journal.runs.find(run).tenant) for run in ids}, list[Append]()

        def write(connection: Connection) -> None:
            for append in appends:
                append(connection)
            then(connection)

        while True:
            appends.clear()
            for run in ids:
                with suppress(ErasedError):
                    log = cls.read(journal, run)
                    log.stage(*choose(log.state))
                    appends.append(log._take_staged())
            with suppress(StaleError):
                return journal.database.write(write, locks)

    def stage(self, *events: ev.Event) -> None:
        if (slept := _clock_offset() - self._clock_offset) > _SLEEP_MS:
            self._clock_offset += slept
            if self.lease is not None and self.state.status == "running":
                events = (ev.RunSuspended(ms=slept), *events)
        for event in events:
            masked, body = self._masked(event)
            self._stage(masked, body, now_ms())

    # What follows reads about other runs. The next commit reads it again, and if it has changed, tentative events go.

    def history(self, wanted: Collection[Counter], now: int) -> History:
        """What the calls that have started add up to, this run's included."""
        unwritten = tallies_of(self.state, (record for record, _ in self._writing + self._staged))
        self._read_history = True
        return self._relied_on(partial(read_history, state=self.state, wanted=wanted, now=now, unwritten=unwritten))

    def actions_elsewhere(self) -> int:
        return self._relied_on(partial(actions_elsewhere, state=self.state))

    @property
    def relies_on_others(self) -> bool:
        return bool(self._premises and self._staged)

    def rely_on_head(self, run: str, seq: int) -> None:
        head = select(runs.c.head_seq).filter_by(id=run)
        self._premises.append(lambda connection: bool(connection.scalar(head) == seq))

    def _relied_on(self, read: Callable[[Connection], T]) -> T:
        with self.journal.database.read() as connection:
            seen = read(connection)
        self._premises.append(lambda connection: read(connection) == seen)
        return seen

    async def commit(self) -> None:
        """Make what is staged durable. Tentative events may be dropped instead: look at `state` afterwards."""
        async with self._committing:
            if self._broken is not None:
                raise self._broken
            while self._staged:
                if self.before_results is not None:
                    await self._precede_results(self.before_results)
                self._writing = self._staged
                append = self._take_staged()
                written = self.journal.database.submit(append, append.lock)
                try:
                    await finished(written)
                finally:
                    batch, self._writing = self._writing, []
                    self._settle(written.exception(), append, batch)
        if self._untold:
            untold, self._untold = self._untold, []
            await in_thread(self._tell, untold)

    async def refresh(self) -> None:
        """Take in what others have appended. Raises LeaseLostError if the run has another driver."""
        async with self._committing:
            row = self.journal.runs.find(self.run)
            if self.lease is not None and row.lease_epoch != self.lease.epoch:
                self._broken = LeaseLostError(self.run)
                raise self._broken
            if row.head_seq > self._durable:
                self._rebase(self._staged)

    def put_blob(self, data: bytes) -> str:
        """The reference is stored first, so that erasing finds the file even if its event is never committed."""
        tenant, digest = self.state.started.tenant, digest_bytes(data)
        self.journal.listings.refer(tenant, self.run, [digest])
        return self.journal.blobs.put(tenant, data)

    def put_artifact(self, name: str, data: bytes, call: str | None = None) -> ev.ArtifactStored:
        """Store a file with its secrets masked. The event is the caller's to stage."""
        data = self.masker.mask_file(data)
        return ev.ArtifactStored(name=clean_text(name), blob=self.put_blob(data), size=len(data), call=call)

    def is_durable(self, seq: int) -> bool:
        return seq <= self._durable

    async def close(self) -> None:
        """The callbacks go too. They lead back here, and a cycle would be left for a collection that stalls others."""
        self.listeners, self.before_results = [], None
        if self.lease is not None:
            self.lease.on_change, self.lease.in_call = Lease.on_change, Lease.in_call
            await self.journal.leases.release(self.lease)

    async def _precede_results(self, hook: Callable[[], Awaitable[None]]) -> None:
        """Again, if another result has come in meanwhile."""
        covered = 0
        while (results := sum(isinstance(record.event, ev.CallFinished) for record, _ in self._staged)) > covered:
            covered = results
            await hook()

    def _masked(self, event: ev.Event) -> tuple[ev.Event, bytes]:
        body, masker = chain.encode(event), self.masker
        if masker.finds(body.decode()):
            event = event.model_validate(masker.mask(event.model_dump(mode="json")))
            body = chain.encode(event)
        return event, body

    def _stage(self, event: ev.Event, body: bytes, at: int) -> None:
        record = ev.Record(self.state.seq + 1, at, event)
        self.state.apply(record)
        self._staged.append((record, body))

    def _take_staged(self) -> Append:
        state, links, head = self.state, [], self._head
        for record, body in self._staged:
            links.append(chain.link(self.run, record, body, head))
            head = links[-1].hash
        at_rest = state.status != "running"
        seal = None
        if at_rest:
            seal = make_seal(self.journal.keys, self.run, head, state.seq, state.status, state.intent_keys)
        records = [record for record, _ in self._staged]
        self._staged = []
        epoch = None
        if self.lease is not None:
            epoch, self.lease.seen = self.lease.epoch, state.seq
        # The lease goes in the same compare-and-swap, so no decision can slip in unseen before it.
        release = at_rest and epoch is not None
        premises, self._premises = self._premises, []
        totals: list[Callable[[Connection], None]] = [partial(insert_tallies, rows=tallies_of(state, records))]
        if premises and self._read_history:
            totals.append(partial(roll_up, tenant=state.started.tenant, now=now_ms()))
        if state.started.account is not None:
            totals.append(charge_changes(state, records, self._charged))
            self._charged = state.committed_usd
        status = (state.status, state.status != self._stored_status)
        notices = notices_of(state, records)
        return Append(self.run, state.started, records, links, *status, seal, epoch, release, premises, totals, notices)

    def _settle(self, error: BaseException | None, append: Append, batch: list[Staged]) -> None:
        if isinstance(error, StaleError | CapReachedError):
            self._rebase(batch + self._staged)
            if isinstance(error, CapReachedError):
                raise error
        elif error is not None:
            self._broken = error
            raise error
        else:
            self._head, self._durable = append.links[-1].hash, append.links[-1].seq
            self._stored_status = append.status
            if append.release and self.lease is not None:
                self.journal.leases.forget(self.lease)
            self._announce(list(append.records))
            if self.journal.listener is not None:
                self._untold += append.notices

    def _tell(self, notices: Sequence[Notice]) -> None:
        if (listener := self.journal.listener) is not None:
            for notice in notices:
                listener(notice)

    def _rebase(self, unwritten: list[Staged]) -> None:
        known = self._durable
        self._announce(self._reload()[known:])
        for record, body in unwritten:
            if not record.event.tentative:
                self._stage(record.event, body, record.at)

    def _reload(self) -> list[ev.Record]:
        links = self.journal.links(self.run)
        records = decode_all(self.run, links)
        self.state = RunState.fold(self.run, records)
        self._head, self._durable, self._staged = links[-1].hash, links[-1].seq, []
        self._premises, self._charged, self._stored_status = [], self.state.committed_usd, self.state.status
        if self.lease is not None:
            self.lease.seen = self._durable
        return records

    def _announce(self, records: list[ev.Record]) -> None:
        for record in records:
            for listener in self.listeners:
                listener(record)


def _clock_offset() -> int:
    """It grows while the machine sleeps, since the monotonic clock then stands still."""
    return now_ms() - time.monotonic_ns() // 1_000_000
