"""Connections, and the one thread that writes. Work that queues up during a commit shares the next one."""

import asyncio
import queue
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import URL, Connection, Row
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from remit.core.errors import StorageError, UsageError
from remit.journal.migrate import migrate, stored_revision
from remit.journal.prepared import Query, run_sql
from remit.journal.schema import REVISION
from remit.journal.stores import Store, open_store

T = TypeVar("T")

# Writes under one lock never overlap, on any machine. This one is for all but the busiest, which name their own.
COMMON_LOCK = "journal"
_IDLE_SECONDS = 2.0
_DEADLOCK = "40P01"


class Job(NamedTuple):
    work: Callable[[Connection], Any]
    locks: Collection[str]


class Database:
    def __init__(self, place: Path | str) -> None:
        self.store = open_store(URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place)
        self._engine = self.store.engine
        # Closing the last connection folds the WAL into the main file, so it is not left to the garbage collector.
        self._closing = ExitStack()
        self._closing.callback(self._engine.dispose)
        weakref.finalize(self, self._closing.close)
        self._jobs: queue.SimpleQueue[tuple[Job, Future[Any]]] = queue.SimpleQueue()
        self._writer: threading.Thread | None = None
        self._writer_lock = threading.Lock()
        with self.read() as connection:
            current = stored_revision(connection) == REVISION
            self._closing.callback(self.store.claim())
        if not current:
            self.write(migrate)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._explain(error) from error

    def rows(self, query: Query, **values: object) -> list[Row[Any]]:
        with self.read() as connection:
            return query.rows(connection, **values)

    def write(self, work: Callable[[Connection], T], lock: str | set[str] | None = COMMON_LOCK) -> T:
        return self.submit(work, lock).result()

    async def awrite(self, work: Callable[[Connection], T], lock: str | None = COMMON_LOCK) -> T:
        return await asyncio.wrap_future(self.submit(work, lock))

    def submit(self, work: Callable[[Connection], T], lock: str | set[str] | None = COMMON_LOCK) -> Future[T]:
        """Run `work` atomically. The future resolves once it is on disk, and cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._writer_lock:
            self._jobs.put((Job(work, {lock} if isinstance(lock, str) else lock or ()), future))
            if self._writer is None or not self._writer.is_alive():
                self._writer = threading.Thread(target=self._write_until_idle, name="remit-journal", daemon=True)
                self._writer.start()
        return future

    def _write_until_idle(self) -> None:
        while batch := self._next_batch():
            outcomes = self._write_batch([job for job, _ in batch])
            for (_, future), (value, failure) in zip(batch, outcomes, strict=True):
                if failure is None:
                    future.set_result(value)
                else:
                    future.set_exception(self._explain(failure))

    def _write_batch(self, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
        while True:
            try:
                with self._engine.connect() as connection:
                    return _commit(self.store, connection, batch)
            except Exception as error:
                # Two machines' batches met on two rows. This one was rolled back, so that the other could go on.
                if not (isinstance(error, DBAPIError) and getattr(error.orig, "sqlstate", None) == _DEADLOCK):
                    return [(None, error)] * len(batch)

    def _next_batch(self) -> list[tuple[Job, Future[Any]]]:
        try:
            batch = [self._jobs.get(timeout=_IDLE_SECONDS)]
        except queue.Empty:
            batch = []
        with self._writer_lock:
            while not self._jobs.empty():
                batch.append(self._jobs.get())
            if not batch:
                self._writer = None
        return batch

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, DBAPIError):
            return error
        cause = str(error.orig).strip().partition("\n")[0]
        if isinstance(error, DataError):
            return UsageError(f"The journal cannot take one of these values: {cause}. Correct it.")
        return StorageError(f"The journal at {self.store.name} cannot be used: {cause}. {self.store.advice(cause)}")


def _commit(store: Store, connection: Connection, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
    """If this raises, closing the connection rolls back."""
    store.begin(connection, {lock for job in batch for lock in job.locks})
    outcomes: list[tuple[Any, Exception | None]]
    outcomes = [_attempt(connection, job) for job in batch] if len(batch) > 1 else [(batch[0].work(connection), None)]
    store.commit(connection)
    return outcomes


def _attempt(connection: Connection, job: Job) -> tuple[Any, Exception | None]:
    run_sql(connection, "SAVEPOINT job")
    try:
        value = job.work(connection)
    except Exception as error:
        # After any other error of the database, it may have rolled everything back, so the whole batch fails.
        if isinstance(error, DBAPIError) and not isinstance(error, IntegrityError | DataError):
            raise
        run_sql(connection, "ROLLBACK TO job")
        return None, error
    run_sql(connection, "RELEASE job")
    return value, None
