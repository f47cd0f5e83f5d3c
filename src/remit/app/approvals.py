"""What a person needs in order to decide a wait, and what was decided."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from remit.app.identity import Identity, visible_run
from remit.app.titles import is_review, title
from remit.core import events as ev
from remit.core.errors import NotFoundError
from remit.core.ids import iso_time
from remit.core.results import as_text
from remit.core.state import Call, RunState
from remit.core.tool import ToolSpec, leaves
from remit.core.waits import Wait
from remit.gate.attempts import earlier_attempts, effects_of, repeated_by
from remit.journal.journal import ErasedError, Journal
from remit.journal.repository import Row
from remit.runtime.decisions import describe_outcome, may_still_act
from remit.runtime.relations import callers_of, relatives
from remit.runtime.search import Filters
from remit.runtime.summary import describe_wait

MAX_REQUEST_CHARS = 4000
_ROWS_A_QUERY = 200
_SEARCHED = [each.type for each in (ev.RunStarted, ev.CallProposed, ev.CallParsed, ev.ApprovalGiven, ev.WaitClosed)]


@dataclass
class RunWaits:
    """The waits of one run, from one reading of its events."""

    journal: Journal
    state: RunState
    records: Sequence[ev.Record]

    @classmethod
    def read(cls, journal: Journal, run: str) -> "RunWaits":
        return cls(journal, RunState.fold(run, records := journal.records(run)), records)

    def brief(self, wait: str) -> dict[str, Any]:
        return describe_wait(self.state, self.state.waits[wait]) | {"user": self.state.started.user}

    def decided(self, name: str) -> dict[str, Any]:
        """With each decision so far, and what became of the call."""
        wait = self.state.waits[name]
        call = self.state.calls[wait.opened.call]
        edited = call.edited_into if wait.closed and wait.closed.outcome == "edited" else None
        following = self.state.wait_on(call.final) if wait.closed else None
        return self.brief(name) | {
            "opened_at": iso_time(wait.opened_at),
            "decisions": self._decisions[name],
            "status": wait.closed.outcome if wait.closed else "pending",
            "outcome": wait.closed and describe_outcome(wait),
            "edit": edited and edited.arguments,
            "edit_call": edited and edited.id,
            "may_still_act": wait.closed is None and call.status == "in_doubt" and may_still_act(call),
            "call_status": call.final.status,
            "next": following and following.opened.wait,
            "next_kind": following and following.opened.kind,
            "review": wait.opened.kind == "sign_off" and is_review(self.state.started),
        }

    def whole(self, name: str) -> dict[str, Any]:
        """Also with what led to the call."""
        wait = self.state.waits[name]
        call = self.state.calls[wait.opened.call]
        definition = self.state.effective["tools"].get(call.tool)
        earlier = self._earlier(wait, call, ToolSpec.from_definition(definition)) if definition else []
        return (
            self.decided(name) | self._origin | {"schema": definition and definition.get("schema"), "earlier": earlier}
        )

    @cached_property
    def _decisions(self) -> dict[str, list[dict[str, Any]]]:
        found = defaultdict(list)
        for _, at, event in self.records:
            if isinstance(event, ev.ApprovalGiven | ev.WaitClosed) and (event.identified or event.by != "remit"):
                told = {"outcome": "approved", **event.model_dump(exclude={"wait"}), "at": iso_time(at)}
                if told["outcome"] not in ("withdrawn", "expired"):
                    found[event.wait].append(told)
        return found

    @cached_property
    def _origin(self) -> dict[str, Any]:
        """A subagent's prompt is a model's words, so the request is that of the run at the top."""
        top = [self.state.id, *callers_of(self.journal, self.state.id)][-1]
        started = self.journal.started(top)
        mission = top if started.traits.sleeps else started.related("step_of")
        request = request_of(self.journal, started) if started.traits.input == "prompt" else None
        return {
            "request": request and as_text(request)[:MAX_REQUEST_CHARS],
            "title": title(self.journal, mission or top),
            "mission": mission and self.journal.started(mission).input["id"],
            "step": step_of(self.journal, started),
        }

    def _earlier(self, wait: Wait, call: Call, spec: ToolSpec) -> list[dict[str, Any]]:
        """The effects that this call may repeat: those of earlier attempts, and the same call in its conversation."""
        started = self.state.started
        try:
            runs = relatives(
                self.journal, self.state, self.journal.turns_before(started.tenant, started.thread, started.turn)
            )
        except (ErasedError, NotFoundError):
            runs = []
        attempted = {each.id for each in repeated_by(call, spec, earlier_attempts(self.state, runs), ())}
        return [
            {"run": run.id, "tool": each.tool, "arguments": each.arguments, "status": each.status}
            | {"at": iso_time(each.started_at)}
            for run in (*runs, self.state)
            for each in effects_of([run])
            if each is not call
            and (wait.closed is None or each.started_at < wait.opened_at)
            and (each.id in attempted or (each.tool, each.arguments) == (call.tool, call.arguments))
        ][-5:]


def request_of(journal: Journal, started: ev.RunStarted) -> Any:
    """A retry has no words of its own, and goes on with those of the attempt before it."""
    while started.input is None and started.retry_of and not journal.runs.find(started.retry_of).erased:
        started = journal.started(started.retry_of)
    return started.input


def step_of(journal: Journal, started: ev.RunStarted) -> str | None:
    if (mission := started.related("step_of")) is None:
        return None
    call = journal.state(mission).calls.get(started.idempotency_key or "")
    return call.arguments.get("step") if call else None


def one(journal: Journal, who: Identity, wait: str) -> dict[str, Any]:
    run = visible_run(who, journal, journal.waits.find(wait, who.tenant).run)
    who.require("chat" if run.user == who.user and "chat" in who.scopes else "approvals")
    return RunWaits.read(journal, run.id).whole(wait)


def listed(journal: Journal, filters: Filters, limit: int, after: str | None, details: bool) -> list[dict[str, Any]]:
    """Pending waits come oldest first, and decided ones newest first."""
    read, text = lru_cache(32)(lambda run: RunWaits.read(journal, run)), (filters.text or "").lower()
    mentioning = text and {
        row.id
        for row in journal.search.candidates(
            {"tenant": filters.tenant}, metadata={}, mentions=[(text, _SEARCHED)], active=(None, None)
        )
    }

    def found() -> Iterator[dict[str, Any]]:
        for row in _rows(journal, filters, after):
            if text and filters.status == "decided" and row.run not in mentioning:
                continue
            with suppress(ErasedError):
                waits = read(row.run)
                if filters.status == "pending" and row.id not in waits.state.open_waits:
                    continue
                if not text or _mentions(waits.whole(row.id), text):
                    yield waits.whole(row.id) if details else waits.brief(row.id)

    return list(islice(found(), limit))


def _rows(journal: Journal, filters: Filters, after: str | None) -> Iterator[Row]:
    while True:
        if filters.status == "pending":
            rows = journal.waits.pending(filters.tenant, _ROWS_A_QUERY, after)
        else:
            rows = journal.waits.closed(filters.tenant, _ROWS_A_QUERY, after, *filters.span)
        yield from rows
        if len(rows) < _ROWS_A_QUERY:
            return
        after = rows[-1].id


def _mentions(wait: dict[str, Any], text: str) -> bool:
    said = [wait.get(name) for name in ("user", "tool", "arguments", "edit", "question", "request", "title")]
    decided = [[each["by"], each.get("note")] for each in wait["decisions"]]
    return any(text in each.lower() for each in leaves([said, decided]))
