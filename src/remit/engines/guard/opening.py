"""Which run a guarded agent's request belongs to: the thread's open turn, another attempt at its last, or a new one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from remit.core.canonical import clean_text, digest
from remit.core.errors import ConflictError, RunError
from remit.core.event_fields import EarlierEffect
from remit.core.events import RunEnded
from remit.core.state import RunState
from remit.core.transitions import ENDED
from remit.engines.guard.parent import Parent
from remit.engines.guard.program import GuardProgram, WatchProgram, recorded_specs
from remit.engines.guard.rules import Rules
from remit.gate.attempts import describe_effects, effects_of
from remit.home.home import Home
from remit.journal.append import check_thread_is_free
from remit.journal.leases import is_driven
from remit.journal.repository import Row
from remit.runtime import runs
from remit.runtime.program import Host, NotPortableError, Setup
from remit.runtime.start import MAX_PROMPT_CHARS, Order

_KINDS = (GuardProgram.kind, WatchProgram.kind)
_RECENT_RUNS = 50


@dataclass(frozen=True)
class Opening:
    tenant: str
    user: str
    thread: str
    attributes: Mapping[str, Any] | None = None
    words: str | None = None  # What the user has just written. None goes on with the thread's last turn.
    attachments: bool = False  # The prompt has more than text.
    history: bool = False  # The conversation has had a reply before.
    parent: Parent | None = None

    def continued(self) -> "Opening":
        return replace(self, words=None)

    def bound(self, setup: Setup, turn: RunState | None = None) -> Setup:
        return setup if self.parent is None else self.parent.binding(setup, turn)


async def open_turn(rules: Rules, home: Home, opening: Opening) -> RunState:
    """Drive the run until it rests."""
    journal, last = home.journal, None
    if (thread := journal.threads.find(opening.tenant, opening.thread)) is not None and thread.turns:
        check_thread_is_free(opening.thread, opening.user, thread.user, None)
        last = journal.runs.find(journal.threads.turns(opening.tenant, opening.thread, thread.turns)[0].id)
    words = opening.words and clean_text(opening.words)[:MAX_PROMPT_CHARS]
    fingerprint = last.fingerprint if last and words is None else digest(words or "")
    is_same_work = last is not None and last.kind in _KINDS and last.fingerprint == fingerprint and not last.erased
    if last is not None and last.status not in ENDED and last.kind in _KINDS:
        if is_same_work and (last.kind == GuardProgram.kind or rules.watch):  # Watching never lifts a run's rules.
            specs = recorded_specs(state := journal.state(last.id))
            setup = opening.bound(rules.setup(specs, enforced=last.kind == GuardProgram.kind), state)
            if opening.parent is not None:
                await opening.parent.admit(state)
            return await runs.resume(home, setup, last.id, runs.Observer())
        await runs.end_unattended(home, last.id, RunEnded(status="cancelled"))
    elif last is not None and words is None and not rules.watch:
        _check_may_go_on(home, last)
    is_retry = last is not None and is_same_work and (words is None or last.status != "completed")
    lost = [] if last or not words else await _of_lost_attempts(home, opening, fingerprint)
    order = Order(
        words if words and words.strip() else "(no prompt)",
        opening.user,
        opening.tenant,
        opening.thread,
        attributes=opening.attributes,
        retry_of=last.id if last and is_retry else None,
        fingerprint=fingerprint,
        words=None if words and words.strip() and opening.parent is None else "",
        relation=opening.parent.relation if opening.parent else None,
        idempotency_key=opening.parent.call if opening.parent else None,
        untrusted=opening.attachments or (last is None and (opening.history or words is None)),
        earlier_effects=[*lost, *(opening.parent.earlier_effects() if opening.parent else ())],
    )
    return await runs.start(home, opening.bound(rules.setup((), enforced=not rules.watch)), order, runs.Observer())


def why_it_ended(state: RunState) -> RunError:
    if state.ended is not None and (failure := state.ended.failure) is not None:
        return RunError(failure.boundary, failure.code, failure.message)
    return RunError("policy", state.status, f"{state.id} is {state.status}. Send a new prompt to go on.")


def _check_may_go_on(home: Home, last: Row) -> None:
    """Only a new prompt gets past a cancellation or a spent budget. An erased turn's calls cannot be recognized."""
    if last.erased:
        raise RunError("policy", "erased", f"{last.id} has been erased. Send a new prompt to go on.")
    if last.status in ("cancelled", "failed"):
        error = why_it_ended(home.journal.state(last.id))
        if error.code not in ("agent", "in_doubt"):
            raise error


async def _of_lost_attempts(home: Home, opening: Opening, fingerprint: str) -> list[EarlierEffect]:
    """A program that names no thread starts a new one after a crash, so its earlier attempt is found by its prompt."""
    effects = []
    for row in _lost(home, opening, fingerprint):
        with suppress(ConflictError, NotPortableError):
            setup = GuardProgram.restore(home.journal.state(row.id), Host(home))
            await runs.resume(home, setup, row.id, runs.Observer())
        done = effects_of([state := home.journal.state(row.id)])
        if row.status == "running" or any(call.status == "in_doubt" for call in done):
            effects += [
                EarlierEffect(tool=call.tool, description=f"{describe_effects([call])} in {state.id}") for call in done
            ]
    return effects


def _lost(home: Home, opening: Opening, fingerprint: str) -> Iterator[Row]:
    for row in home.journal.runs.newest(_RECENT_RUNS, tenant=opening.tenant, user=opening.user, kind=GuardProgram.kind):
        if row.fingerprint == fingerprint and row.status != "completed":
            crashed = row.status == "running" and row.lease_owner is not None and not is_driven(row)
            if crashed or home.journal.waits.any_pending(row.id):
                yield row
