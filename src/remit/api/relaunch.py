"""Rebuilds a run's setup from its record, so that a process which did not start it can go on with it."""

import importlib
from dataclasses import replace
from pathlib import Path

from remit.api.program import setup_of
from remit.api.workflow import Workflow
from remit.core.errors import UsageError
from remit.core.state import RunState
from remit.profiles.profile import Profile
from remit.runtime.no_model import NoModel
from remit.runtime.setup import Setup
from remit.tools.files import load_tools


class NotPortableError(UsageError):
    def __init__(self, run: str, step: str | None = None) -> None:
        step = step or f"Call .resume({run!r}) there."
        super().__init__(f"{run} uses the code of the program that started it. {step}")


def setup_for(state: RunState) -> Setup:
    launch = state.started.launch
    if state.started.kind == "sandbox":
        raise UsageError(f"{state.id} records a sandbox's commands, and cannot go on. Use `remit sandbox exec`.")
    if state.started.kind == "mission":
        return _mission_setup(state)
    if state.started.kind == "call":
        raise NotPortableError(state.id, "It goes on when that program sends the same call again.")
    if state.started.kind == "evaluation":
        raise NotPortableError(state.id, "`remit resume` goes on with it, and `remit eval run` starts another.")
    if not launch.portable and state.started.thread.startswith("eval_") and state.started.request:
        raise NotPortableError(state.id, f"It is part of an evaluation: remit resume {state.started.request}")
    if state.started.job is not None:
        raise NotPortableError(state.id, "It goes on in the server or worker that hosts its service.")
    if not launch.portable:
        raise NotPortableError(state.id)
    if launch.workflow is None:
        profile = Profile(state.started.profile)
        tools = load_tools(Path(launch.tools_file)) if launch.tools_file else []
        return Setup(profile, profile, tools, model=launch.model, tools_file=launch.tools_file)
    return replace(workflow_of(state), model=NoModel() if launch.model == NoModel.route else launch.model)


def _mission_setup(state: RunState) -> Setup:
    from remit.runtime.missions.orders import MissionOrder, mission_setup, step_setups

    order = MissionOrder.model_validate(state.started.input)
    if order.code != "named":
        raise NotPortableError(state.id)
    return mission_setup(Profile(state.started.profile), step_setups(order.plan))


def workflow_of(state: RunState) -> Setup:
    if state.started.launch.workflow is None:
        raise NotPortableError(state.id)
    module, _, name = state.started.launch.workflow.partition(":")
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ImportError:
        found = None
    if not isinstance(found, Workflow):
        raise NotPortableError(state.id)
    return setup_of(found)
