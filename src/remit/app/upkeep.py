"""What a server does unasked: resume runs that lost their driver, fire follow-ups and send webhooks."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from sqlalchemy import select

from remit.app.service import Service
from remit.app.webhooks import Webhooks
from remit.core.errors import ConflictError, RemitError
from remit.core.ids import now_ms
from remit.core.threads import in_thread
from remit.journal.process import is_dead
from remit.journal.schema import followups, runs
from remit.runtime import runs as driving
from remit.runtime.start import Order

TICK_SECONDS = 1.0
_RETRY_SECONDS = 30
_log = logging.getLogger("remit")


@asynccontextmanager
async def kept_up(service: Service) -> AsyncIterator[None]:
    upkeep, webhooks = _Upkeep(service), Webhooks(service)
    chores = [(upkeep.resume_stranded, TICK_SECONDS), (upkeep.fire_followups, TICK_SECONDS)]
    chores += [(webhooks.deliver, TICK_SECONDS), (lambda: in_thread(service.uploads.drop_unattached), 3600)]
    tasks = [asyncio.create_task(_repeat(chore, seconds)) for chore, seconds in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await service.hub.aclose()


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            _log.exception("A background task failed, and will be tried again")
        await asyncio.sleep(seconds)


class _Upkeep:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._not_before: dict[str, float] = {}

    async def resume_stranded(self) -> None:
        service = self._service
        with service.journal.database.read() as connection:
            rows = connection.execute(select(runs).where(runs.c.status == "running", runs.c.served)).all()
        for row in rows:
            if row.lease_owner is None or row.lease_until <= now_ms() or is_dead(row.lease_owner):
                # A completion's client went with the old process, and nobody is left to answer.
                lost = row.kind == "completion"
                await self._attempt(
                    row.id, driving.cancel(service.home, row.id, "remit") if lost else service.resume(row.id)
                )

    async def fire_followups(self) -> None:
        due = select(followups).where(followups.c.fired == False, followups.c.due <= now_ms())  # noqa: E712
        with self._service.journal.database.read() as connection:
            rows = connection.execute(due.order_by(followups.c.due)).all()
        for row in rows:
            await self._attempt(row.id, self._fire(row.id, row.run, row.thread, row.title))

    async def _fire(self, followup: str, origin: str, thread: str, title: str) -> None:
        """The follow-up's id is the turn's idempotency key, so it fires once even across a crash."""
        service, started = self._service, self._service.journal.state(origin).started
        if not service.journal.runs(1, tenant=started.tenant, thread=thread, request=followup):
            prompt = f"A follow-up that you scheduled is due: {title}"
            order = Order(
                prompt, started.user, started.tenant, thread, parent=origin, request=followup, account=started.account
            )
            await service.start(service.setup, order)
        done = followups.update().where(followups.c.id == followup).values(fired=True)
        await service.journal.database.awrite(lambda connection: connection.execute(done))

    async def _attempt(self, name: str, work: Coroutine[Any, Any, object]) -> None:
        """One item that keeps failing neither floods the log nor holds up the others."""
        self._not_before = {key: until for key, until in self._not_before.items() if until > time.monotonic()}
        if name in self._not_before:
            work.close()
            return
        try:
            with suppress(ConflictError):  # Its thread is busy, so it is tried at the next tick.
                await work
        except RemitError as error:
            self._not_before[name] = time.monotonic() + _RETRY_SECONDS
            _log.warning("%s cannot go on yet: %s", name, error)
