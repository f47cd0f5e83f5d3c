"""Runs a profile's subagents, each as a child run within the parent's authority and what is left of its budget."""

from dataclasses import replace

from remit.core.errors import RunError, ToolError
from remit.core.event_fields import Relation
from remit.core.state import RunState
from remit.core.tool import Labelled
from remit.core.transitions import ENDED
from remit.journal.leases import RunBusyError
from remit.journal.log import RunLog
from remit.profiles.narrowing import TASK, for_subagent
from remit.profiles.resources import subagents_of
from remit.runtime import runs
from remit.runtime.children import CALLER, Caller, answer_of
from remit.runtime.program import Program, RunConfig
from remit.runtime.start import Order
from remit.tools.people import SIGN_OFF, SUBMIT_PLAN


class SubagentRunner:
    def __init__(self, program: Program, config: RunConfig, log: RunLog) -> None:
        self._home, self._program, self._config, self._log = config.home, program, config, log

    async def run(self, name: str, prompt: str) -> Labelled:
        """A call that runs again, after a wait or a crash, goes on with the child that it began."""
        caller = CALLER.get()
        assert caller is not None
        async with caller.children.turn(caller) as known:
            await self._log.commit()  # The child takes its labels from the journal.
            child = next((each for each in known if each.started.idempotency_key == caller.call.id), None)
            try:
                if child is None or child.status not in ENDED:
                    child = await self._drive(caller, name, prompt, child, known)
            except RunError as error:
                raise ToolError(f"The subagent {name} could not run: {error}") from None
        caller.joined.append(child.id)
        return answer_of(self._home.journal, child, name)

    async def end(self) -> None:
        """No subagent outlives its parent."""
        if self._config.authority.tool(TASK):
            await runs.cancel_related(self._home, self._log.run, self._log.state.cancelled_by or "remit", "subagent_of")

    async def _drive(
        self, caller: Caller, name: str, prompt: str, child: RunState | None, known: list[RunState]
    ) -> RunState:
        parent, started = self._config, self._log.state.started
        subagent, plans = subagents_of(parent.authority.fields)[name], caller.children.needs_a_plan()
        own = {SIGN_OFF.spec.name, *[SUBMIT_PLAN.spec.name] * (not plans)}
        granted = [tool.spec.name for tool in parent.authority.granted.values() if tool.spec.name not in own]
        budget = caller.children.budget_for(child, known)
        budget["turns"] = min(budget["turns"], subagent.max_steps or budget["turns"])
        profile = for_subagent(parent.authority.profile, name, subagent, granted, budget, plan=plans)
        model = subagent.model or (parent.model.route if parent.owns_model else parent.model)
        setup = replace(parent.setup, program=self._program, model=model, judge=None)
        stored = self._log.state.effective | {"profile": profile.to_dict(), "tools": granted}
        if (current := parent.authority.current) and (now := subagents_of(current.fields).get(name)):
            rules = for_subagent(current.profile, name, now, granted, budget, plan=plans)
            stored["held_to"] = self._log.state.effective["held_to"] | {"profile": rules.to_dict()}
        config = RunConfig(self._home, replace(setup, amended=profile), stored)
        if child is None:
            relation = Relation(type="subagent_of", run=self._log.run)
            order = Order(prompt, started.user, started.tenant, relation=relation, idempotency_key=caller.call.id)
            return await runs.start_configured(config, replace(order, metadata=started.metadata), runs.Observer())
        try:
            return await runs.resume_configured(self._home, config, child.id, runs.Observer())
        except RunBusyError as error:
            raise ToolError(str(error)) from None
