"""The two tools of a mission's own run. Both only touch the journal, so both are safe to run again."""

import json
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from remit.core.state import RunState
from remit.core.tool import Invocation, Labelled, Tool, ToolSpec
from remit.profiles.profile import amended, remit_fields
from remit.runtime import runs
from remit.runtime.home import Home
from remit.runtime.missions.plan import MissionPlan, Step
from remit.runtime.missions.progress import Progress
from remit.runtime.setup import Setup
from remit.runtime.start import Order
from remit.runtime.transcript import fence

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


def mission_tools(setups: StepSetups) -> list[Tool]:
    async def start(arguments: dict[str, Any], invocation: Invocation) -> str:
        home, state = invocation.services.home, invocation.services.log.state
        return await _start(home, state, setups, invocation.call, arguments["prompt"])

    async def finish(arguments: dict[str, Any], invocation: Invocation) -> Labelled:
        step = invocation.services.home.journal.state(arguments["run"])
        return Labelled(step.ended.output, "untrusted" if step.untrusted else "trusted", step.confidential)

    return [Tool(_START, start), Tool(_FINISH, finish)]


def limited(setup: Setup, plan: MissionPlan, step: Step) -> Setup:
    """A mission can tighten the budget of a step's profile, and never loosen it."""
    own = remit_fields(setup.amended).budget
    budget: dict[str, Any] = {"actions": min(n for n in (own.actions, plan.budget.actions) if n is not None)}
    if step.usd is not None:
        budget["usd"] = min(step.usd, own.usd or step.usd, key=Decimal)
    return replace(setup, amended=amended(setup.amended, budget=budget))


async def _start(home: Home, state: RunState, setups: StepSetups, call: str, prompt: str) -> str:
    if recorded := home.journal.runs(1, parent=state.id, request=call):
        return str(recorded[0].id)
    progress = Progress(home.journal, state, MissionPlan.model_validate(state.started.input["plan"]))
    # Found by the call, since an approver may edit any argument and only the prompt is theirs to change.
    this = next(each for each in progress.steps.values() if each.attempts and each.attempts[-1].start.id == call)
    started, earlier = state.started, next((each.run for each in reversed(this.attempts) if each.run), None)
    order = Order(None, started.user, started.tenant, parent=state.id, request=call)
    if earlier is None:
        order = replace(order, input=prompt + _results(progress, this.step), words=prompt)
    else:  # It goes on from where the last attempt stopped, so that no finished call is made again.
        order = replace(order, thread=progress.runs[earlier].thread, retry_of=earlier)
    return await runs.enqueue(home, limited(setups(this.step), progress.plan, this.step), order)


def _results(progress: Progress, step: Step) -> str:
    parts = []
    for name in dict.fromkeys(step.needs):
        output = progress.output(name)
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        done = progress.steps[name].status == "completed"
        parts.append(f"The result of step {name}:\n{fence(text)}" if done else f"Step {name} has no result: it failed.")
    return "".join(f"\n\n{part}" for part in parts)
