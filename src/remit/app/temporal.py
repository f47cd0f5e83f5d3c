"""Asks Temporal for a worker. A request that is lost costs only time, since every sweep asks again."""

import asyncio
import logging
import os
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from remit.app.timers import Timer
from remit.core.ids import now_ms

SWEEP_SECONDS = 2
_PATIENCE = timedelta(seconds=2)


class Temporal:
    def __init__(self, address: str) -> None:
        self.address = address
        self.queue = os.environ.get("REMIT_TEMPORAL_QUEUE") or "remit"
        self._client: client.Client | None = None

    async def client(self) -> client.Client:
        """Its namespace, TLS and API key come from Temporal's own TEMPORAL_ variables."""
        if self._client is None:
            from temporalio.envconfig import ClientConfig

            options = ClientConfig.load_client_connect_config(disable_file=True)
            options["target_host"] = self.address
            self._client = await client.Client.connect(**options)
        return self._client

    async def advance(self, run: str, *, changed: bool = True) -> None:
        """With `changed`, a worker looks at the run even if another has only just finished doing so."""
        await self._start("remit.run", run, run, start_signal="again" if changed else None)

    async def set_timer(self, timer: Timer) -> None:
        chore, delay = ["timer", *map(str, timer)], timedelta(milliseconds=max(0, timer.at - now_ms()))
        await self._start("remit.chore", chore, "-".join(chore), start_delay=delay)

    async def schedule(self, chore: str, seconds: float) -> None:
        name, every = f"{self.queue}-{chore}", timedelta(seconds=seconds)
        action = client.ScheduleActionStartWorkflow("remit.chore", [chore], id=name, task_queue=self.queue)
        schedule = client.Schedule(
            action,
            client.ScheduleSpec(intervals=[client.ScheduleIntervalSpec(every)]),
            client.SchedulePolicy(overlap=client.ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(seconds=10)),
        )
        with suppress(client.ScheduleAlreadyRunningError):
            await (await self.client()).create_schedule(name, schedule)

    async def _start(self, workflow: str, argument: Any, name: str, **options: Any) -> None:
        try:
            async with asyncio.timeout(_PATIENCE.total_seconds()):
                await (await self.client()).start_workflow(
                    workflow,
                    argument,
                    id=name,
                    task_queue=self.queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=timedelta(seconds=3),
                    **options,
                )
        except (RPCError, RuntimeError, TimeoutError) as error:
            cause = str(error).partition("\n")[0] or "no answer"
            logging.getLogger("remit").warning("Temporal did not take %s (%s). It waits for a sweep.", name, cause)
