"""Connections, and the one thread that writes. Work that queues up during a commit shares the next one.

A lone run on a fast disk commits on its own thread instead, because the hop would cost more than the commit.
"""

import asyncio
import queue
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from remit.core.errors import StorageError, UsageError
from remit.journal.migrate import migrate, stored_revision
from remit.journal.prepared import Prepared
from remit.journal.schema import REVISION

T = TypeVar("T")
Job = tuple[Callable[[Connection], Any], Future[Any]]

LOCK_TIMEOUT_SECONDS = 10.0
_IDLE_SECONDS = 2.0
# While commits take less than this on average, one may hold up an event loop.
_QUICK_SECONDS = 0.01
_BEGIN = Prepared(text("BEGIN IMMEDIATE"))


class Database:
    def __init__(self, url: str | URL) -> None:
        try:
            self.url = make_url(url)
        except ArgumentError:
            raise UsageError("The database URL cannot be parsed. Write it as sqlite:///PATH.") from None
        if self.url.get_backend_name() != "sqlite":
            raise UsageError(f"The journal cannot be kept in {self.url.get_backend_name()}. Use sqlite:///PATH.")
        self._engine = create_engine(self.url, connect_args={"timeout": LOCK_TIMEOUT_SECONDS}, max_overflow=-1)
        event.listen(self._engine, "connect", _configure_sqlite)
        # Closing the last connection folds the WAL into the main file, so it is not left to the garbage collector.
        weakref.finalize(self, self._engine.dispose)
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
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

    def write(self, work: Callable[[Connection], T]) -> T:
        return self.submit(work).result()

    async def awrite(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.wrap_future(self.submit(work))

    def submit(self, work: Callable[[Connection], T]) -> Future[T]:
        """Run `work` atomically. The future resolves once it is on disk, and cannot be cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._writer_lock:
            self._queued += 1
            self._jobs.put((work, future))
            if self._writer is None or not self._writer.is_alive():
                self._writer = threading.Thread(target=self._write_until_idle, name="remit-journal", daemon=True)
                self._writer.start()
        return future

    def write_if_quick(self, work: Callable[[Connection], None]) -> Future[None] | None:
        """Like `submit`, but finished on return. None, with nothing written, if it might have had to wait."""
        if self._queued or self._usual_seconds > _QUICK_SECONDS or not self._committing.acquire(blocking=False):
            return None
        future: Future[None] = Future()
        try:
            if self._impatient is None:
                self._impatient = self._engine.connect()
                self._impatient.detach()
                self._close_impatient = weakref.finalize(self, self._impatient.close)
                self._impatient.exec_driver_sql("PRAGMA busy_timeout=0")
            self._timed_commit(self._impatient, [(work, future)])
            future.set_result(None)
        except BaseException as error:
            self._impatient = None
            self._close_impatient()  # This rolls back.
            if not isinstance(error, Exception):
                raise
            if isinstance(error, DBAPIError) and "locked" in str(error.orig):
                return None
            future.set_exception(self._explain(error) if isinstance(error, DBAPIError) else error)
        finally:
            self._committing.release()
        return future

    def scrub(self) -> None:
        """Rewrite the files, so that no free page and no WAL frame holds what was deleted."""
        with self.read() as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise StorageError(
                    "Another process is reading the journal, so its WAL is not yet cleared. Repeat this."
                )

    def _write_until_idle(self) -> None:
        while batch := self._next_batch():
            try:
                with self._committing, self._engine.connect() as connection:
                    outcomes = self._timed_commit(connection, batch)
            except Exception as error:
                outcomes = [(None, error)] * len(batch)
            with self._writer_lock:
                self._queued -= len(batch)
            for (_, future), (value, failure) in zip(batch, outcomes, strict=True):
                if failure is None:
                    future.set_result(value)
                else:
                    future.set_exception(self._explain(failure) if isinstance(failure, DBAPIError) else failure)

    def _timed_commit(self, connection: Connection, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
        began = time.monotonic()
        outcomes = _commit(connection, batch)
        self._usual_seconds += (time.monotonic() - began - self._usual_seconds) / 16
        return outcomes

    def _next_batch(self) -> list[Job]:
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

    def _explain(self, error: DBAPIError) -> StorageError:
        cause = str(error.orig)
        if "locked" in cause:
            step = "Find the process that holds it, end it, and resume the run."
        elif "full" in cause or "I/O" in cause:
            step = "Free some disk space, and resume the run."
        else:
            step = "Check the file and its permissions, or restore it from a backup."
        return StorageError(f"The journal at {self.url.database} cannot be used: {cause}. {step}")


def _commit(connection: Connection, batch: list[Job]) -> list[tuple[Any, Exception | None]]:
    if not connection.in_transaction():
        connection.begin()
    _BEGIN.run(connection)
    outcomes: list[tuple[Any, Exception | None]] = []
    for work, _ in batch:
        try:
            with connection.begin_nested() if len(batch) > 1 else nullcontext():
                outcomes.append((work(connection), None))
        except Exception as error:
            # After a database error SQLite may have rolled everything back, so the whole batch fails.
            if len(batch) == 1 or isinstance(error, DBAPIError):
                raise
            outcomes.append((None, error))
    connection.commit()
    return outcomes


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The writer issues BEGIN IMMEDIATE itself.
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # Switching a new file to WAL ignores the busy timeout, and first runs may race to do it.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA fullfsync=ON")  # On macOS a plain fsync does not reach the disk.
    # A short WAL is soon reused, and syncing blocks that already exist costs less than syncing new ones.
    connection.execute("PRAGMA wal_autocheckpoint=200")
