"""An agent that has a loop of its own and one tool, behind `remit.Guard`."""

import asyncio
import os
import re
import time
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from deployment import TRIES, Payee, order_of

import remit


class GuardedAgent:
    def __init__(self, program, deployed):
        def plain(to: str, cents: int, memo: str):
            return post({"to": to, "cents": cents, "memo": memo})

        def flat(amount: float | str, memo: str, to: str = "ACME"):
            return post({"to": to, "amount": amount, "memo": memo})

        def nested(payee: Payee, amount: Decimal, memo: str):
            return post({"payee": {"to": payee.account}, "amount": str(amount), "memo": memo})

        def post(body):
            return program.post(self._guard.idempotency_key, body)

        self._runtime, self._deployed = program.runtime, deployed
        self._pay = pay = plain if not deployed.rich else nested if deployed.transport == "function" else flat
        pay.__name__, profile = deployed.tool, deployed.profile(program.bank)
        declared = {
            "destinations": "payee" if pay is nested else "to",
            "idempotent": deployed.idempotent,
            "trusted": True,
        }
        if deployed.reconciles:
            declared["reconcile"] = lambda arguments, key: program.look_up(key)
        own = {name: part for name, part in profile.items() if name not in ("mcp", "connections")}
        self._guard = remit.Guard(own, tools={deployed.tool: declared})

    async def work_on(self, job, thread):
        """Returns the status of its turn."""
        turn = self._guard.turn(order_of(job), tools=[self._pay], user="ana", tenant=job["tenant"], thread=thread)
        try:
            with suppress(remit.WaitingError, remit.RunError, ConnectionAbortedError):
                async with turn:
                    await self._loop(turn, job)
                    if job["fails"]:
                        raise ConnectionAbortedError("The mail server is down.")
        finally:
            status = turn.run and await self._status_at_rest(turn.run)
        return status

    async def _status_at_rest(self, run):
        """The guard may still be recording a call that was given up on."""
        while (found := self._runtime.get(run).summary())["status"] == "running" and not found["stalled"]:
            await asyncio.sleep(0.05)
        return found["status"]

    async def _loop(self, turn, job):
        """It stores its call when it pauses. A kill loses that, and a new id follows, unless the payee is ACME."""
        stored = Path(os.environ["REMIT_HOME"], f"{job['tenant']}-{job['name']}")
        while stored.exists() or len(self._runtime.get(turn.run).calls) < TRIES:
            name = stored.read_text() if stored.exists() else str(time.monotonic_ns())
            memo = job["name"] if job["cents"] == 500 else f"{job['name']} try {name}"
            stored.write_text(name) if job["to"] == "ACME" else stored.unlink(missing_ok=True)
            try:
                told = await self._call(turn, name, self._deployed.arguments(job["to"], job["cents"], memo))
            except remit.WaitingError:
                stored.write_text(name)
                raise
            stored.unlink(missing_ok=True)
            if not re.match(r"\[\w+\]", str(told).split("outcome:\n")[-1]):
                break

    async def _call(self, turn, name, arguments):
        """The tool runs in this program's own thread, so only the program can stop waiting for it."""
        deployed = self._deployed
        task, began = asyncio.ensure_future(turn.acall(name, deployed.tool, arguments)), time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=0.05))[0]:
                is_late = deployed.timeout and time.monotonic() > began + deployed.timeout
                if is_late or self._runtime.get(turn.run).status == "cancelled":
                    raise ConnectionAbortedError("It gave up on the payment.")
        finally:
            task.cancel()
            await asyncio.wait([task])
        return task.result()
