"""Drives one run, under its lease, until it ends or waits."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from remit.core import events as ev
from remit.core.canonical import clean_text, digest
from remit.core.errors import RemitError, RunError
from remit.core.event_fields import Failure
from remit.core.state import Call, RunState
from remit.gate import record
from remit.gate.gate import Gate
from remit.journal.log import RunLog
from remit.profiles.permissions import WORKSPACE_TOOLS
from remit.runtime.budget import exceeded
from remit.runtime.children import CALLER, Children
from remit.runtime.program import Drive, Engine, RunConfig
from remit.runtime.readiness import Readiness, has_needs
from remit.runtime.relations import relatives, visit_with_parent
from remit.runtime.resources import RunResources
from remit.runtime.workspace import RunWorkspace

if TYPE_CHECKING:
    from remit.runtime.hooks import Hooks


class Driver:
    def __init__(
        self,
        config: RunConfig,
        log: RunLog,
        on_text: Callable[[str], None],
        on_progress: Callable[[str, str], None] | None = None,
    ) -> None:
        self._config, self._log, self._on_text = config, log, on_text
        self._changed = asyncio.Event()
        self._written: list[str] = []  # Of the reply that is under way.
        self._relatives: list[RunState] = []
        self._workspace = RunWorkspace(config, log)
        self.children = Children(config, log, self._relatives)
        self._subagents = config.setup.program.subagents(config, log)
        self._resources = RunResources(config, log, self._workspace, self._subagents, on_progress)
        self._readiness: Readiness | None = None
        self._hooks: Hooks | None = None
        if config.authority.fields.hooks:
            from remit.runtime import hooks

            self._hooks = hooks.Hooks(config.home, config.authority.fields, log, self._workspace.sandbox)

    async def drive(self, *, resumed: bool) -> None:
        log = self._log
        try:
            engine = self._begin(resumed)
            await self._workspace.receive_inputs()
            ending = None if self._config.authority.fields.confidential is None else await self._attest()
            while True:
                ending = ending or await self._advance(engine)
                if (problem := await self._resources.close()) and (ending is None or ending.status == "completed"):
                    ending = ev.RunEnded(
                        status="failed", failure=Failure(boundary="tool", code="deps", message=problem)
                    )
                if log.before_results is not None:  # Nothing can be added once the run is at rest.
                    await log.commit()
                if ending is not None:
                    end_run(log, ending := await self._conclude(ending))
                elif log.state.cancelled_by is None and _is_blocked(log.state):
                    log.stage(ev.RunPaused())
                await log.commit()
                if log.state.status != "running":  # Otherwise a decision came first, and the run goes on.
                    return
        except asyncio.CancelledError:
            # The run can be resumed, as after a crash. Keep the results that have already come in.
            with suppress(RemitError):
                await log.commit()
            raise
        finally:
            await self._resources.close()
            await self._workspace.leave()
            await self._config.aclose()
            await log.close()

    def _begin(self, resumed: bool) -> Engine:
        log, config, started = self._log, self._config, self._log.state.started
        assert log.lease is not None
        loop = asyncio.get_running_loop()
        log.lease.on_change = lambda: loop.call_soon_threadsafe(self._changed.set)
        log.listeners.append(self._notice)
        log.lease.in_call = self._in_call
        earlier = log.journal.turns_before(started.tenant, started.thread, started.turn)
        self._relatives += relatives(log.journal, log.state, earlier)
        gate = Gate(log, config.authority, self._resources, self._relatives, self._around)
        if started.traits.input != "data" and not started.traits.attended and has_needs(config.authority):
            self._readiness = Readiness(config.authority, log, gate)
        if resumed:
            effective = config.effective()
            changed = effective != log.state.effective
            log.stage(
                ev.RunResumed(effective=effective, effective_digest=digest(effective)) if changed else ev.RunResumed()
            )
            gate.recover()
            self.children.take_stock()
        if visit := visit_with_parent(log.journal, log.state):
            log.stage(ev.RunResumed(visit=visit))
        return config.setup.program.engine(Drive(config, log, gate, self._resources, earlier, self._write))

    def _notice(self, new: ev.Record) -> None:
        if isinstance(new.event, ev.CancelRequested):
            self._changed.set()
        elif isinstance(new.event, ev.ModelRequested | ev.ModelFailed):
            self._written.clear()

    def _write(self, text: str) -> None:
        self._written.append(text)
        self._on_text(text)

    async def _around(self, call: Call, proceed: Callable[[], Awaitable[Any]]) -> Any:
        proceed = partial(self.children.around, call, proceed)
        if self._config.setup.placement.sandbox_id and call.tool in WORKSPACE_TOOLS:
            proceed = partial(self._workspace.with_shared_label, call, proceed)
        return await (proceed() if self._hooks is None else self._hooks.around_call(call, proceed))

    async def _conclude(self, ending: ev.RunEnded) -> ev.RunEnded:
        if self._subagents is not None:
            await self._subagents.end()
        if self._log.state.subagents or self._log.state.open_calls:
            self.children.take_stock()
        ending, judge = await self._workspace.settle(ending), self._config.setup.judge
        return judge(self._log.state, ending) if judge and ending.status == "completed" else ending

    async def _attest(self) -> ev.RunEnded | None:
        from remit.runtime.attestation import attest

        return await attest(self._config, self._log)

    async def _work(self, engine: Engine) -> ev.RunEnded | None:
        CALLER.set(None)  # This task may have been started inside its parent's call.
        await self._workspace.place_profile_files()
        if self._readiness is not None and not await self._readiness.is_met():
            return None
        hooks = None if self._log.state.started.traits.attended else self._hooks  # Its caller has the session.
        if hooks is not None:
            await hooks.before_run()
        while True:
            ending = await engine.advance()
            if hooks is None or ending is None or ending.status != "completed" or await hooks.accepts(ending):
                return ending

    def _in_call(self) -> bool:
        calls = list(self._log.state.open_calls.values())
        return any(call.status == "running" and not self.children.is_delegating(call) for call in calls)

    async def _advance(self, engine: Engine) -> ev.RunEnded | None:
        """Let the engine work until it stops, the run is cancelled or its time is up."""
        log, seconds = self._log, self._config.authority.settings.budget.seconds
        work = asyncio.create_task(self._work(engine))
        work.add_done_callback(lambda _: self._changed.set())
        limit = asyncio.timeout(seconds - log.state.active_ms / 1000 if log.state.started.traits.enforced else None)
        try:
            with suppress(TimeoutError):
                async with limit:
                    while not work.done() and log.state.cancelled_by is None:
                        await self._changed.wait()
                        self._changed.clear()
                        if not work.done():
                            await log.refresh()
        finally:
            work.cancel()
            await asyncio.wait([work])
        try:
            if not work.cancelled():
                return work.result()
            if log.state.cancelled_by is not None:
                written = "".join(self._written) if None in log.state.open_requests else ""
                return ev.RunEnded(status="cancelled", unfinished=clean_text(written))
            if limit.expired():
                raise exceeded("seconds", f"used all of its {seconds:g} seconds")
            raise RunError(
                "tool", "cancelled_from_within", "A tool or a workflow cancelled the run's own task. Fix that."
            )
        except RunError as error:
            failure = Failure(boundary=error.boundary, code=error.code, message=clean_text(str(error)))
            return ev.RunEnded(status="failed", failure=failure)


def _is_blocked(state: RunState) -> bool:
    """Whether nothing can happen until a person decides."""
    if state.started.traits.sleeps:  # If something came up meanwhile, that has made it due.
        return True
    return bool(state.open_waits) and all(state.wait_on(call) for call in state.open_calls.values())


def end_run(log: RunLog, ending: ev.RunEnded) -> None:
    """Close every open call, so that the thread's history can go on. A write that was cut off stays in doubt."""
    cause = "the run was cancelled" if ending.status == "cancelled" else "the run ended"
    for wait in list(log.state.open_waits.values()):
        if wait.opened.kind != "doubt":
            log.stage(ev.WaitClosed(wait=wait.opened.wait, outcome="withdrawn", by="remit"))
    for call in list(log.state.open_calls.values()):
        if call.status == "running":
            log.stage(record.interrupted(call, cause, may_repeat=False))
        if call.status == "pending":
            log.stage(ev.CallRefused(call=call.id, status="rejected", rule="ended", message=f"Not run: {cause}."))
        elif call.status == "in_doubt" and log.state.wait_on(call) is None:
            log.stage(record.doubt(call))
    log.stage(ending)
