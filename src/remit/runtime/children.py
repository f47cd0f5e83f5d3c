"""The runs that a run's calls start: its profile's subagents, and any agent or workflow that is run inside a tool."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from remit.core import events as ev
from remit.core.errors import CallWaitsError, ToolError
from remit.core.ids import new_id
from remit.core.state import Call, RunState
from remit.core.threads import stalls
from remit.core.tool import Labelled, ToolSpec
from remit.core.transitions import ENDED
from remit.gate.attempts import describe_effects, effects_of
from remit.journal.journal import Journal
from remit.journal.log import RunLog
from remit.runtime.program import RunConfig
from remit.runtime.relations import children_of, descendants
from remit.runtime.summary import describe_open_waits, effects_in


@dataclass(slots=True)
class Caller:
    """A call that is running, as a run that is started inside it sees it."""

    children: "Children"
    call: Call
    joined: list[str] = field(default_factory=list)  # The children of this attempt at the call.
    guests: list[RunState] = field(default_factory=list)  # Guarded turns of other runs, that came to rest inside it.
    has_children: bool = False
    has_ended: bool = False


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Children:
    def __init__(self, config: RunConfig, log: RunLog, relatives: list[RunState]) -> None:
        """The parent's gate reads `relatives`, and each child takes its place there."""
        self.config, self.log, self._relatives = config, log, relatives
        self._one_at_a_time = threading.Lock()  # A child may be driven on another event loop.
        self._loop = asyncio.get_running_loop()
        self._callers: dict[str, Caller] = {}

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
    async def turn(self, caller: Caller) -> AsyncIterator[list[RunState]]:
        """One child runs at a time, or two could each be given all that is left. It yields the children so far."""
        caller.has_children = True
        while not (held := self._one_at_a_time.acquire(blocking=False)) and not stalls(self._loop):
            await asyncio.sleep(0.01)
        before = len(caller.joined)
        try:
            yield list(self.log.journal.states(children_of(self.log.journal, self.log.run)))
        except asyncio.CancelledError:  # The tool has given up on this child, which waits for nobody.
            del caller.joined[before:]
            raise
        finally:
            if held:
                self._one_at_a_time.release()

    def require_none_waiting(self, caller: Caller, children: Sequence[RunState]) -> None:
        """A `read` stops here until it runs again, since its next child's prompt may rest on the missing answer."""
        if _is_read(caller.call) and any(each.id in caller.joined and each.status not in ENDED for each in children):
            raise ToolError("An earlier run of this call waits for a person. The call goes on once that is decided.")

    def left_behind(self) -> list[str]:
        """Those that a finished `read` cut off or waited for, and has not come back to. A guarded turn goes on."""
        state = self.log.state
        calls = (
            (child, state.calls.get(child.call)) for child in state.subagents.values() if child.status not in ENDED
        )
        left = (child.run for child, call in calls if call and _is_read(call) and call.id not in state.open_calls)
        return [run for run in left if not self.log.journal.started(run).traits.attended]

    def needs_a_plan(self) -> bool:
        return self.config.authority.settings.plan and not self.log.state.has_approved_plan

    def budget_for(self, child: RunState | None, children: Sequence[RunState]) -> dict[str, Any]:
        """What the family has left, with what this child has used of it. The parent's clock covers the time."""
        state, budget = self.log.state, self.config.authority.settings.budget
        others = [_report(each) for each in children if child is None or each.id != child.id]
        known = list(state.subagents.values())

        def elsewhere(amount: Callable[[ev.SubagentReported], Any]) -> Any:
            return sum(map(amount, others)) - sum(map(amount, known))

        left: dict[str, Any] = {"turns": budget.turns - state.replies - elsewhere(lambda each: each.turns)}
        if budget.tokens is not None:
            spent = elsewhere(lambda each: each.input_tokens + each.output_tokens)
            left["tokens"] = budget.tokens - state.input_tokens - state.output_tokens - spent
        if child is None and (empty := [limit for limit, amount in left.items() if amount <= 0]):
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
        """Record what each child has used and seen, also one whose parent died before it could."""
        journal = self.log.journal
        children = list(journal.states(children_of(journal, self.log.run)))
        for child in children:
            if (report := _report(child)) != self.log.state.subagents.get(child.id):
                family = [*descendants(journal, child), child]
                names = {each.id for each in family}
                self._relatives[:] = [*(each for each in self._relatives if each.id not in names), *family]
                self.log.stage(report)
        return children

    def _labelled(self, caller: Caller, result: Any) -> Any:
        """A child's report labels the run. A guest has no report here, so only the result can."""
        untrusted = any(run.untrusted for run in (*self._settle(caller), *caller.guests))
        confidential = any(run.confidential for run in caller.guests)
        if not (untrusted or confidential):
            return result
        if not isinstance(result, Labelled):
            result = Labelled(result, "trusted" if self._spec(caller.call).trusted else "untrusted")
        trust = "untrusted" if untrusted else result.trust
        return replace(result, trust=trust, confidential=result.confidential or confidential)

    def _spec(self, call: Call) -> ToolSpec:
        """From the record, since a guarded agent's tools appear after its config was made."""
        return ToolSpec.from_definition(self.log.state.effective["tools"][call.tool])

    def _settle(self, caller: Caller) -> list[RunState]:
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
                definition=self._spec(call).digest,
                subagent=waiting[0].id,
                pending=tuple(each for child in waiting for each in describe_open_waits(child)),
            )
            raise CallWaitsError(wait)
        return own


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


def _report(child: RunState) -> ev.SubagentReported:
    return ev.SubagentReported(
        run=child.id,
        call=child.started.idempotency_key or "",
        status=child.status,
        turns=child.replies,
        calls=child.calls_started + child.delegated_calls,
        input_tokens=child.input_tokens,
        output_tokens=child.output_tokens,
        spent_usd=child.budgeted_usd,
        cost_usd=child.cost_usd,
        untrusted=child.untrusted,
        confidential=child.confidential,
        effects=tuple(effects_in(child) or ()),
    )
