"""One attempt at a turn, in this process. Any thread may call it; its run is driven on the guards' own event loop."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

from remit.core.errors import ConflictError, RunError
from remit.core.event_fields import Failure, Usage
from remit.core.events import RunResumed
from remit.core.results import describe_error, jsonable
from remit.core.state import RunState
from remit.core.threads import LastingLoop
from remit.engines.guard.declarations import Offer
from remit.engines.guard.engine import MODEL_SECONDS, GuardEngine, Inbox, Job
from remit.engines.guard.handover import Proposal, Step, walk_away
from remit.engines.guard.metering import route_of
from remit.engines.guard.opening import Opening, open_turn, why_it_ended
from remit.engines.guard.parent import visit_of
from remit.engines.guard.program import Released
from remit.engines.guard.recall import Recall
from remit.engines.guard.rules import Rules, serving
from remit.home.home import Home
from remit.journal.leases import RunBusyError
from remit.runtime.children import StalledError
from remit.runtime.program import Drive

_BUSY_SECONDS = MODEL_SECONDS + 5
_driving: set[asyncio.Task[None]] = set()


class Session:
    def __init__(self, rules: Rules, home: Callable[[], Home], opening: Opening, previous: "Session | None") -> None:
        """`previous` is the attempt that this one replaces, which may still hold the lease."""
        self.rules, self.thread = rules, opening.thread
        self.place = {"thread": opening.thread, "user": opening.user, "tenant": opening.tenant}
        self.enforced, self.parent = not rules.watch, opening.parent
        self.run: str | None = None
        self.held: dict[str, Future[Step]] = {}  # By the framework's id: the calls that are between two of its hooks.
        self.blocking: set[Future[Any]] = set()  # The answers for which its agent has stopped an event loop.
        self.is_cut_off = False  # Its agent was cancelled inside a tool.
        self._home, self._opening, self._previous = home, opening, previous
        self._loop = LastingLoop.named("remit-guards").loop
        self._inbox, self._recall = Inbox(), Recall()
        self._engine: GuardEngine | None = None
        self._task: asyncio.Task[None] | None = None
        self._failure: RunError | None = None
        self._is_paused = self._is_replaced = False
        if previous is not None and not rules.watch:
            previous._is_replaced = True

    @property
    def is_in_a_call(self) -> bool:
        return any(job.handed for job in list(self._inbox.taken))

    def call(self, proposal: Proposal, inside: str | None) -> Future[Step]:
        return self._submit(lambda engine, job: engine.calls.serve(job, proposal, inside))

    def hold(self, call: str, answer: Future[Step], seconds: float | None = None) -> None:
        """Keep the gate's answer for the framework's next hook. After `seconds`, the call is taken not to have run."""

        def give_up() -> None:
            if self.held.get(call) is answer and self.take(call):
                walk_away(answer)

        self.held[call] = answer
        if seconds is not None:
            answer.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.call_later, seconds, give_up))

    def take(self, call: str) -> Future[Step] | None:
        return self.held.pop(call, None)

    def offer(self, offers: Sequence[Offer] = ()) -> Future[None]:
        """Once this is done, the run is on the disk."""

        async def offer(engine: GuardEngine, job: Job) -> None:
            if offers:
                self.rules.check_names([each.name for each in offers])
                await engine.calls.offer(offers)

        return self._submit(offer)

    def before_model(self, offers: Sequence[Offer] = (), hosted: Sequence[str] = ()) -> Future[None]:
        return self._submit(lambda engine, job: engine.before_model(offers, hosted))

    def after_model(self, model: str, vendor: str | None, usage: Usage | None, reply: str | None = None) -> None:
        """If it fails the run, the next request is told. A request that failed has no usage."""

        async def count(engine: GuardEngine, job: Job) -> None:
            if usage is not None:
                engine.after_model(route_of(model, vendor), usage, reply)

        self._submit(count)

    def ungated(self, tool: str, arguments: Any, reason: str, *, confidential: bool = False) -> Future[None]:
        return self._submit(lambda engine, job: engine.ungated(tool, arguments, reason, confidential))

    def end(self, output: Any = None, error: BaseException | None = None, *, abandon: bool = False) -> Future[None]:
        cause = None if error is None else describe_error(error)[:2000]
        failure = None if cause is None else Failure(boundary="external", code="agent", message=cause)

        async def end(engine: GuardEngine, job: Job) -> None:
            engine.end(jsonable(output), failure, abandon=abandon)

        job = Job(end)

        def unless_at_rest() -> None:
            if self._is_replaced or self._failure or (self._is_paused and self.enforced and not abandon):
                job.answer.set_result(None)
            else:
                self._put(job)

        self._loop.call_soon_threadsafe(unless_at_rest)
        return job.answer

    def _submit(self, work: Callable[[GuardEngine, Job], Awaitable[Any]]) -> Future[Any]:
        answer = (job := Job(work)).answer
        if self._is_replaced:  # It would act in the newer turn, with that one's words and approvals.
            step = "Run one at a time in a thread, or give each conversation its own."
            answer.set_exception(
                ConflictError(f"A later call to the agent has taken over thread {self.thread}. {step}")
            )
        else:
            self._loop.call_soon_threadsafe(self._put, job)
        return answer

    def _put(self, job: Job) -> None:
        self._inbox.new.append(job)
        self._inbox.changed.set()
        self._is_paused = False
        if self._failure is not None and self._failure.code == "completed":  # This job opens a run, which must end too.
            self._failure = None
        if self._task is None:
            self._task = self._loop.create_task(self._drive(), context=contextvars.Context())
            _driving.add(self._task)
            self._task.add_done_callback(_driving.discard)

    async def _drive(self) -> None:
        inbox, deadline = self._inbox, time.monotonic() + _BUSY_SECONDS
        serving.set(self._take)
        while inbox.new:
            try:
                await self._replace_previous()
                async with self.parent.alone(lambda: bool(self.blocking)) if self.parent else nullcontext():
                    self._came_to_rest(await open_turn(self.rules, self._home(), self._opening))
            except Released:
                inbox.answer_due()
            except StalledError as error:  # The other requests stay, since one may report what was spent.
                for job in [job for job in inbox.new if job.answer in self.blocking]:
                    inbox.new.remove(job)
                    job.answer.set_exception(error)
            except RunBusyError as error:  # Another process lets go of it once its agent is quiet.
                if time.monotonic() > deadline:
                    inbox.fail(error)
                await asyncio.sleep(0.05)
            except Exception as error:
                inbox.fail(error)
            self._engine = None
        self._task = None

    def _take(self, drive: Drive) -> GuardEngine:
        self.run, self.enforced, self._failure = drive.log.run, drive.log.state.started.traits.enforced, None
        self._opening, self.is_cut_off = self._opening.continued(), False
        if visit := visit_of(drive.log.state, self.parent):
            drive.log.stage(RunResumed(visit=visit))
        caller = self.parent.take_up(self.run) if self.parent else None
        self._engine = GuardEngine(drive, self.rules, self._recall, self._inbox, caller)
        return self._engine

    def _came_to_rest(self, state: RunState) -> None:
        if self.parent is not None:
            self.parent.came_to_rest(state, cut_off=self.is_cut_off)
        self._inbox.answer_due()
        self._is_paused = state.status == "waiting" and not self._inbox.new
        if state.ended is not None:
            self._failure = why_it_ended(state)
            self._inbox.fail(self._failure)

    async def _replace_previous(self) -> None:
        if (previous := self._previous) is not None and (task := previous._task) is not None:
            if previous._engine is not None:
                previous._put(Job(_release))
            await asyncio.wait([task])
        self._previous = None


async def _release(engine: GuardEngine, job: Job) -> None:
    engine.release()
