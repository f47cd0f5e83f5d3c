"""Takes one call of the agent's through the gate, and hands it back to run when the gate allows that."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from itertools import takewhile
from typing import Any

from remit.core import events as ev
from remit.core.canonical import canonical, clean_text, digest
from remit.core.errors import CallWaitsError, ConflictError, ToolError, UsageError
from remit.core.ids import new_id
from remit.core.results import as_text, describe_error, jsonable, to_text
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS, Parsed, ToolSpec
from remit.core.transitions import HOLDS
from remit.core.waits import Wait
from remit.engines.guard.declarations import Offer, schema_from
from remit.engines.guard.handover import Go, PausedError, Proposal, Step, Told, WaitingError
from remit.engines.guard.program import open_doubts, recorded_specs
from remit.engines.guard.recall import Recall, origin, step_of
from remit.engines.guard.rules import Rules, caller
from remit.gate.record import whole_result
from remit.gate.tool import ToolContext
from remit.gate.validate import holds_a_secret, parse, propose, validate
from remit.runtime.children import CALLER
from remit.runtime.program import Drive

_MAX_UNGATED_CHARS = 2000


class Ticket:
    """One proposal, until it has its last answer."""

    def __init__(self, answer: Future[Any]) -> None:
        self.answer = answer
        self.parse: Callable[[dict[str, Any]], Parsed] | None = None
        self.refusals: tuple[type[Exception], ...] = ()
        self.handed: str | None = None  # The call, once its agent has been told to run it.
        self.returned = self.paused = False

    async def invoke(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        held = _was_held_by_gate(context.state, context.call)
        go, self.handed = Go(context.call, Parsed(arguments, context.parsed), CALLER.get(), held), context.call
        answer, self.answer = self.answer, go.next
        answer.set_result(go)
        result, error = await asyncio.wrap_future(go.report)
        self.returned, self.paused = error is None, isinstance(error, PausedError)
        if self.paused:
            raise CallWaitsError(_pause(context.state, context.call))
        if error is not None:
            raise ToolError(describe_error(error)) if isinstance(error, self.refusals) else error
        return result


class Calls:
    def __init__(self, drive: Drive, rules: Rules, recall: Recall) -> None:
        self._log, self._gate, self._home = drive.log, drive.gate, drive.config.home
        self._rules, self._recall = rules, recall
        self.authority = drive.config.authority
        self._specs = {spec.name: spec for spec in recorded_specs(drive.log.state)}
        self._tickets: dict[str, Ticket] = {}  # By call.
        started = drive.log.state.started
        same_work = takewhile(lambda run: run.started.fingerprint == started.fingerprint, reversed(drive.earlier))
        self._before = list(same_work)[::-1]
        unfinished = takewhile(lambda run: run.status != "completed", reversed(self._before))
        recall.meet([*unfinished, drive.log.state])
        is_new_work = started.retry_of is None
        self._ran = {name for run in self._before if is_new_work and run.status == "completed" for name in run.calls}
        self._before_reply: set[str] = set()  # Those of them that had ended when the model last replied.
        # For a child, the gate looks for failed attempts in its parent's thread, and not in its own.
        failed = takewhile(lambda run: started.caller and run.status != "completed", reversed(drive.earlier))
        lost = [name for run in failed if run not in self._before for name in run.calls]
        self._gate.forgotten = lambda: [*lost, *(call.final.id for call in recall.forgotten(self._runs))]

    @property
    def _runs(self) -> list[RunState]:
        return [*self._before, self._log.state]

    async def offer(self, offers: Iterable[Offer]) -> None:
        """Tools appear as an agent goes on. Each change is recorded before a call is judged under it."""
        specs = [self._rules.declarations.spec(offer) for offer in offers]
        if all(self._specs.get(spec.name) is spec or self._specs.get(spec.name) == spec for spec in specs):
            return
        while any(self._is_between_intent_and_tool(call) for call in self._log.state.open_calls.values()):
            await asyncio.sleep(0.001)
        known = self._specs | {spec.name: spec for spec in specs}
        config = await self._rules.config(self._home, known.values(), self._log.state)
        if (effective := config.effective()) != self._log.state.effective:
            if self._log.masker.finds(canonical(effective).decode()):
                raise UsageError("A tool's definition holds a secret, and would be recorded. Take it out.")
            self._log.stage(ev.RunResumed(effective=effective, effective_digest=digest(effective)))
        self._specs, self.authority = known, config.authority
        self._gate.hold_to(config.authority)

    def ungated(self, tool: str, arguments: Any, reason: str, *, confidential: bool = False) -> None:
        shown = as_text(self._log.masker.mask(jsonable(arguments)))[:_MAX_UNGATED_CHARS] if arguments else ""
        self._log.stage(
            ev.CallUngated(tool=clean_text(tool), arguments=shown, reason=reason, confidential=confidential)
        )

    def unenforced(self, tool: str, decision: Any, rule: str, reason: str) -> None:
        self._log.stage(ev.CallUnenforced(tool=tool, decision=decision, rule=rule, reason=reason))

    def replied(self) -> None:
        self._before_reply |= self._ran
        self._ran.clear()

    def open_doubts(self) -> None:
        """A call that is being served may yet be reconciled."""
        open_doubts(self._log, besides=self._tickets)

    async def serve(self, ticket: Ticket, proposal: Proposal, inside: str | None) -> Step:
        """`inside` is the call whose tool runs the agent that proposes this one."""
        text = to_text(proposal.arguments)
        event, offer = propose(proposal.tool.name, text or "{}"), proposal.tool
        if offer.schema is None:
            offer = replace(offer, schema=schema_from(event.arguments, self._specs.get(offer.name)))
        await self.offer([offer])
        if self._log.state.open_waits:  # A person may have decided a moment ago.
            await self._log.refresh()
        spec = self._specs[offer.name]
        ticket.parse, ticket.refusals = proposal.parse, self._rules.declarations.of(spec.name).refusals
        caller.set(ticket)
        step = step_of(clean_text(proposal.id), spec.name, canonical(event.unparsed or event.arguments))
        call = self._earlier(step, event, proposal)
        if not self._log.state.started.traits.enforced:
            call = self._watched(call, spec)
            if refusal := self._cannot_start(event):
                self.unenforced(spec.name, "deny", refusal.rule, refusal.message)
                return Told(refusal.message, failed=True)
        elif call is not None and call.final.id not in self._log.state.open_calls:
            return await self._replayed(call, step)
        elif spec.effect in OUTSIDE_EFFECTS and (doubt := await self._doubt_besides(call)):
            return self._waiting(doubt)
        if call is None:
            forgotten = self._recall.forgotten(self._runs)
            self._log.stage(event.model_copy(update=origin(self._log.state, step, inside, forgotten)))
        elif step not in self._log.state.step_calls and step not in self._log.state.replays:
            self._log.stage(ev.CallReplayed(call=call.id, step=step))
        return await self._settle(call.id if call else event.call, ticket, proposal)

    def _earlier(self, step: str, event: ev.CallProposed, proposal: Proposal) -> Call | None:
        """A call that did nothing, because its tool failed or its run ended first, is made afresh."""
        recall, runs = self._recall, self._runs
        call = recall.by_step(step, runs)
        if call is not None and proposal.reuses_id and call.id in self._before_reply:
            call = None  # The model has seen its result, and asks for it once more.
        if recall.forgotten(runs):
            recall.know_answered(proposal.answered(), runs)
            call = call or recall.by_arguments(event.tool, event.arguments, runs)
        if call is not None and call.final.id in self._tickets:
            raise ConflictError(f"This call to {call.tool} is running already, as {call.id}. Let it finish.")
        return None if call is None or call.final.status == "failed" or call.final.rule == "ended" else call

    def _watched(self, call: Call | None, spec: ToolSpec) -> Call | None:
        if call is None or (call.status == "pending" and call.id in self._log.state.open_calls):
            return call
        if spec.effect in OUTSIDE_EFFECTS:
            status = call.status.replace("_", " ")
            self.unenforced(spec.name, "replay", "replay", f"It repeats {call.id}, which is {status}.")
        self._recall.know(call.id)
        return None

    def _cannot_start(self, event: ev.CallProposed) -> ev.CallRefused | None:
        """No intent can be signed for such a call, so a watched agent runs it outside the gate."""
        call, tool = Call(event), self.authority.tool(event.tool)
        if (refusal := validate(call, self.authority)) or tool is None:
            return refusal
        parsed = parse(call, tool)
        return parsed if isinstance(parsed, ev.CallRefused) else holds_a_secret(call, tool.spec, self._log.masker)

    async def _replayed(self, call: Call, step: str) -> Step:
        home = next(run for run in self._runs if call.id in run.calls)
        if home.id != self._log.run:  # A person may have settled its doubt since this driver read it.
            home = self._log.journal.state(home.id)
            call = home.calls[call.id]
        if wait := home.wait_on(call.final):
            return WaitingError(home.id, wait.opened.wait, wait.opened.kind, wait.opened.reason)
        self._recall.know(call.id)
        self._log.stage(ev.CallReplayed(call=call.id, step=step))
        await self._log.commit()
        return self._told(call)

    async def _doubt_besides(self, call: Call | None) -> Wait | None:
        """While one write is in doubt, any other may be a second try at it."""
        while call is None and any(each.status == "in_doubt" for each in self._log.state.open_calls.values()):
            self.open_doubts()
            await self._log.commit()
            if wait := next((w for w in self._log.state.open_waits.values() if w.opened.kind == "doubt"), None):
                return wait
            await asyncio.sleep(0.01)
        return None

    async def _settle(self, name: str, ticket: Ticket, proposal: Proposal) -> Step:
        log, held = self._log, self._log.state.calls[name].final.id
        self._recall.know(name)
        self._tickets[held] = ticket
        try:
            if (wait := log.state.wait_on(log.state.calls[held])) and wait.opened.kind in ("subagent", *HOLDS):
                log.stage(ev.WaitClosed(wait=wait.opened.wait, outcome="withdrawn", by="remit"))
            while True:  # A refusal or a wait is dropped if a person's decision came first.
                await self._gate.settle([name])
                await log.commit()
                call = log.state.calls[name]
                if (wait := log.state.wait_on(call.final)) or call.final.id not in log.state.open_calls:
                    break
        finally:
            del self._tickets[held]
        if wait is None:
            if ticket.handed:
                self._ran.add(name)
            return replace(
                self._told(call, ran=ticket.returned), as_proposed=bool(ticket.handed) and call.final is call
            )
        if wait.opened.kind == "doubt" or not proposal.keeps_id:
            self._recall.forget(name)
        self._recall.forget_inside(call.final.id, log.state)
        lost = {each.id for each in self._recall.forgotten(self._runs)}
        self._ran, self._before_reply = self._ran - lost, self._before_reply - lost
        return self._waiting(wait)

    def _told(self, call: Call, *, ran: bool = False) -> Told:
        final = call.final
        failed = final.status != "completed"
        result = final.result if ran and final is call else whole_result(self._log, final)
        if failed:
            result = f"[{final.status}] {as_text(result)}"
        if final is not call:
            edited = f"A person replaced the arguments with {as_text(final.arguments)}. Do not retry your own."
            result = f"{edited} The outcome:\n{as_text(result)}"
        return Told(result, failed)

    def _waiting(self, wait: Wait) -> WaitingError:
        return WaitingError(self._log.run, wait.opened.wait, wait.opened.kind, wait.opened.reason)

    def _is_between_intent_and_tool(self, call: Call) -> bool:
        """Its intent names the effective profile, and would be refused under another."""
        return call.status == "running" and not any(each.handed == call.id for each in self._tickets.values())


def _was_held_by_gate(state: RunState, call: str) -> bool:
    waits = [wait.opened.kind for wait in state.waits.values() if wait.opened.call == call]
    return waits[-1] != "subagent" if waits else state.calls[call].edit_of is not None


def _pause(state: RunState, call: str) -> ev.WaitOpened:
    """It asks nobody anything. It lets the run rest while the framework has the call."""
    tool = state.calls[call].tool
    reason, definition = f"{tool} has paused, until its agent is resumed.", digest(state.effective["tools"][tool])
    return ev.WaitOpened(
        wait=new_id("sub"), kind="subagent", call=call, rule="subagent", reason=reason, definition=definition
    )
