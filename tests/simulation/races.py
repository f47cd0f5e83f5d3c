"""The orders in which an erasure and a new turn can meet. One is held at its commit while the other goes on."""

import asyncio
from unittest import mock

from remit.journal.database import COMMON_LOCK, Database
from remit.journal.log import RunLog


def turn_first(erase, turn):
    _around_the_commit(erase, before=turn)


def turn_next(erase, turn):
    """The erasure has not deleted any file yet."""
    _around_the_commit(erase, after=turn)


def turn_overtaken(erase, turn):
    """The turn has read its thread, and is not recorded yet."""
    create, erasures = RunLog.create, [erase]

    async def interposed(*given):
        if erasures:
            await asyncio.to_thread(erasures.pop())
        return await create(*given)

    with mock.patch.object(RunLog, "create", interposed):
        turn()


def _around_the_commit(erase, before=lambda: None, after=lambda: None):
    """It is the erasure's first write under a tenant's lock."""
    write, met = Database.write, []

    def interposed(database, work, lock=COMMON_LOCK):
        if met or "tenant " not in str(lock):
            return write(database, work, lock)
        met.append(work)
        before()
        result = write(database, work, lock)
        after()
        return result

    with mock.patch.object(Database, "write", interposed):
        erase()
