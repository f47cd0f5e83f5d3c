"""Connections, and the one thread that writes. Work that queues up during a commit shares the next one.

A lone run on a fast disk commits on its own thread instead, because the hop would cost more than the commit.
"""

import asyncio
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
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
# While commits take less than this on average, one may hold up an event loop.
_QUICK_SECONDS = 0.01


class Job(NamedTuple):
    work: Callable[[Connection], Any]
    lock: str | None


class Database:
    def __init__(self, url: str | URL) -> None:
        self.store = open_store(url)
        self._engine = self.store.engine
        # Closing the last connection folds the WAL into the main file, so it is not left to the garbage collector.
        weakref.finalize(self, self._engine.dispose)
        self._jobs: queue.SimpleQueue[tuple[Job, Future[Any]]] = queue.SimpleQueue()
        self._writer: threading.Thread | None = None
        self._writer_lock = threading.Lock()
        self._committing = threading.Lock()
        self._queued = 0
        self._usual_seconds = 0.0
        self._impatient: Connection | None = None
        self._close_impatient: Callable[[], object] = lambda: None
        with self.read() as connection:
            current = stored_revision(connection) == REVISION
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

    def write(self, work: Callable[[Connection], T], lock: str | None = COMMON_LOCK) -> T:
        return self.submit(work, lock).result()

    async def awrite(self, work: Callable[[Connection], T], lock: str | None = COMMON_LOCK) -> T:
        return await asyncio.wrap_future(self.submit(work, lock))

    def submit(self, work: Callable[[Connection], T], lock: str | None = COMMON_LOCK) -> Future[T]:
        """Run `work` atomically. The future resolves once it is on disk, and cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._writer_lock:
            self._queued += 1
            self._jobs.put((Job(work, lock), future))
            if self._writer is None or not self._writer.is_alive():
                self._writer = threading.Thread(target=self._write_until_idle, name="remit-journal", daemon=True)
                self._writer.start()
        return future

    def write_if_quick(self, work: Callable[[Connection], None]) -> bool:
        """Like `write`, on this thread. False, with nothing written, if it might have had to wait."""
        slow = self.store.shared or self._queued or self._usual_seconds > _QUICK_SECONDS
        if slow or not self._committing.acquire(blocking=False):
            return False
        try:
            if self._impatient is None:
                self._impatient = self._engine.connect()
                self._impatient.detach()
                self._close_impatient = weakref.finalize(self, self._impatient.close)
                run_sql(self._impatient, "PRAGMA busy_timeout=0")
            self._timed_commit(self._impatient, [Job(work, None)])
        except BaseException as error:
            self._impatient = None
            self._close_impatient()  # This rolls back.
            if not isinstance(error, DBAPIError):
                raise
            if "locked" in str(error.orig):
                return False
            raise self._explain(error) from error
        finally:
            self._committing.release()
        return True

    def scrub(self) -> None:
        with self.read() as connection:
            self.store.scrub(connection)

    def _write_until_idle(self) -> None:
        while batch := self._next_batch():
            outcomes = self._write_batch([job for job, _ in batch])
            with self._writer_lock:
                self._queued -= len(batch)
            for (_, future), (value, failure) in zip(batch, outcomes, strict=True):
                if failure is None:
                    future.set_result(value)
                else:
                    future.set_exception(self._explain(failure))

    def _write_batch(self, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
        while True:
            try:
                with self._committing, self._engine.connect() as connection:
                    return self._timed_commit(connection, batch)
            except Exception as error:
                # Two machines' batches met on two rows. This one was rolled back, so that the other could go on.
                if not (isinstance(error, DBAPIError) and "deadlock detected" in str(error.orig)):
                    return [(None, error)] * len(batch)

    def _timed_commit(self, connection: Connection, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
        began = time.monotonic()
        outcomes = _commit(self.store, connection, batch)
        self._usual_seconds += (time.monotonic() - began - self._usual_seconds) / 16
        return outcomes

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
    store.begin(connection, {job.lock for job in batch if job.lock is not None})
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
