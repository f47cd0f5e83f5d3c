"""Tells the other machines what a driver has just done, over PostgreSQL's LISTEN and NOTIFY.

Signals are hints: one may be lost, and whoever acts on them also looks at the journal now and then. They are sent
outside the commits, because a transaction that notifies takes a lock that every other such commit waits for.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from remit.core.encryption import FieldCipher
from remit.core.errors import StorageError
from remit.core.ids import new_id
from remit.journal.journal import Journal

_PAYLOAD_BYTES = 5_800  # Before encryption and base64.
_GATHER_SECONDS = 0.02
_MAX_UNSENT = 10_000
_CHANNEL = "remit"


class Signals:
    # The most characters in a signal's strings, so that even escaped they fit in a notification's 8,000 bytes.
    MAX_CHARS = 400

    def __init__(self, journal: Journal, receive: Callable[[Any], None]) -> None:
        self._journal = journal
        self._receive = receive
        self._sender = new_id("sig")
        self._unsent: list[str] = []
        self._pending = asyncio.Event()

    def send(self, signal: Any) -> None:
        if len(self._unsent) < _MAX_UNSENT:
            self._unsent.append(json.dumps(signal))
            self._pending.set()

    async def exchange(self) -> None:
        """Send and receive until cancelled."""
        while True:
            try:
                async with await self._connect() as hearing, await self._connect() as telling:
                    await hearing.execute(f"LISTEN {_CHANNEL}")
                    async with asyncio.TaskGroup() as group:
                        group.create_task(self._hear(hearing))
                        group.create_task(self._tell(telling))
            except* psycopg.Error:
                logging.getLogger("remit").warning("The database's notifications stopped; connecting again")
            self._unsent.clear()
            await asyncio.sleep(1)

    async def _connect(self) -> psycopg.AsyncConnection[Any]:
        engine = self._journal.database.store.engine
        _, options = engine.dialect.create_connect_args(engine.url)
        return await psycopg.AsyncConnection.connect(**{"connect_timeout": 5, **options}, autocommit=True)

    async def _hear(self, connection: psycopg.AsyncConnection[Any]) -> None:
        async for notice in connection.notifies():
            sender, _, sealed = notice.payload.partition(" ")
            if sender != self._sender:
                with suppress(StorageError):  # The sender has other keys.
                    for line in self._cipher().decrypt(sealed, [_CHANNEL]).splitlines():
                        self._receive(json.loads(line))

    async def _tell(self, connection: psycopg.AsyncConnection[Any]) -> None:
        while True:
            await self._pending.wait()
            self._pending.clear()
            unsent, self._unsent = self._unsent, []
            payloads = [""]
            for line in unsent:
                if len(payloads[-1]) + len(line) > _PAYLOAD_BYTES:
                    payloads.append("")
                payloads[-1] += f"{line}\n"
            cipher = self._cipher()
            sealed = [f"{self._sender} {cipher.encrypt(payload.encode(), [_CHANNEL])}" for payload in payloads]
            await connection.execute("SELECT pg_notify(%s, each) FROM unnest(%s::text[]) AS each", (_CHANNEL, sealed))
            await asyncio.sleep(_GATHER_SECONDS)

    def _cipher(self) -> FieldCipher:
        """A signal may hold part of a reply, and PostgreSQL may write its queue to a file that no erasure reaches."""
        return FieldCipher([self._journal.keys.derived("signals")])
