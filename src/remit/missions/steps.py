"""How a step is set up, and the mission's two tools. Both only touch the journal, so both are safe to run again."""

import os
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from remit.core.errors import UsageError
from remit.core.event_fields import EarlierEffect, Relation
from remit.core.messages import Model, fence
from remit.core.results import as_text
from remit.core.state import RunState
from remit.core.threads import context_in_thread
from remit.core.tool import Labelled, ToolSpec
from remit.engines.agent import AgentProgram
from remit.gate.attempts import describe_effects, effects_of
from remit.gate.tool import Tool, ToolContext
from remit.home.home import Home
from remit.journal.journal import Journal
from remit.missions.files import files_for, keeping_files
from remit.missions.plan import MissionPlan, Step
from remit.missions.progress import Progress
from remit.profiles.profile import amended, fields_of, remit_fields
from remit.profiles.references import as_profile
from remit.profiles.support import NATIVE
from remit.runtime import runs
from remit.runtime.program import Files, Setup
from remit.runtime.relations import descendants
from remit.runtime.start import Order
from remit.tools.files import load_tools

StepSetups = Callable[[Step], Setup]

_TEXT = {"type": "string"}
_START = ToolSpec(
    "start_step",
    "Start a run for one attempt at a step.",
    {
        "type": "object",
        "properties": {
            "step": _TEXT,
            "prompt": _TEXT,
            "attempt": {"type": "integer"},
            "gates": {"type": "array", "items": _TEXT},
            "budget": _TEXT,
        },
        "required": ["step", "prompt", "attempt", "gates"],
        "additionalProperties": False,
    },
    "read",
    trusted=True,
)
_FINISH = ToolSpec("finish_step", "Take in the result of a step's run.", {"type": "object"}, "read")

# The gate, and not the mission, decides that a person is asked.
POLICY = """permit(principal, action, resource);
@id("step") @ask("The plan wants this step approved.")
forbid(principal, action == Action::"start_step", resource) when { context.args.gates.contains("approval") };
@id("budget") @ask("This step could take the mission past its budget.")
forbid(principal, action == Action::"start_step", resource) when { context.args.gates.contains("budget") };"""


def step_setups(plan: MissionPlan, tools: list[Tool] | None = None, model: str | Model | None = None) -> StepSetups:
    @cache
    def from_file() -> list[Tool]:
        return load_tools(Path(plan.tools)) if plan.tools else []

    def setup(step: Step) -> Setup:
        profile = as_profile(plan.profile if step.profile is None else step.profile)
        route = step.model or (step.profile and fields_of(profile).model.default) or model or plan.model
        file = None if tools else plan.tools
        made = Setup(AgentProgram(), profile, profile, [*from_file(), *(tools or ())], model=route, files=Files(file))
        on_harness = fields_of(profile).harness not in (None, NATIVE)
        return replace(made, implies_workspace=on_harness or plan.handles_files(step))

    return setup


def with_chosen_model(plan: MissionPlan) -> MissionPlan:
    """`REMIT_MODEL` is written into the plan, since the process that starts a later step may have another."""
    return plan.model_copy(update={"model": plan.model or os.environ.get("REMIT_MODEL") or None})


def served_setups(plan: MissionPlan, chosen: Callable[[str | None, str | None], Setup]) -> StepSetups:
    """On a server, a step is set up as a turn with that profile and model would be."""

    def setup(step: Step) -> Setup:
        profile = plan.profile if step.profile is None else step.profile
        if isinstance(profile, dict):
            raise UsageError(f"Step {step.id} can only name a profile. Add it with POST /v1/agent-profiles.")
        return chosen(profile, step.model or plan.model)

    return setup


def resumed_by(stored: StepSetups, plan: MissionPlan, current: StepSetups) -> StepSetups:
    """Each stored step, also held to the profile that the resumer's `plan` gives it."""

    def setup(step: Step) -> Setup:
        now = next((each for each in plan.steps if each.id == step.id), step.model_copy(update={"profile": None}))
        if now.profile is None and plan.profile is None:
            return stored(step)
        return replace(stored(step), resumer=limited(current(now), plan, now))

    return setup


def mission_tools(home: Home, setups: StepSetups) -> list[Tool]:
    async def start(arguments: dict[str, Any], context: ToolContext) -> str:
        return await _start(home, context.state, setups, context.call, arguments["prompt"])

    async def finish(arguments: dict[str, Any], context: ToolContext) -> Labelled:
        step = context.journal.state(arguments["run"])
        assert step.ended is not None
        return Labelled(step.ended.output, "untrusted" if step.untrusted else "trusted", step.confidential)

    return [Tool(_START, start), Tool(_FINISH, finish)]


def limited(setup: Setup, plan: MissionPlan, step: Step) -> Setup:
    """A mission can tighten the budget of a step's profile, and never loosen it."""
    own = remit_fields(setup.amended).budget
    budget: dict[str, Any] = {"actions": min(n for n in (own.actions, plan.budget.actions) if n is not None)}
    if step.usd is not None:
        budget["usd"] = min(step.usd, own.usd or step.usd, key=Decimal)
    return replace(setup, amended=keeping_files(amended(setup.amended, budget=budget), step))


async def _start(home: Home, state: RunState, setups: StepSetups, call: str, prompt: str) -> str:
    if recorded := home.journal.runs.newest(1, related=state.id, idempotency_key=call):
        return str(recorded[0].id)
    progress = Progress(home.journal, state, MissionPlan.model_validate(state.started.input["plan"]))
    # Found by the call, since an approver may edit any argument and only the prompt is theirs to change.
    this = next(each for each in progress.steps.values() if each.attempts and each.attempts[-1].start.id == call)
    started, earlier = state.started, next((each.run for each in reversed(this.attempts) if each.run), None)
    order = Order(
        None, started.user, started.tenant, relation=Relation(type="step_of", run=state.id), idempotency_key=call
    )
    order = replace(order, earlier_effects=_effects_of_failed_steps(home.journal, progress))
    setup = limited(setups(this.step), progress.plan, this.step)
    if earlier is not None:  # It goes on from where the last attempt stopped, so that no finished call is made again.
        return await runs.enqueue(home, setup, replace(order, thread=progress.runs[earlier].thread, retry_of=earlier))
    order = replace(order, input=prompt + _results(progress, this.step), words=prompt)
    async with context_in_thread(files_for(home.journal, progress, this.step)) as folders:
        return await runs.enqueue(home, setup, replace(order, inputs=folders))


def _effects_of_failed_steps(journal: Journal, progress: Progress) -> list[EarlierEffect]:
    """A later step may be meant to make up for one that failed, which has no result to say how far it came."""
    failed = (each for each in progress.steps.values() if each.finished and each.status != "completed")
    tried = [journal.state(attempt.run) for each in failed for attempt in each.attempts if attempt.run]
    subagents = [each for state in tried for each in descendants(journal, state)]
    calls = effects_of([*tried, *subagents])
    return [
        EarlierEffect(tool=tool, description=describe_effects([call for call in calls if call.tool == tool]))
        for tool in sorted({call.tool for call in calls})
    ]


def _results(progress: Progress, step: Step) -> str:
    parts = []
    for name in dict.fromkeys(step.needs):
        text = as_text(progress.output(name))
        done = progress.steps[name].status == "completed"
        parts.append(f"The result of step {name}:\n{fence(text)}" if done else f"Step {name} has no result: it failed.")
    return "".join(f"\n\n{part}" for part in parts)
