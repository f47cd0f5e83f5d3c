"""A run's state: a fold of its events, with no clock and no I/O.

`apply` changes the state in place, so that a step costs the same however long the run is.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from remit.core import events as ev
from remit.core.event_fields import Attachment, Root, StandingPolicy, Usage, Visit
from remit.core.schemas import covers
from remit.core.transitions import (
    CALL_MOVES,
    ENDED,
    HOLDS,
    CallStatus,
    IllegalTransitionError,
    RunStatus,
    require,
    run_accepts,
)
from remit.core.trust import Trust
from remit.core.waits import Wait


@dataclass(slots=True)
class Call:
    proposed: ev.CallProposed
    status: CallStatus = "pending"
    consent: Wait | None = None  # The latest approval, sign-off or question about this call.
    started: ev.CallStarted | None = None
    started_seq: int = 0
    started_at: int = 0
    attempts: int = 0
    host_root: Root | None = None  # Of the run inside which its guarded turn made it. It counts there too.
    rule: str | None = None
    result: Any = None
    blob: str | None = None
    attachments: tuple[Attachment, ...] = ()
    trust: Trust = "control"
    boundary: str | None = None  # Where it failed, if it ran and did.
    edited_into: "Call | None" = None
    edit_of: "Call | None" = field(default=None, compare=False, repr=False)  # It leads back here.
    editors: tuple[str, ...] = ()
    step: str | None = None  # The workflow's step, which an edit keeps.
    returned: bool = False  # The last attempt's code has stopped.
    unsettled: bool = False  # An attempt before this one may have taken effect.
    reconciled: bool = False  # It was cut off, and its tool found out later how it had ended.
    reported: ev.CallReported | None = None  # About the latest attempt.
    id: str = field(init=False)
    tool: str = field(init=False)
    arguments: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.id, self.tool, self.arguments = self.proposed.call, self.proposed.tool, self.proposed.arguments

    @property
    def final(self) -> "Call":
        """The call that stands in this one's place after any edits."""
        return self.edited_into.final if self.edited_into else self


@dataclass(slots=True)
class Turn:
    """One reply in the agent loop, and what came of it."""

    reply: ev.ModelReplied
    calls: list[Call] = field(default_factory=list)
    refusal: str | None = None
    contained_work: bool = False  # A harness did something in this turn without asking.


