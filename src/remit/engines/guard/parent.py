"""What a guarded turn takes from the Remit run in whose tool its agent runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from remit.core.errors import UsageError
from remit.core.event_fields import EarlierEffect, Relation
from remit.core.state import RunState
from remit.profiles.profile import amended
from remit.runtime.children import Caller
from remit.runtime.nested import done_by, rules_above, tightest
from remit.runtime.program import Setup
from remit.runtime.relations import children_of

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
        """A `read` that runs again begins its turns again. The gate itself finds those that did not finish."""
        caller, journal = self.caller, self.caller.children.log.journal
        if self.watch or caller.call.attempts < 2:
            return []
        rows = journal.runs.related_to(caller.children.log.run, "child_of")
        earlier = (row for row in rows if row.idempotency_key == self.call and row.id not in caller.joined)
        finished = [row.id for row in earlier if not row.erased and row.status not in ("failed", "cancelled")]
        return done_by(journal, list(journal.states(finished)))

    def binding(self, setup: Setup, run: str | None) -> Setup:
        """`run` is the turn that goes on, if one does."""
        if self.watch:
            return replace(setup, inherited=self.rules)
        children = self.caller.children
        known = list(children.log.journal.states(children_of(children.log.journal, children.log.run)))
        left = children.budget_for(next((each for each in known if each.id == run), None), known)
        profile = amended(setup.amended, budget=tightest(setup.amended, left))
        return replace(setup, amended=profile, inherited=self.rules)

    @asynccontextmanager
    async def alone(self, cannot_wait: Callable[[], bool]) -> AsyncIterator[None]:
        """A run's children go one at a time."""
        async with AsyncExitStack() as stack:
            while not self.watch:
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.05):
                        await stack.enter_async_context(self.caller.children.turn(self.caller))
                    break
                if cannot_wait():
                    break
            yield

    def came_to_rest(self, state: RunState) -> None:
        """The call's result takes on the labels of a turn that has ended inside it, or that began elsewhere."""
        if not self.watch and state.started.caller != self.caller.children.log.run:
            self.caller.guests.append(state)
        elif state.ended is not None:
            self.caller.joined.append(state.id)


def parent_of(caller: Caller, *, watch: bool) -> Parent:
    children = caller.children
    if children.config.setup.staging is not None:
        step = "Put the tool that runs this agent in the scenario's `results`."
        raise UsageError(f"An evaluation cannot replace a guarded agent's tools, so they would really run. {step}")
    rules = rules_above(caller)
    if children.needs_a_plan():
        rules.append({"name": children.config.authority.profile.name, "policy": _ONLY_READS, "approvals": {}})
    return Parent(caller, rules, watch)
