"""Keeps connections to model servers open between requests."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from remit.models.connection import Connection

KEEP_SECONDS = 15
_shared: dict[asyncio.AbstractEventLoop, "Pool"] = {}


class Pool:
    def __init__(self) -> None:
        self._idle: defaultdict[Hashable, list[Connection]] = defaultdict(list)
        self._closed = False

    def take(self, key: Hashable) -> Connection | None:
        idle = self._idle[key]
        while idle:
            if (connection := idle.pop()).reusable and not connection.has_news():
                return connection
            connection.close()
        return None

    def keep(self, key: Hashable, connection: Connection) -> None:
        if self._closed or not connection.reusable:
            connection.close()
        else:
            connection.give_up_after(KEEP_SECONDS)
            self._idle[key].append(connection)

    async def aclose(self) -> None:
        self._closed = True
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        await asyncio.sleep(0)  # The loop closes the sockets.


def shared_pool() -> Pool | None:
    return _shared.get(asyncio.get_running_loop()) if _shared else None


@asynccontextmanager
async def shared_connections() -> AsyncIterator[None]:
    """Meanwhile, the runs on this event loop reuse each other's connections, and so save a handshake each."""
    loop, pool = asyncio.get_running_loop(), Pool()
    _shared.setdefault(loop, pool)
    try:
        yield
    finally:
        if _shared.get(loop) is pool:
            del _shared[loop]
        await pool.aclose()