class RunState:
    def __init__(self, run: str, first: ev.Record) -> None:
        require(isinstance(first.event, ev.RunStarted), "a run begins with run.started")
        assert isinstance(first.event, ev.RunStarted)
        self.id = run
        self.started = first.event
        self.started_at = first.at
        self.root = self.started.root or Root(run=run, thread=self.started.thread)
        self.seq = first.seq
        self.status: RunStatus = "running"
        self.effective = self.started.effective
        self.effective_digest = self.started.effective_digest
        self.untrusted = self.started.untrusted
        self.confidential = self.started.confidential
        self.visit: Visit | None = None
        self.ended: ev.RunEnded | None = None
        self.cancelled_by: str | None = None
        self.held_by: str | None = None
        self.attestation: ev.AttestationChecked | None = None
        self.restored = self.started.restored
        self.workspace_saved = False
        self.showed_data = False
        self.turns: list[Turn] = []
        self.calls: dict[str, Call] = {}
        self.open_calls: dict[str, Call] = {}
        self.waits: dict[str, Wait] = {}
        self.open_waits: dict[str, Wait] = {}
        self.rejected: list[Call] = []
        self.standing_approvals: list[Wait] = []
        self.standing: tuple[StandingPolicy, ...] = ()
        self.step_calls: dict[str, Call] = {}
        self.step_replies: dict[str, ev.ModelReplied | ev.ModelGaveUp] = {}
        self.open_requests: dict[str | None, ev.ModelRequested] = {}
        self.artifacts: list[ev.ArtifactStored] = []
        self.attachments = list(self.started.attachments)
        self.readings: list[ev.AttachmentRead] = []
        self.knowledge: dict[str, str] = {}  # The generation of each source.
        self.citations: list[ev.KnowledgeCited] = []
        self.intent_keys: set[str] = set()
        self.harness: ev.HarnessStarted | None = None
        self.contained: list[ev.HarnessActed] = []
        self.reported: set[str | None] = set()
        self.replays: dict[str, str] = {}  # By step, the call that it repeats.
        self.ungated: list[ev.CallUngated] = []
        self.unenforced: list[ev.CallUnenforced] = []
        self.hooks_passed: set[tuple[str, str]] = set()
        # Replies, tokens and cost include those of subagents. Their calls and spending are kept apart.
        self.subagents: dict[str, ev.SubagentReported] = {}
        self.delegated_calls, self.delegated_usd = 0, Decimal(0)
        self.replies = self.calls_started = self.input_tokens = self.output_tokens = self.active_ms = 0
        self.cost_usd: Decimal | None = Decimal(0)
        # What counts against a dollar budget: every known cost, and the reservations that a crash left unsettled.
        self.spent_usd = Decimal(0)
        self._last_active_at = first.at

    @property
    def committed_usd(self) -> Decimal:
        return sum((request.reserved_usd for request in self.open_requests.values()), self.spent_usd)

    @property
    def budgeted_usd(self) -> Decimal:
        """With what its subagents have spent, which is billed to their own runs."""
        return self.committed_usd + self.delegated_usd

    @property
    def host(self) -> str | None:
        """The run that pays for what this one spends now."""
        return (self.visit and self.visit.run) or self.started.caller

    @property
    def host_root(self) -> Root | None:
        return self.visit.root if self.visit else None

    @property
    def has_approved_plan(self) -> bool:
        """Only the latest plan counts."""
        plans = [wait for wait in self.waits.values() if wait.opened.kind == "plan"]
        return bool(plans) and plans[-1].granted

    @classmethod
    def fold(cls, run: str, records: Iterable[ev.Record]) -> "RunState":
        remaining = iter(records)
        state = cls(run, next(remaining))
        for record in remaining:
            state.apply(record)
        return state

    def apply(self, record: ev.Record) -> None:
        """Take the next event, or raise IllegalTransitionError and stay as before."""
        seq, at, event = record
        kind, status = type(event), self.status
        if seq != self.seq + 1:
            raise IllegalTransitionError(f"event {seq} does not follow event {self.seq}")
        if not run_accepts(status, kind.type):
            raise IllegalTransitionError(f"a {status} run cannot take {kind.type}")
        if handler := _HANDLERS.get(kind):
            handler(self, event, at)
        self.seq = seq
        if kind is ev.RunResumed:
            self._last_active_at = at
        elif isinstance(event, ev.RunSuspended):
            self._last_active_at += event.ms
        elif status == "running" and not _from_outside(event):
            self.active_ms += max(0, at - self._last_active_at)
            self._last_active_at = at

    def _resumed(self, event: ev.RunResumed, at: int) -> None:
        self.status = "running"
        self.spent_usd = self.committed_usd
        self.open_requests.clear()
        if event.effective is not None and event.effective_digest is not None:
            self.effective, self.effective_digest = event.effective, event.effective_digest
        if event.visit is not None:
            self.visit = event.visit
            self.untrusted |= event.visit.untrusted
            self.confidential |= event.visit.confidential

    def _paused(self, event: ev.RunPaused, at: int) -> None:
        require(self.open_waits or self.started.traits.sleeps, "a run pauses only to wait for a person")
        require(all(call.status != "running" for call in self.open_calls.values()), "a call is still running")
        self.status = "waiting"

    def _cancel_requested(self, event: ev.CancelRequested, at: int) -> None:
        self.cancelled_by = event.by

    def _restored(self, event: ev.RunRestored, at: int) -> None:
        """Any approval may have been given, and used, after the backup."""
        self.restored = True
        for wait in self.waits.values():
            wait.predates_restore = True

    def _workspace_saved(self, event: ev.WorkspaceSaved, at: int) -> None:
        self.workspace_saved = True

    def _held(self, event: ev.MissionHeld, at: int) -> None:
        self.held_by = event.by if event.held else None

    def _ended(self, event: ev.RunEnded, at: int) -> None:
        require(all(call.status == "in_doubt" for call in self.open_calls.values()), "a call has no result")
        require(event.status != "completed" or not self.open_calls, "a run cannot complete with a call in doubt")
        self.status, self.ended = event.status, event

    def _requested(self, event: ev.ModelRequested, at: int) -> None:
        require(event.step is not None or not self.open_calls, "the model cannot take a turn while a call is open")
        self.open_requests[event.step] = event
        self.untrusted |= event.untrusted
        self.showed_data |= event.untrusted

    def _gave_up(self, event: ev.ModelGaveUp, at: int) -> None:
        require(self.open_requests.pop(event.step, None), "the model was not asked")
        if event.step is not None:
            self.step_replies[event.step] = event

    def _replied(self, event: ev.ModelReplied, at: int) -> None:
        require(self.open_requests.pop(event.step, None), "the model was not asked")
        if event.step is None:
            self.turns.append(Turn(event))
        else:
            self.step_replies[event.step] = event
        self.replies += 1
        self._use(event.usage)

    def _attempt_failed(self, event: ev.ModelFailed, at: int) -> None:
        if event.usage is not None:
            self._use(event.usage)

    def _use(self, usage: Usage) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self._charge(usage.cost_usd)

    def _charge(self, cost: Decimal | None) -> None:
        self.spent_usd += cost or 0
        self.cost_usd = None if cost is None or self.cost_usd is None else self.cost_usd + cost

    def _answer_refused(self, event: ev.AnswerRefused, at: int) -> None:
        require(self.turns, "there is no answer to refuse")
        self.turns[-1].refusal = event.message

    def _proposed(self, event: ev.CallProposed, at: int) -> None:
        require(event.call not in self.calls, f"{event.call} was proposed before")
        call = Call(event, step=event.step)
        if event.replaces is not None:
            original = self._call(event.replaces)
            edit = original.consent.closed if original.consent else None
            require(edit and edit.outcome == "edited" and not original.edited_into, "nobody made this edit")
            require(event.tool == original.tool, "an edit cannot change the tool")
            assert edit is not None
            original.edited_into, call.edit_of, call.consent = call, original, original.consent
            call.editors, call.step = (*original.editors, edit.by), original.step
        elif event.step is not None:
            require(self.status == "running" and event.step not in self.step_calls, "this step cannot be proposed")
            self.step_calls[event.step] = call
        else:
            require(self.status == "running" and self.turns, "no model proposed this call")
            self.turns[-1].calls.append(call)
        self.calls[call.id] = self.open_calls[call.id] = call

    def _parsed(self, event: ev.CallParsed, at: int) -> None:
        call = self._call(event.call)
        require(call.status in ("pending", "in_doubt") and self.wait_on(call) is None, f"{call.id} cannot change")
        unchanged = covers(call.arguments, event.arguments)
        require(unchanged or not call.attempts, f"{call.id} has already run with other arguments")
        if call.consent is not None and not unchanged:
            call.consent.superseded = True
        call.arguments = event.arguments

    def _refused(self, event: ev.CallRefused, at: int) -> None:
        call = self._call(event.call)
        require(self.wait_on(call) is None, f"{call.id} is waiting for a person")
        self._move(call, event.status)
        call.rule, call.result = event.rule, event.message

    def _call_started(self, event: ev.CallStarted, at: int) -> None:
        call = self._call(event.call)
        require(self.cancelled_by is None, "nothing starts after a cancellation")
        approved = call.consent is None or (call.consent.granted and not call.consent.superseded)
        require(approved, f"{call.id} has not been approved")
        if unsettled := call.status == "in_doubt":
            repeatable = call.started and call.started.idempotent and event.idempotent
            require(repeatable and self.wait_on(call) is None, f"{call.id} is in doubt")
        self._move(call, "running")
        call.unsettled, call.result, call.attachments, call.reported = unsettled, None, (), None
        call.started, call.started_seq, call.rule = event, self.seq + 1, event.rule
        call.started_at = call.started_at or at
        if not call.attempts:
            self.calls_started, call.host_root = self.calls_started + 1, self.host_root
        call.attempts += 1
        if event.cost_usd is not None:
            self._charge(event.cost_usd)
        self.intent_keys.add(event.key)

    def _reported(self, event: ev.CallReported, at: int) -> None:
        call = self._call(event.call)
        require(call.status in ("running", "in_doubt") and call.reported is None, f"{call.id} awaits no report")
        call.reported = event

    def _finished(self, event: ev.CallFinished, at: int) -> None:
        call = self._call(event.call)
        require(call.status == ("in_doubt" if event.reconciled else "running"), f"{call.id} is {call.status}")
        require(self.wait_on(call) is None, f"{call.id} is waiting for a person")
        self._move(call, event.status)
        call.result, call.blob, call.trust, call.reconciled = event.result, event.blob, event.trust, event.reconciled
        call.boundary = event.boundary if event.status == "failed" else None
        self.untrusted |= event.trust == "untrusted"
        self.confidential |= event.confidential

    def _interrupted(self, event: ev.CallInterrupted, at: int) -> None:
        call = self._call(event.call)
        require(self.wait_on(call) is None, f"{call.id} is waiting for a person")
        self._move(call, event.status)
        call.result = event.cause if event.status == "in_doubt" else None
        call.returned = event.returned and (call.returned or not call.unsettled)

    def _wait_opened(self, event: ev.WaitOpened, at: int) -> None:
        call = self._call(event.call)
        require(event.wait not in self.waits, f"{event.wait} was opened before")
        require(call.status == ("in_doubt" if event.kind == "doubt" else "pending"), f"{call.id} is {call.status}")
        require(self.wait_on(call) is None, f"{call.id} is already waiting")
        wait = self.waits[event.wait] = self.open_waits[event.wait] = Wait(event, at)
        if event.kind not in ("doubt", "subagent", *HOLDS):
            call.consent, call.rule = wait, event.rule

    def _standing_changed(self, event: ev.StandingChanged, at: int) -> None:
        self.standing = event.policies

    def _open_wait(self, name: str) -> Wait:
        require(name in self.open_waits, f"{name} is not pending")
        return self.open_waits[name]

    def _approval_given(self, event: ev.ApprovalGiven, at: int) -> None:
        self._open_wait(event.wait).add(event, at)

    def _deadline_passed(self, event: ev.DeadlinePassed, at: int) -> None:
        self._open_wait(event.wait).reminded_at = at

    def _wait_closed(self, event: ev.WaitClosed, at: int) -> None:
        (wait := self._open_wait(event.wait)).close(event, at)
        del self.open_waits[event.wait]
        if event.for_run and wait.granted:
            self.standing_approvals.append(wait)
        self._settle(self.calls[wait.opened.call], event)
        if self.status == "waiting" and not self.open_waits:
            self.status = "running"

    def _settle(self, call: Call, decision: ev.WaitClosed) -> None:
        """Move a call as a person's decision about it requires."""
        if decision.outcome == "rejected":
            self._move(call, "rejected")
            call.result = f"Rejected by {decision.by}" + (f": {decision.note}" if decision.note else ".")
            self.rejected.append(call)
        elif decision.outcome == "timed_out":
            self._move(call, "rejected")
            call.result = "Rejected, because it was not approved in time."
            self.rejected.append(call)
        elif decision.outcome == "edited":
            self._move(call, "rejected")
            call.result = f"Edited by {decision.by}."
        elif decision.outcome == "done":
            self._move(call, "completed")
            call.result = f"The call was interrupted, but it took effect, as confirmed by {decision.by}."
        elif decision.outcome == "not_done" and self.status in ENDED:
            self._move(call, "failed")
            call.result = f"The call did not take effect, as confirmed by {decision.by}."
        elif decision.outcome == "not_done":
            self._move(call, "pending")
            call.result = None

    def _artifact_stored(self, event: ev.ArtifactStored, at: int) -> None:
        self.artifacts.append(event)
        if event.shown is not None and event.call is not None:
            self._call(event.call).attachments += (event.shown,)
            self.attachments.append(event.shown)
            self.untrusted = True

    def _attachment_read(self, event: ev.AttachmentRead, at: int) -> None:
        self.readings.append(event)
        self.untrusted = True

    def _knowledge_opened(self, event: ev.KnowledgeOpened, at: int) -> None:
        self.knowledge[event.source] = event.generation

    def _cited(self, event: ev.KnowledgeCited, at: int) -> None:
        require(self.knowledge.get(event.source) == event.generation, "the run has not opened that generation")
        self.citations.append(event)

    def _attested(self, event: ev.AttestationChecked, at: int) -> None:
        self.attestation = event

    def _subagent_reported(self, event: ev.SubagentReported, at: int) -> None:
        before = self.subagents.get(event.run) or ev.SubagentReported(run=event.run, call=event.call, status="running")
        self.subagents[event.run] = event
        self.replies += event.turns - before.turns
        self.input_tokens += event.input_tokens - before.input_tokens
        self.output_tokens += event.output_tokens - before.output_tokens
        self.delegated_calls += event.calls - before.calls
        self.delegated_usd += event.spent_usd - before.spent_usd
        if self.cost_usd is not None:
            self.cost_usd = None if event.cost_usd is None else self.cost_usd + event.cost_usd - (before.cost_usd or 0)
        self.untrusted |= event.untrusted
        self.confidential |= event.confidential

    def _hook_called(self, event: ev.HookCalled, at: int) -> None:
        self.untrusted |= event.objected  # The model is shown what it printed.
        if event.status is not None and not event.objected:
            self.hooks_passed.add((event.hook, event.occasion))

    def _harness_started(self, event: ev.HarnessStarted, at: int) -> None:
        self.harness, self.untrusted = event, True  # It reads files into its context, out of Remit's sight.

    def _harness_acted(self, event: ev.HarnessActed, at: int) -> None:
        self.contained.append(event)
        if self.turns and not event.failed:
            self.turns[-1].contained_work = True

    def _model_reported(self, event: ev.ModelReported, at: int) -> None:
        self.reported.add(event.reply)
        self.replies += 1
        self._use(event.usage)

    def _replayed(self, event: ev.CallReplayed, at: int) -> None:
        self.replays[event.step] = event.call

    def _ungated(self, event: ev.CallUngated, at: int) -> None:
        self.ungated.append(event)
        self.untrusted = True
        self.confidential |= event.confidential

    def _unenforced(self, event: ev.CallUnenforced, at: int) -> None:
        require(not self.started.traits.enforced, "this run's verdicts are enforced")
        self.unenforced.append(event)

    def wait_on(self, call: Call) -> Wait | None:
        for wait in self.open_waits.values():
            if wait.opened.call == call.id:
                return wait
        return None

    def _call(self, call: str) -> Call:
        require(call in self.calls, f"{call} was never proposed")
        return self.calls[call]

    def _move(self, call: Call, status: CallStatus) -> None:
        require(status in CALL_MOVES.get(call.status, ()), f"{call.id} cannot go from {call.status} to {status}")
        call.status = status
        if status not in CALL_MOVES:
            del self.open_calls[call.id]


