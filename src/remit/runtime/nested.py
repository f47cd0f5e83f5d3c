"""An agent or a workflow that is run from inside a tool. It is a child of the run that called the tool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from remit.core.errors import UsageError
from remit.core.event_fields import EarlierEffect, Relation
from remit.core.ids import new_id
from remit.core.results import jsonable
from remit.core.state import RunState
from remit.core.tool import leaves
from remit.core.transitions import ENDED
from remit.gate.attempts import describe_effects, effects_of
from remit.journal.journal import Journal
from remit.profiles.profile import Profile, amended, remit_fields
from remit.runtime import runs
from remit.runtime.children import Caller
from remit.runtime.program import Setup
from remit.runtime.relations import callers_of, descendants
from remit.runtime.runs import Observer
from remit.runtime.setups import config_for
from remit.runtime.start import Order

MAX_DEPTH = 8


async def start(caller: Caller, setup: Setup, order: Order, observer: Observer) -> RunState:
    """A call that runs again, after a wait or a crash, goes on with each child that it began with the same input."""
    children, parent = caller.children, caller.children.log.state
    order, setup = _in_the_name_of(children.log.journal, parent, order), _within(caller, setup)
    if caller.has_ended:  # A task that the tool left behind. Its prompt may still be a model's.
        order = replace(_labelled(caller, order), relation=Relation(type="follow_up_to", run=parent.id))
        return await runs.start_once(children.config.home, setup, order, observer)
    async with children.turn(caller) as known:
        children.require_none_waiting(caller, known)
        earlier = [
            run for run in known if run.started.idempotency_key == caller.call.id and run.id not in caller.joined
        ]
        resumable = (run for run in earlier if not run.started.traits.attended)
        if child := next((each for each in resumable if each.started.input == jsonable(order.input)), None):
            caller.joined.append(child.id)
            return await _resume(caller, setup, child, known, observer)
        # The tool may have worded the same work otherwise.
        order = replace(_labelled(caller, order), earlier_effects=done_by(children.log.journal, earlier))
        caller.joined.append(str(order.id))
        budget = tightest(setup.amended, children.budget_for(None, known))
        document = amended(setup.amended, budget=budget).to_dict()
        if children.needs_a_plan():
            document["extensions"]["remit"]["plan"] = True
        order = replace(order, relation=Relation(type="child_of", run=parent.id), idempotency_key=caller.call.id)
        return await runs.start_once(children.config.home, replace(setup, amended=Profile(document)), order, observer)


async def resume(caller: Caller, setup: Setup, run: str, observer: Observer) -> RunState:
    """For a tool that has seen to a decision itself."""
    async with caller.children.turn(caller) as known:
        child = next(each for each in known if each.id == run)
        caller.joined.append(run)
        return await _resume(caller, _within(caller, setup), child, known, observer)


async def retry(
    caller: Caller, setup: Setup, run: str, observer: Observer, budget: Mapping[str, Any] | None
) -> RunState:
    async with caller.children.turn(caller) as known:
        left = tightest(amended(setup.amended, budget=budget), caller.children.budget_for(None, known))
        home, order = caller.children.config.home, {"id": new_id("run"), "idempotency_key": caller.call.id}
        again = next((each for each in known if each.started.retry_of == run), None)
        caller.joined.append(again.id if again else order["id"])
        if again is not None:
            return await _resume(caller, _within(caller, setup), again, known, observer)
        return await runs.retry(home, _within(caller, setup), run, observer, {**(budget or {}), **left}, **order)


async def _resume(caller: Caller, setup: Setup, child: RunState, known: list[RunState], observer: Observer) -> RunState:
    if child.status in ENDED:
        return child
    home, left = caller.children.config.home, caller.children.budget_for(child, known)
    config = await config_for(home, setup, child, tightest(setup.amended, left))
    return await runs.resume_configured(home, config, child.id, observer)


def done_by(journal: Journal, children: Sequence[RunState]) -> list[EarlierEffect]:
    done = effects_of([each for run in children for each in (run, *descendants(journal, run))], cut_off=True)
    return [EarlierEffect(tool=call.tool, description=describe_effects([call])) for call in done]


def _labelled(caller: Caller, order: Order) -> Order:
    """An input that the tool only passes on was written under the parent's labels, which every child takes."""
    given = jsonable(order.input)
    texts = leaves(list(given.values()) if isinstance(given, dict) else given, keys=True)
    if set(texts) <= set(leaves(caller.call.proposed.arguments, keys=True)):
        return replace(order, confidential=caller.children.spec(caller.call).confidential)
    untrusted, confidential = caller.labels()
    return replace(order, untrusted=order.untrusted or untrusted, confidential=confidential)


def _in_the_name_of(journal: Journal, parent: RunState, order: Order) -> Order:
    started = parent.started
    for name, given, inherited in (("tenant", order.tenant, started.tenant), ("user", order.user, started.user)):
        if given not in (None, inherited):
            raise UsageError(f"A run inside a tool acts for that run's {name}, {inherited}. Leave {name}= out.")
    if len(callers_of(journal, parent.id)) >= MAX_DEPTH:
        raise UsageError(f"Runs are nested {MAX_DEPTH} deep here, which is the limit. Answer without another agent.")
    metadata = {**started.metadata, **order.metadata}
    return replace(order, tenant=started.tenant, user=started.user, metadata=metadata, words="")


def _within(caller: Caller, setup: Setup) -> Setup:
    return replace(setup, inherited=rules_above(caller), staging=caller.children.config.setup.staging or setup.staging)


def rules_above(caller: Caller) -> list[dict[str, Any]]:
    """The rules of whoever has resumed the parent bind the child too."""
    outer, above = caller.children.config, caller.children.log.state.effective.get("inherited", ())
    own = [
        {"name": each.profile.name, "policy": each.settings.policy}
        | {"approvals": each.settings.approvals.model_dump(mode="json", by_alias=True, exclude_defaults=True)}
        for each in filter(None, (outer.authority, outer.authority.current))
    ]
    return [*above, *own]


def tightest(profile: Profile, left: dict[str, Any]) -> dict[str, Any]:
    own = remit_fields(profile).budget.model_dump(by_alias=True)
    return {
        name: min(filter(lambda each: each is not None, (amount, own[name])), key=Decimal)
        for name, amount in left.items()
    }
