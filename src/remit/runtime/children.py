"""The runs that a run's calls start: its profile's subagents, and any agent or workflow that is run inside a tool."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from remit.core import events as ev
from remit.core.errors import CallWaitsError, ConflictError, ToolError
from remit.core.ids import new_id
from remit.core.state import Call, RunState
from remit.core.threads import in_thread, stalls
from remit.core.tool import Labelled, ToolSpec
from remit.core.transitions import ENDED
from remit.gate.attempts import describe_effects, effects_of
from remit.journal.journal import ErasedError, Journal
from remit.journal.log import RunLog
from remit.runtime.program import RunConfig
from remit.runtime.relations import children_of, descendants
from remit.runtime.reports import report_of, report_to
from remit.runtime.summary import describe_open_waits

STALL_SECONDS = 5  # Longer than a guarded turn takes to let go once its agent is quiet.


class StalledError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            "This agent did not go on. A run's children go one at a time, and this one blocks the event loop, which "
            "the child before it may need. Await its async form, or make the tool a plain `def`."
        )


@dataclass(slots=True)
class Caller:
    """A call that is running, as a run that is started inside it sees it."""

    children: "Children"
    call: Call
    joined: list[str] = field(default_factory=list)  # The children and guests of this attempt at the call.
    has_children: bool = False
    has_ended: bool = False

    def labels(self) -> tuple[bool, bool]:
        """Whether what the tool writes for a child is untrusted, and whether it is confidential.

        It is the tool's output, and may hold the answers of its earlier children.
        """
        log, spec = self.children.log, self.children.spec(self.call)
        own = children_of(log.journal, log.run)
        earlier = [*log.journal.states([run for run in own if run in self.joined]), *self.children.guests(own)]
        sources = [log.state, *(each for each in earlier if each.id in self.joined)]
        return (
            not spec.trusted or any(each.untrusted for each in sources),
            spec.confidential or any(each.confidential for each in sources),
        )


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Children:
    def __init__(self, config: RunConfig, log: RunLog, relatives: list[RunState]) -> None:
        """The parent's gate reads `relatives`, and each child takes its place there."""
        self.config, self.log, self._relatives = config, log, relatives
        self._one_at_a_time = threading.Lock()  # A child may be driven on another event loop.
        self._loop = asyncio.get_running_loop()
        self._callers: dict[str, Caller] = {}
        self.at_work: dict[str, Caller] = {}  # The guarded turns that have not paused since a call took them up.
        self._guests: tuple[str, ...] = ()  # The log's state has them only once it has caught up.

    async def around(self, call: Call, proceed: Callable[[], Awaitable[Any]]) -> Any:
        """A `read` is safe to run again, so it waits while a child of it does. Any other call gives its result."""
        caller = self._callers[call.id] = Caller(self, call)
        token = CALLER.set(caller)
        try:
            result = await proceed()
        except TimeoutError:  # Its time is up, so it waits for no child.
            if caller.has_children:
                self.take_stock()
            raise
        except Exception:
            if caller.has_children:
                self._settle(caller)
            raise
        finally:
            CALLER.reset(token)
            caller.has_ended = True
            del self._callers[call.id]
        return self._labelled(caller, result) if caller.has_children else result

    def is_delegating(self, call: Call) -> bool:
        """Then it is the child's calls that count as running, under the child's own lease."""
        return (caller := self._callers.get(call.id)) is not None and caller.has_children and _is_read(call)

    @asynccontextmanager
    async def turn(self, caller: Caller, blocks_a_loop: Callable[[], bool] = bool) -> AsyncIterator[list[RunState]]:
        """One child runs at a time, or two could each be given all that is left. It yields the children so far."""
        caller.has_children, since = True, time.monotonic()
        while not self._one_at_a_time.acquire(blocking=False):
            if not (stalls(self._loop) or blocks_a_loop()):
                since = time.monotonic()
            elif time.monotonic() - since > STALL_SECONDS:
                raise StalledError
            await asyncio.sleep(0.01)
        before = len(caller.joined)
        try:
            yield list(self.log.journal.states(children_of(self.log.journal, self.log.run)))
        except asyncio.CancelledError:  # The tool has given up on this child, which waits for nobody.
            del caller.joined[before:]
            raise
        finally:
            self._one_at_a_time.release()

    async def admit(self, caller: Caller, guest: str) -> None:
        """A guest is a guarded turn that began elsewhere. It is recorded before it spends, in case of a crash."""

        def announce(state: RunState) -> list[ev.Event]:
            is_new = state.status == "running" and guest not in state.subagents
            return [ev.SubagentReported(run=guest, call=caller.call.id, status="running")] if is_new else []

        if guest not in self._guests:  # Not through the driver's log, whose event loop the guest may be blocking.
            await in_thread(RunLog.decide, self.log.journal, self.log.run, announce)
            self._guests += (guest,)

    def guests(self, children: Collection[str]) -> list[RunState]:
        """Without those that have been erased, whose last reports stand."""
        found = []
        for run in dict.fromkeys([*self.log.state.subagents, *self._guests]):
            if run not in children:
                with suppress(ErasedError):
                    found.append(self.log.journal.state(run))
        return found

    def require_none_waiting(self, caller: Caller, children: Sequence[RunState]) -> None:
        """A `read` stops here until it runs again, since its next child's prompt may rest on the missing answer."""
        if _is_read(caller.call) and any(each.id in caller.joined and each.status not in ENDED for each in children):
            raise ToolError("An earlier run of this call waits for a person. The call goes on once that is decided.")

    def left_behind(self) -> list[str]:
        """Those that a finished `read` cut off or waited for, and has not come back to."""
        state = self.log.state
        calls = (
            (child, state.calls.get(child.call)) for child in state.subagents.values() if child.status not in ENDED
        )
        left = (child.run for child, call in calls if call and _is_read(call) and call.id not in state.open_calls)
        kept = (run for run in left if not self.log.journal.runs.find(run).erased)
        own = [run for run in kept if not self.log.journal.started(run).traits.attended]
        return own + [run for run, caller in self.at_work.copy().items() if self._was_cut_off(run, caller.call)]

    def _was_cut_off(self, run: str, call: Call) -> bool:
        """A guarded turn goes on if it waits for a decision, if its call returned, or if it has moved elsewhere."""
        if not _is_read(call) or self.log.state.calls[call.id].status != "failed":
            return False
        with suppress(ErasedError):
            turn = self.log.journal.state(run)
            is_here = turn.visit is None or turn.visit.run == self.log.run
            waits = any(wait.opened.kind != "doubt" for wait in turn.open_waits.values())
            return turn.status not in ENDED and is_here and not waits
        return False

    def needs_a_plan(self) -> bool:
        return self.config.authority.settings.plan and not self.log.state.has_approved_plan

    def budget_for(self, child: RunState | None, children: Sequence[RunState]) -> dict[str, Any]:
        """What the family has left, with all that this child has used. The parent's clock covers the time."""
        state, budget = self.log.state, self.config.authority.settings.budget
        known = dict(state.subagents)
        family = [*children, *self.guests([each.id for each in children]), *filter(None, [child])]
        now = known | {each.id: self._report(each) for each in family}

        def elsewhere(amount: Callable[[ev.SubagentReported], Any]) -> Any:
            used = 0 if child is None else amount(report_of(child))
            return sum(map(amount, now.values())) - sum(map(amount, known.values())) - used

        left: dict[str, Any] = {"turns": budget.turns - state.replies - elsewhere(lambda each: each.turns)}
        if budget.tokens is not None:
            spent = elsewhere(lambda each: each.input_tokens + each.output_tokens)
            left["tokens"] = budget.tokens - state.input_tokens - state.output_tokens - spent
        is_own = child is not None and child.started.caller == state.id
        if not is_own and (empty := [limit for limit, amount in left.items() if amount <= 0]):
            raise ToolError(f"The run has no {empty[0]} left for a subagent.")
        left = {limit: max(amount, 1) for limit, amount in left.items()}
        if budget.tool_calls is not None:
            made = state.calls_started + state.delegated_calls + elsewhere(lambda each: each.calls)
            left["toolCalls"] = max(budget.tool_calls - made, 0)
        if budget.usd is not None:
            spent = state.budgeted_usd + elsewhere(lambda each: each.spent_usd)
            left["usd"] = f"{max(Decimal(budget.usd) - spent, Decimal(0)):f}"
        return left | ({} if budget.actions is None else {"actions": budget.actions})

    def take_stock(self) -> list[RunState]:
        """Record what each child and guest has used and seen, also one whose parent died before it could."""
        journal = self.log.journal
        children = list(journal.states(children_of(journal, self.log.run)))
        for child in children:
            if (report := self._report(child)) != self.log.state.subagents.get(child.id):
                family = [*descendants(journal, child), child]
                names = {each.id for each in family}
                self._relatives[:] = [*(each for each in self._relatives if each.id not in names), *family]
                self.log.stage(report)
        for guest in self.guests([each.id for each in children]):
            if (report := self._report(guest)).call and report != self.log.state.subagents.get(guest.id):
                # It is a relative only if an earlier turn began it. Otherwise its prompt is not this user's words.
                self._relatives[:] = [guest if each.id == guest.id else each for each in self._relatives]
                self.log.stage(report)
        return children

    def _report(self, child: RunState) -> ev.SubagentReported:
        return report_to(self.log.run, self.log.journal, child)

    def _labelled(self, caller: Caller, result: Any) -> Any:
        """A child's report labels the run, and this keeps its answer from making a destination known."""
        self._settle(caller)
        if not any(each.untrusted for each in self.log.state.subagents.values() if each.run in caller.joined):
            return result
        return replace(result, trust="untrusted") if isinstance(result, Labelled) else Labelled(result, "untrusted")

    def spec(self, call: Call) -> ToolSpec:
        """From the record, since a guarded agent's tools appear after its config was made."""
        return ToolSpec.from_definition(self.log.state.effective["tools"][call.tool])

    def _settle(self, caller: Caller) -> None:
        call = caller.call
        own = [child for child in self.take_stock() if child.id in caller.joined]
        if _is_read(call) and (waiting := [child for child in own if child.status not in ENDED]):
            for child in waiting:  # If a decision reaches it before this wait is durable, the call runs again.
                self.log.rely_on_head(child.id, child.seq)
            wait = ev.WaitOpened(
                wait=new_id("sub"),
                kind="subagent",
                call=call.id,
                rule="subagent",
                reason=f"The run that {call.tool} started waits for a person.",
                definition=self.spec(call).digest,
                subagent=waiting[0].id,
                pending=tuple(each for child in waiting for each in describe_open_waits(child)),
            )
            raise CallWaitsError(wait)


def answer_of(journal: Journal, child: RunState, name: str) -> Labelled:
    """A child's outcome as the result of the call that started it. If it waits, so does that call."""
    if child.ended is None or child.status != "completed":
        failure = child.ended and child.ended.failure
        said = f"The subagent {name} {child.status}. {failure.message if failure else ''}".strip()
        if done := effects_of([*descendants(journal, child), child]):
            said += f"\nBefore that it did the following, which must not be repeated: {describe_effects(done)}."
        raise ToolError(said)
    return Labelled(child.ended.output, "untrusted" if child.untrusted else "model", child.confidential)


def _is_read(call: Call) -> bool:
    return call.started is not None and call.started.effect == "read"
