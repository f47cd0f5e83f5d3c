"""What a guarded turn takes from the Remit run in whose tool its agent runs."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from remit.core.errors import UsageError
from remit.core.event_fields import EarlierEffect, Relation, Visit
from remit.core.state import RunState
from remit.profiles.profile import amended
from remit.runtime.children import Caller
from remit.runtime.nested import done_by, rules_above, tightest
from remit.runtime.program import Setup
from remit.runtime.relations import children_of
from remit.runtime.reports import report_to

# Another framework's agent cannot submit a plan of its own, as a child would.
_ONLY_READS = '@id("no_approved_plan") forbid(principal, action, resource) when { context.effect != "read" };'


@dataclass(frozen=True)
class Parent:
    caller: Caller
    rules: list[dict[str, Any]]
    watch: bool  # Then neither run's spending may stop the other.

    @property
    def relation(self) -> Relation:
        """The parent never waits for it or drives it. Only its agent can go on with it."""
        return Relation(type="part_of" if self.watch else "child_of", run=self.caller.children.log.run)

    @property
    def call(self) -> str | None:
        return None if self.watch else self.caller.call.id

    def earlier_effects(self) -> list[EarlierEffect]:
        """Of the turns that it may be another attempt at. The gate itself finds those of a call that failed."""
        caller, journal = self.caller, self.caller.children.log.journal
        if self.watch:
            return []
        state, earlier = caller.children.log.state, list[RunState]()
        if caller.call.attempts > 1:  # A `read` that runs again begins its turns again.
            rows = journal.runs.related_to(state.id, "child_of")
            own = (row for row in rows if row.idempotency_key == self.call and not row.erased)
            earlier += journal.states([row.id for row in own if row.status not in ("failed", "cancelled")])
        guests = caller.children.guests(children_of(journal, state.id))
        earlier += (guest for guest in guests if report_to(state.id, journal, guest).call == self.call)
        return done_by(journal, [each for each in earlier if each.id not in caller.joined])

    def binding(self, setup: Setup, turn: RunState | None) -> Setup:
        """`turn` is the one that goes on, if one does."""
        if self.watch:
            return replace(setup, inherited=self.rules)
        children = self.caller.children
        known = list(children.log.journal.states(children_of(children.log.journal, children.log.run)))
        profile = amended(setup.amended, budget=tightest(setup.amended, children.budget_for(turn, known)))
        return replace(setup, amended=profile, inherited=self.rules)

    def alone(self, blocks_a_loop: Callable[[], bool]) -> AbstractAsyncContextManager[object]:
        """A run's children go one at a time."""
        return nullcontext() if self.watch else self.caller.children.turn(self.caller, blocks_a_loop)

    async def admit(self, turn: RunState) -> None:
        """Before a turn goes on inside the call."""
        if not self.watch and turn.started.caller != self.caller.children.log.run:
            await self.caller.children.admit(self.caller, turn.id)
            self.caller.joined.append(turn.id)

    def take_up(self, turn: str) -> Caller | None:
        """The call that the turn works for, unless its agent has been resumed after that ended."""
        if self.caller.has_ended:
            return None
        self.caller.children.at_work[turn] = self.caller
        return self.caller

    def came_to_rest(self, state: RunState, *, cut_off: bool) -> None:
        """The call's result takes on the labels of a turn that has ended inside it."""
        if not cut_off:  # Otherwise it has paused only over the doubt that was left, and no agent will come back.
            self.caller.children.at_work.pop(state.id, None)
        if state.ended is not None:
            self.caller.joined.append(state.id)


def visit_of(turn: RunState, parent: Parent | None) -> Visit | None:
    """What the turn must record before it goes on, if it has moved or has labels to take."""
    if parent is None or parent.watch:
        return None if turn.host == turn.started.caller else Visit()
    host, call = parent.caller.children.log.state, parent.caller.call
    untrusted, confidential = parent.caller.labels()  # Remit does not see all that the tool hands to the agent.
    root = host.host_root if host.root == turn.root else host.root
    visit = Visit(run=host.id, call=call.id, root=root, untrusted=untrusted, confidential=confidential)
    is_at_home = turn.host == turn.started.caller == host.id and turn.host_root == root
    has_labels = turn.untrusted >= untrusted and turn.confidential >= confidential
    return None if visit == turn.visit or (is_at_home and has_labels) else visit


def parent_of(caller: Caller, *, watch: bool) -> Parent:
    children = caller.children
    if children.config.setup.staging is not None:
        step = "Put the tool that runs this agent in the scenario's `results`."
        raise UsageError(f"An evaluation cannot replace a guarded agent's tools, so they would really run. {step}")
    rules = rules_above(caller)
    if children.needs_a_plan():
        rules.append({"name": children.config.authority.profile.name, "policy": _ONLY_READS, "approvals": {}})
    return Parent(caller, rules, watch)
