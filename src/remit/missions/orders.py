"""Recording a mission, now or on a schedule, and pausing it."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from remit.core.canonical import canonical, check_strict
from remit.core.errors import ConflictError, UsageError
from remit.core.event_fields import Account
from remit.core.events import Event, MissionHeld
from remit.core.ids import iso_time, new_id, now_ms
from remit.core.state import RunState
from remit.core.threads import in_thread
from remit.core.transitions import ENDED
from remit.home.home import Home
from remit.home.names import DEFAULT_TENANT, check_name, local_user
from remit.journal.journal import Journal
from remit.journal.log import RunLog
from remit.journal.repository import Row
from remit.missions.plan import MissionPlan
from remit.missions.program import Code, MissionOrder, MissionProgram
from remit.missions.progress import describe_mission
from remit.missions.schedules import add_schedule, describe_schedule
from remit.missions.steps import POLICY, StepSetups, limited, step_setups, with_chosen_model
from remit.profiles.profile import Profile
from remit.runtime import runs
from remit.runtime.program import RunConfig
from remit.runtime.setups import checkable
from remit.runtime.start import Order

MAX_EXTRA_BYTES = 64 * 2**10
_GRACE_MS = 60_000  # For a time that passes while its request is on the way.
_TEN_YEARS = 10 * 365 * 86_400


def new_order(plan: MissionPlan, code: Code, name: object, extra: Mapping[str, Any] | None) -> MissionOrder:
    try:
        check_strict(kept := dict(extra or {}))
    except (ValueError, TypeError) as error:
        raise UsageError(f"A mission's extra fields must be a JSON object: {error}.") from None
    if len(canonical(kept)) > MAX_EXTRA_BYTES:
        raise UsageError(f"A mission's extra fields are larger than {MAX_EXTRA_BYTES // 2**10} KiB. Keep a reference.")
    return MissionOrder(id=_checked_id(name), plan=plan, code=code, extra=kept)


async def place(home: Home, mission: MissionOrder, setups: StepSetups, who: Order) -> dict[str, Any]:
    """Record the mission, or its schedule."""
    check_steps(home, mission.plan, setups)
    if mission.plan.schedule is None:
        return describe_mission(home.journal, await record(home, mission, who))
    return describe_schedule(await in_thread(schedule, home, mission, who))


def check_steps(home: Home, plan: MissionPlan, setups: StepSetups) -> None:
    """A step that could not start is reported now, while someone is there."""
    for step in plan.steps:
        RunConfig(home, checkable(limited(setups(step), plan, step)))


def schedule(home: Home, mission: MissionOrder, who: Order, name: str | None = None) -> Row:
    """A schedule that already has this name stays as it is."""
    plan = mission.plan
    assert plan.schedule is not None
    if mission.code == "program":
        raise UsageError("A worker cannot reach this program's tools or model. Name a `tools` file and a route.")
    tenant = check_name(DEFAULT_TENANT if who.tenant is None else who.tenant, "tenant")
    user, name = check_name(local_user() if who.user is None else who.user, "user"), name or new_id("sch")
    first = plan.schedule.first(now := now_ms())
    if first is not None and first < now - _GRACE_MS and not home.journal.schedules.matching(id=name):
        raise UsageError(f"The schedule's time, {iso_time(first)}, has passed. Give a later one, or none to start now.")
    account = who.account and who.account.model_dump()
    work = {"name": plan.name, "mission": mission.to_dict(), "attributes": who.attributes, "account": account}
    add_schedule(home.journal, name, tenant, user, "mission", plan.schedule, work | {"fingerprint": who.fingerprint})
    return home.journal.schedules.find(name)


async def start_scheduled(home: Home, schedule: Row, thread: str) -> str:
    """A mission that recurs has the id that it was given, and then the time."""
    work = json.loads(schedule.work)
    mission = MissionOrder.model_validate(work["mission"])
    assert mission.plan.schedule is not None
    name = f"{mission.id}.{schedule.due // 1000}" if mission.plan.schedule.cron else mission.id
    account = work["account"] and Account(**work["account"])
    who = Order(None, schedule.user, schedule.tenant, thread, attributes=work["attributes"], account=account)
    plan = mission.plan if mission.code == "server" else with_chosen_model(mission.plan)
    return await record(home, mission.model_copy(update={"id": name, "schedule": schedule.id, "plan": plan}), who)


def hold(journal: Journal, run: str, by: str, *, held: bool) -> None:
    """While a mission is held no step starts. Those under way go on."""

    def choose(state: RunState) -> list[Event]:
        if state.status in ENDED:
            raise ConflictError(f"The mission is already {state.status}.")
        return [] if held == (state.held_by is not None) else [MissionHeld(held=held, by=by)]

    RunLog.decide(journal, run, choose)


async def record(home: Home, mission: MissionOrder, who: Order) -> str:
    thread = who.thread or f"mission {mission.id}"
    own = {"policy": POLICY, "budget": {"seconds": _TEN_YEARS}}
    own["approvals"] = mission.plan.approvals.model_dump(by_alias=True)
    profile = Profile({"name": mission.plan.name, "extensions": {"remit": own}})
    order = replace(who, input=mission.to_dict(), thread=thread, first_turn=True)
    if mission.schedule is None and home.journal.threads.find(who.tenant or DEFAULT_TENANT, thread):
        raise ConflictError(f"There is already a mission {mission.id}. Give this one another id.")
    return await runs.enqueue(home, MissionProgram(step_setups(mission.plan), mission.code).setup(home, profile), order)


def _checked_id(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}", name):
        raise UsageError(f"A mission's id is 1 to 100 letters, digits and _.:- and this one is {name!r:.60}.")
    return name
