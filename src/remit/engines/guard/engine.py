"""The engine of a guarded turn. It takes no step of its own, and serves the agent's requests as they come."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from remit.core import events as ev
from remit.core.canonical import clean_text
from remit.core.errors import ConflictError, RunError, UsageError
from remit.core.event_fields import Failure, Usage
from remit.core.state import Call
from remit.core.tool import OUTSIDE_EFFECTS
from remit.engines.guard import metering
from remit.engines.guard.calls import Calls, Ticket
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Told, WaitingError, promise
from remit.engines.guard.program import Released, only_waits
from remit.engines.guard.recall import Recall
from remit.engines.guard.rules import Rules
from remit.journal.leases import LeaseLostError
from remit.runtime.children import Caller
from remit.runtime.program import Drive

# Nothing tells a guard that its agent has stopped, so the lease is let go after this long without a request.
QUIET_SECONDS = 2
MODEL_SECONDS = 30
_POLL_SECONDS = 0.02


class Job(Ticket):
    def __init__(self, work: Callable[["GuardEngine", "Job"], Awaitable[Any]]) -> None:
        super().__init__(promise())
        self.work = work


class Inbox:
    """A turn's requests. It outlasts each driver, and only the guards' event loop touches it."""

    def __init__(self) -> None:
        self.new: deque[Job] = deque()
        self.taken: set[Job] = set()
        self.due: list[tuple[Job, Any]] = []  # Answered once the run has paused or ended, so that both agree.
        self.changed = asyncio.Event()

    def answer(self, job: Job, answer: Any) -> None:
        self.taken.discard(job)
        job.answer.set_result(answer)

    def answer_due(self) -> None:
        while self.due:
            self.answer(*self.due.pop())

    def fail(self, error: Exception) -> None:
        for job in (*self.taken, *self.new):
            job.answer.set_exception(error)
        self.taken, self.new, self.due = set(), deque(), []


class GuardEngine:
    def __init__(self, drive: Drive, rules: Rules, recall: Recall, inbox: Inbox, caller: Caller | None) -> None:
        self._drive, self._log, self._rules, self._inbox = drive, drive.log, rules, inbox
        self._caller = caller
        self.calls = Calls(drive, rules, recall)
        self._patience: float = QUIET_SECONDS
        self._ending: ev.RunEnded | None = None

    async def advance(self) -> ev.RunEnded | None:
        inbox, tasks = self._inbox, set[asyncio.Task[None]]()
        if self._ending is None:
            inbox.answer_due()
        try:
            while self._ending is None:
                inbox.changed.clear()
                while inbox.new:
                    inbox.taken.add(job := inbox.new.popleft())
                    tasks.add(asyncio.create_task(self._serve(job)))
                for task in [task for task in tasks if task.done()]:
                    tasks.discard(task)
                    task.result()
                if tasks:
                    await inbox.changed.wait()
                elif inbox.due or (await self._has_gone_quiet() and await self._rest()):
                    return None
            return self._ending
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def before_model(self, offers: Sequence[Offer], hosted: Sequence[str]) -> None:
        """`hosted` are the tools that run out of the gate's reach, such as at the model's provider."""
        if offers:
            self._rules.check_names([*(offer.name for offer in offers), *hosted])
        await self.calls.offer(offers)
        for name in hosted:
            await self._admit_hosted(name)
        try:
            metering.check_may_ask(self._log.state, self.calls.authority.settings.budget)
        except RunError as error:
            self._stop(error)
        self._patience = MODEL_SECONDS

    def after_model(self, route: str, usage: Usage, reply: str | None) -> None:
        """It shares the next commit. A `reply` that has been counted is not counted again."""
        self.calls.replied()
        if reply is None or not any(reply in run.reported for run in (*self._drive.earlier, self._log.state)):
            usage = metering.priced(self._drive.config.home, route := clean_text(route), usage)
            self._log.stage(ev.ModelReported(route=route, usage=usage, reply=reply))
            if usage.cost_usd is None and self.calls.authority.settings.budget.usd is not None:
                self._stop(metering.unknown_price(route))

    async def ungated(self, tool: str, arguments: Any, reason: str, confidential: bool) -> None:
        self.calls.ungated(tool, arguments, reason, confidential=confidential)
        await self._log.commit()

    def end(self, output: Any, failure: Failure | None, *, abandon: bool) -> None:
        """With a call still open, the turn is left to be resumed, unless its agent has gone on without that call."""
        state = self._log.state
        # One that is known not to have happened, and that the agent has not asked for again, holds nothing up.
        awaited = (call for call in state.open_calls.values() if call.status != "pending" or not call.attempts)
        unfinished = state.open_waits or any(call.consent or _has_acted(call) for call in awaited)
        if unfinished and not abandon and state.started.traits.enforced:
            self.release()
            return
        if failure is None and any(call.status != "pending" and _has_acted(call) for call in state.open_calls.values()):
            message = "The agent finished with a call in doubt. `remit approvals` shows how to settle it."
            failure = Failure(boundary="tool", code="in_doubt", message=message)
        self._ending = ev.RunEnded(status="failed" if failure else "completed", output=output, failure=failure)

    def release(self) -> None:
        self._patience = 0

    async def _serve(self, job: Job) -> None:
        self._patience = QUIET_SECONDS
        try:
            answer = await job.work(self, job)
        except LeaseLostError:
            raise
        except (UsageError, ConflictError) as error:
            self._inbox.taken.discard(job)
            job.answer.set_exception(error)
        else:
            waits = isinstance(answer, WaitingError) or (isinstance(answer, Told) and only_waits(self._log.state))
            if self._ending is not None or (len(self._inbox.taken) == 1 and (waits or not self._patience)):
                self._inbox.due.append((job, answer))
            else:
                self._inbox.answer(job, answer)
        finally:
            self._inbox.changed.set()

    async def _has_gone_quiet(self) -> bool:
        """Once the call that it runs inside has ended, it lets go at once, since that run's next child waits."""
        loop, changed = asyncio.get_running_loop(), self._inbox.changed
        timer = loop.call_later(self._patience, changed.set)
        while not changed.is_set() and not (self._caller and self._caller.has_ended):
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self._caller else None):
                    await changed.wait()
        timer.cancel()
        return not self._inbox.new

    async def _rest(self) -> bool:
        """Whether the run can pause. If it cannot, it is left running, for whichever process has its agent next."""
        self.calls.open_doubts()
        await self._log.commit()
        if only_waits(self._log.state):
            return True
        raise Released

    async def _admit_hosted(self, name: str) -> None:
        state = self._log.state
        if any(each.tool == name for each in state.ungated):
            return
        if not self._rules.declarations.declares(name):
            step = f'Remove it, or accept that it is ungated with tools={{"{name}": {{}}}}.'
            message = f"{name} runs out of the gate's reach, so no call to it could be judged. {step}"
            if state.started.traits.enforced:
                raise UsageError(message)
            self.calls.unenforced(name, "deny", "ungated", message)
        reason = "The model was offered this tool, which runs out of the gate's reach."
        await self.ungated(name, None, reason, self._rules.declarations.of(name).confidential)

    def _stop(self, error: RunError) -> None:
        if self._log.state.started.traits.enforced:
            raise error
        if not any(each.rule == f"budget.{error.code}" for each in self._log.state.unenforced):
            self.calls.unenforced("(model)", "deny", f"budget.{error.code}", str(error))


def _has_acted(call: Call) -> bool:
    return call.started is not None and call.started.effect in OUTSIDE_EFFECTS
