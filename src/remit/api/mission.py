"""`remit.Mission`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from remit.api.runtime import Runtime, home_of
from remit.api.user import UserRef, order_for
from remit.core import ids
from remit.core.errors import UsageError
from remit.core.messages import Model
from remit.core.threads import run_blocking
from remit.core.transitions import ENDED
from remit.home.home import StrPath
from remit.missions import orders
from remit.missions.plan import load_plan
from remit.missions.program import Code, MissionOrder, MissionProgram
from remit.missions.progress import describe_mission
from remit.missions.steps import resumed_by, step_setups, with_chosen_model
from remit.profiles.profile import Profile
from remit.runtime import runs
from remit.runtime.decisions import person
from remit.tools.functions import FunctionTool, as_tool


class Mission:
    """A plan of steps, as a dict or a file. Each method returns what `remit mission show --json` prints.

    A worker can drive its missions unless `tools`, or a `model` that is not a route, ties them to this program.
    """

    def __init__(
        self,
        plan: Mapping[str, Any] | StrPath,
        *,
        tools: Iterable[FunctionTool[..., Any]] = (),
        model: str | Model | None = None,
        new_id: Callable[[], str] | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        self._plan = load_plan(plan, lambda: home_of(runtime))
        self._tools = [as_tool(tool) for tool in tools]
        self._model = None if isinstance(model, str) else model
        if isinstance(model, str):
            self._plan = self._plan.model_copy(update={"model": model})
        self._new_id = new_id or (lambda: ids.new_id("msn"))
        self._runtime = runtime

    def start(
        self, *, user: UserRef = None, tenant: str | None = None, extra: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Only record the mission, with `extra` in the same write. A plan with a schedule records the schedule."""
        code: Code = "program" if self._tools or self._model else "named"
        home = home_of(self._runtime)
        plan = self._plan if self._model or self._plan.schedule else with_chosen_model(self._plan)
        order = orders.new_order(plan, code, self._new_id(), extra)
        setups = step_setups(plan, self._tools, self._model)
        return run_blocking(orders.place(home, order, setups, order_for(None, user, tenant, None, ())))

    def run(
        self, *, user: UserRef = None, tenant: str | None = None, extra: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Record the mission, and drive it here until it ends or waits."""
        if self._plan.schedule is not None:
            raise UsageError("This plan has a schedule. Use start(), and leave it to `remit worker`.")
        return self.resume(self.start(user=user, tenant=tenant, extra=extra)["run"])

    def resume(self, mission_id: str, *, by: str | None = None) -> dict[str, Any]:
        """Lift a pause, and drive the mission until it ends or waits. This is never consent to anything."""
        home, run = home_of(self._runtime), self._run_of(mission_id)
        state = home.journal.state(run)
        if state.status not in ENDED:
            orders.hold(home.journal, run, person(by), held=False)
            order = MissionOrder.model_validate(state.started.input)
            stored, current = (step_setups(each, self._tools, self._model) for each in (order.plan, self._plan))
            program = MissionProgram(resumed_by(stored, self._plan, current), order.code)
            setup = program.setup(home, Profile(state.started.profile))
            run_blocking(runs.resume(home, setup, run, runs.Observer()))
        return self.get(run)

    def pause(self, mission_id: str, *, by: str | None = None) -> dict[str, Any]:
        orders.hold(home_of(self._runtime).journal, self._run_of(mission_id), person(by), held=True)
        return self.get(mission_id)

    def cancel(self, mission_id: str, *, by: str | None = None) -> dict[str, Any]:
        run_blocking(runs.cancel(home_of(self._runtime), self._run_of(mission_id), person(by)))
        return self.get(mission_id)

    def get(self, mission_id: str) -> dict[str, Any]:
        return describe_mission(home_of(self._runtime).journal, self._run_of(mission_id))

    def _run_of(self, mission_id: str) -> str:
        return str(home_of(self._runtime).journal.missions.find(mission_id).id)
