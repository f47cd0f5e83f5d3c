"""A worker that Temporal gives its work to. The lease still decides who may write: Temporal only says when to try."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import Worker

from remit.app.service import Service
from remit.app.temporal import SWEEP_SECONDS, Temporal
from remit.app.temporal_flows import AdvanceRun, Chore
from remit.app.timers import Timer, due
from remit.app.upkeep import Upkeep
from remit.app.webhooks import Webhooks
from remit.core.errors import ConflictError, RemitError, StorageError, UsageError
from remit.core.ids import now_ms
from remit.core.threads import in_thread
from remit.runtime.sandboxes.registry import is_session

_RETRY_SECONDS = 30
_log = logging.getLogger("remit")


@asynccontextmanager
async def taking_work(service: Service, temporal: Temporal) -> AsyncIterator[None]:
    try:
        await temporal.schedule("sweep", SWEEP_SECONDS)
        await temporal.schedule("tidy", 3600)
    except (RPCError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise UsageError(f"Cannot use Temporal at {temporal.address}: {cause}. Check REMIT_TEMPORAL_ADDRESS.") from None
    activities = _Activities(service, temporal)
    async with Worker(
        await temporal.client(),
        task_queue=temporal.queue,
        workflows=[AdvanceRun, Chore],
        activities=[activities.advance, activities.chore],
        max_concurrent_activities=service.settings.runs_per_worker,
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        # A cached workflow would wait for its worker, which may be the one that died. These replay in no time.
        max_cached_workflows=0,
    ):
        yield


class _Activities:
    def __init__(self, service: Service, temporal: Temporal) -> None:
        self._service = service
        self._temporal = temporal
        self._upkeep = Upkeep(service)
        self._webhooks = Webhooks(service)
        self._delivering: asyncio.Task[None] | None = None

    @activity.defn
    async def advance(self, run: str) -> None:
        await _heartbeating(run, self._advance(run))

    @activity.defn
    async def chore(self, chore: list[str]) -> None:
        with suppress(ApplicationError):  # It has been logged, and the next sweep tries again.
            await _heartbeating(chore[-1], self._chore(*chore))

    async def _advance(self, run: str) -> None:
        """The hub drives, so that losing touch with Temporal interrupts no call."""
        await self._service.drive(run)
        await self._service.hub.until_done(run)

    async def _chore(self, name: str, *timer: str) -> None:
        if name == "timer":
            await self._upkeep.fire(Timer(int(timer[0]), *timer[1:]))
        elif name == "tidy":
            await in_thread(self._service.uploads.drop_unattached)
        else:
            for row in self._upkeep.stranded():
                if not is_session(row.thread):
                    await self._temporal.advance(row.id, changed=False)
            for coming in due(self._service.journal, now_ms() + 2 * SWEEP_SECONDS * 1000):
                await self._temporal.set_timer(coming)
            # A slow receiver must not hold up the sweeps.
            if self._delivering is None or self._delivering.done():
                self._delivering = asyncio.create_task(self._webhooks.deliver())


async def _heartbeating(name: str, work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=1))[0]:
            activity.heartbeat()
        task.result()
    except Exception as error:
        soon = isinstance(error, ConflictError | StorageError)
        if not isinstance(error, ConflictError):
            _log.warning("%s cannot go on yet: %s", name, error, exc_info=not isinstance(error, RemitError))
        # Only the error's kind goes into Temporal's history, since its message may quote the run.
        failure = ApplicationError(
            type(error).__name__,
            next_retry_delay=None if soon else timedelta(seconds=_RETRY_SECONDS),
            category=ApplicationErrorCategory.BENIGN,
        )
    else:
        return
    finally:
        task.cancel()
    raise failure