def _from_outside(event: ev.Event) -> bool:
    """Whether a person appended this, in which case the time before it was not the run's."""
    return type(event) in _BY_PEOPLE or (type(event) is ev.CallProposed and event.replaces is not None)


_BY_PEOPLE = frozenset(
    {ev.ApprovalGiven, ev.DeadlinePassed, ev.WaitClosed, ev.CancelRequested, ev.MissionHeld, ev.RunRestored}
)
_HANDLERS: dict[type[ev.Event], Any] = {
    ev.RunResumed: RunState._resumed,
    ev.RunPaused: RunState._paused,
    ev.CancelRequested: RunState._cancel_requested,
    ev.RunRestored: RunState._restored,
    ev.WorkspaceSaved: RunState._workspace_saved,
    ev.MissionHeld: RunState._held,
    ev.RunEnded: RunState._ended,
    ev.ModelRequested: RunState._requested,
    ev.ModelFailed: RunState._attempt_failed,
    ev.ModelGaveUp: RunState._gave_up,
    ev.ModelReplied: RunState._replied,
    ev.AnswerRefused: RunState._answer_refused,
    ev.CallProposed: RunState._proposed,
    ev.CallParsed: RunState._parsed,
    ev.CallRefused: RunState._refused,
    ev.CallStarted: RunState._call_started,
    ev.CallReported: RunState._reported,
    ev.CallFinished: RunState._finished,
    ev.CallInterrupted: RunState._interrupted,
    ev.WaitOpened: RunState._wait_opened,
    ev.StandingChanged: RunState._standing_changed,
    ev.ApprovalGiven: RunState._approval_given,
    ev.DeadlinePassed: RunState._deadline_passed,
    ev.WaitClosed: RunState._wait_closed,
    ev.AttestationChecked: RunState._attested,
    ev.ArtifactStored: RunState._artifact_stored,
    ev.KnowledgeOpened: RunState._knowledge_opened,
    ev.KnowledgeCited: RunState._cited,
    ev.AttachmentRead: RunState._attachment_read,
    ev.SubagentReported: RunState._subagent_reported,
    ev.HookCalled: RunState._hook_called,
    ev.HarnessStarted: RunState._harness_started,
    ev.HarnessActed: RunState._harness_acted,
    ev.ModelReported: RunState._model_reported,
    ev.CallReplayed: RunState._replayed,
    ev.CallUngated: RunState._ungated,
    ev.CallUnenforced: RunState._unenforced,
}
