"""A kind of run is a `Program`. A `Setup` gives it a profile, tools and a model, which a `RunConfig` resolves."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

from remit.core.errors import UsageError
from remit.core.event_fields import Launch, Traits
from remit.core.events import RunEnded
from remit.core.messages import Model
from remit.core.state import RunState
from remit.core.tool import Labelled
from remit.gate.authority import Authority
from remit.gate.gate import Gate
from remit.gate.schemas import Validator
from remit.gate.tool import Resources, Tool
from remit.home.home import Home
from remit.journal.log import RunLog
from remit.profiles.permissions import WORKSPACE_TOOLS, names_no_tools
from remit.profiles.profile import Profile, fields_of
from remit.profiles.receipt import route_asked_for
from remit.profiles.resources import commands_of, pinned, subagents_of
from remit.profiles.support import require_supported
from remit.runtime.builtins import granted_by_passing, unhidden_builtins
from remit.runtime.deps import Deps
from remit.runtime.no_model import NoModel
from remit.runtime.spending import require_prices
from remit.sandbox.spec import Spec
from remit.workspaces.specs import spec_for

EFFECTIVE_VERSION = 2


class Program(Protocol):
    """Subclass it, and add the class to the registry in `remit.programs`."""

    kind: ClassVar[str]
    traits: ClassVar[Traits]
    origin: str | None = None  # `module:name`, when another process can import its code.

    @classmethod
    def restore(cls, state: RunState, host: "Host") -> "Setup":
        """For a process that did not start the run. Raises NotPortableError if its code is out of reach."""

    def engine(self, drive: "Drive") -> "Engine": ...

    def is_portable(self, setup: "Setup") -> bool:
        """Whether `restore` will find the run's code with no server's help."""
        return False

    def subagents(self, config: "RunConfig", log: RunLog) -> "Subagents | None":
        return None

    def harness(self, profile: Profile) -> "Harness | None":
        return None

    async def prepare(self) -> None:
        """Fail, if it is going to, before anything is recorded."""
        return


class Engine(Protocol):
    async def advance(self) -> RunEnded | None:
        """Go on until the run can end, or (None) has to wait."""


class Subagents(Protocol):
    async def run(self, name: str, prompt: str) -> Labelled: ...

    async def end(self) -> None: ...


class Harness(Protocol):
    """Another maker's agent, which runs in the sandbox and reaches the model through Remit."""

    def model(self, home: Home, model: str | Model, *, subscribed: bool) -> Model: ...

    def sign_in(self, model: Model, secret: str, token: str) -> None: ...

    def fitted(self, spec: Spec) -> Spec: ...


class NotPortableError(UsageError):
    def __init__(self, run: str, step: str | None = None) -> None:
        step = step or f"Call .resume({run!r}) there."
        super().__init__(f"{run} uses the code of the program that started it. {step}")


class Host:
    """The process that restores a run. A server has code of its own to lend, and overrides these."""

    def __init__(self, home: Home) -> None:
        self.home = home

    def served(self, state: RunState) -> "Setup | None":
        """The agent or the job that this process serves the run with, on the run's model."""
        if state.started.job is not None:
            raise NotPortableError(state.id, "It goes on in the server or worker that hosts its service.")
        return None

    def chosen(self, state: RunState, profile: str | None, model: str | None) -> "Setup":
        """The served agent, as the run's user may narrow it with a profile from the catalog."""
        raise NotPortableError(state.id)


class Placement(NamedTuple):
    """Where a run's commands run. That is part of its authority, so it is recorded."""

    backend: str = "auto"
    sandbox_id: str | None = None  # A named sandbox to work in, instead of the thread's own workspace.
    mounts: Sequence[str] = ()


class Files(NamedTuple):
    """Where a command found these, so that a later one can read them again."""

    tools: str | None = None
    profile: str | None = None
    policy: str | None = None


@dataclass(frozen=True)
class Setup:
    program: Program
    profile: Profile  # As its author wrote it.
    amended: Profile  # With what flags and arguments add.
    tools: Sequence[Tool] = ()
    builtins: Sequence[str] = ()
    model: str | Model | None = None
    placement: Placement = field(default_factory=Placement)
    files: Files = field(default_factory=Files)
    deps: Any = None
    sourced: Sequence[Tool] = ()  # From the profile's MCP servers and connections, once they have been looked up.
    # Has the last word on a run that would complete, once its artifacts are kept.
    judge: Callable[[RunState, RunEnded], RunEnded] | None = None
    # Replaces what each tool does, as an evaluation must. Only the program that set it can go on with the run.
    staging: Callable[[Tool], Tool] | None = None
    # The setup of whoever goes on with the run, when this one was restored from a mission's stored plan.
    resumer: "Setup | None" = None
    # Its tools are another agent's. Remit adds none of its own, and a policy may name some that are yet to appear.
    foreign: bool = False
    # For a child: the name, the policy and the approval rules of each run above it.
    inherited: Sequence[dict[str, Any]] = ()
    # Whether the caller gave `model` or `deps` for this run alone. Whoever goes on with it must then have them too.
    own_model: bool = False
    own_deps: bool = False
    # If neither the caller nor the profile names a tool, it has the workspace's.
    implies_workspace: bool = False
    checks_policy: bool = True  # Otherwise its policy may name tools that it does not have.

    @cached_property
    def authority(self) -> Authority:
        """It holds nothing of any one run, so the runs that start from one setup share it."""
        return self.authority_under(self.amended)

    @property
    def tool_origins(self) -> dict[str, str]:
        """Empty where the profile's name says whose they are."""
        is_named = fields_of(self.profile).name is not None
        return {} if is_named else {tool.spec.name: tool.origin for tool in self.tools if tool.origin}

    def authority_under(self, profile: Profile, granted: Collection[str] | None = None) -> Authority:
        own = [*self.tools, *self.sourced]
        if self.foreign:
            passed = [tool.spec.name for tool in own] if granted is None else granted
            return Authority(profile, own, passed, check_policy=False)
        available = [*own, *unhidden_builtins(profile, self.placement.backend, self.tools, self.builtins)]
        if self.staging is not None:
            available = [self.staging(tool) for tool in available]
        if granted is None:
            implied = self.implies_workspace and not self.tools and names_no_tools(fields_of(profile))
            named = self.builtins or WORKSPACE_TOOLS * implied
            granted = granted_by_passing(profile, own, named, signs_off=self.program.traits.input == "arguments")
        return Authority(profile, available, granted, check_policy=self.checks_policy)


class RunConfig:
    """A setup resolved against this machine, for one driver."""

    def __init__(
        self, home: Home, setup: Setup, stored: dict[str, Any] | None = None, route: str | None = None
    ) -> None:
        """A run that goes on keeps the profile and the grants of its `stored` effective profile."""
        self.home, self.setup = home, setup
        self._origin = setup.profile.origin if stored is None else stored.get("origin")
        self._held_to = stored and stored.get("held_to")
        had = [] if stored is None else stored.get("inherited", [])
        self._inherited = [*had, *(each for each in setup.inherited if each not in had)]
        profile = pinned(setup.amended) if stored is None else Profile(stored["profile"])
        require_supported(fields_of(profile))
        granted = None if stored is None else stored["tools"]
        is_shared = profile is setup.amended and not self._inherited
        self.authority = setup.authority if is_shared else setup.authority_under(profile, granted)
        # A stored profile cannot be corrected, so it is checked only against tools that are new to the run.
        has_new_tools = stored is None or setup.foreign
        if has_new_tools and setup.program.traits.enforced and (mistake := self.authority.misspelling):
            raise UsageError(f"In the profile, {mistake}")
        self.authority.hold_to(self._held_to)
        if self._inherited:
            self.authority.inherit(self._inherited)
        schema = self.authority.settings.output
        self.output_validator = None if schema is None else Validator(schema, "the output")
        model = setup.model or route or default_route(home, profile)
        self.owns_model = isinstance(model, str)
        self.harness = setup.program.harness(profile)
        self.model = self._open(model)
        self.deps = Deps(setup.deps, on_loop=any(tool.uses_deps_on_loop for tool in setup.tools))
        # The steps whose requests are under way. One that was abandoned keeps its reservation for good.
        self.model_calls: set[str | None] = set()

    async def prepare(self, tenant: str) -> None:
        """Fail, if it is going to, before anything is recorded."""
        fields, settings = self.authority.fields, self.authority.settings
        own = {tool.spec.name.lower() for tool in self.setup.tools}
        granted = any(name in self.authority.granted and name not in own for name in WORKSPACE_TOOLS)
        if granted or settings.workspace.model_fields_set or fields.hooks or fields.resources.files or self.harness:
            self.sandbox_spec(tenant)
        hooks = [hook for each in fields.hooks.values() for hook in each]
        self.home.secrets.values(tenant, [value.key for hook in hooks for value in hook.env.values() if value.key])
        commands_of(fields)
        for route in filter(None, (subagent.model for subagent in subagents_of(fields).values())):
            self._open(route)
        if self.harness is not None and (secret := settings.subscription):
            self.harness.sign_in(self.model, secret, self.home.secrets.values(tenant, [secret])[secret])
        if settings.budget.usd is not None:
            require_prices(self.model)
        if self.home.settings.otel:
            import remit.runtime.telemetry  # noqa: F401
        await self.setup.program.prepare()
        await self.model.prepare()

    async def aclose(self) -> None:
        if self.owns_model:
            await self.model.aclose()

    def sandbox_spec(self, tenant: str) -> Spec:
        placement = self.setup.placement
        spec = spec_for(self.home, tenant, self.authority.profile, placement.backend, placement.mounts)
        return spec if self.harness is None else self.harness.fitted(spec)

    def effective(self) -> dict[str, Any]:
        tools = {tool.spec.name: tool.spec.definition() for tool in self.authority.granted.values()}
        effective = effective_profile(self.authority.profile, self.setup.placement)
        further = {"held_to": self._held_to, "origin": self._origin, "inherited": self._inherited}
        return effective | {"tools": tools, "models": self.model.describe()} | {k: v for k, v in further.items() if v}

    def launch(self) -> Launch:
        setup = self.setup
        model_is_named = self.owns_model or isinstance(self.model, NoModel)
        return Launch(
            model=self.model.route,
            sandbox=setup.placement.backend,
            tools_file=setup.files.tools,
            workflow=setup.program.origin,
            profile_file=setup.files.profile or setup.profile.file,
            policy_file=setup.files.policy,
            tool_origins=setup.tool_origins,
            own_model=("route" if self.owns_model else "object") if setup.own_model else None,
            own_deps=setup.own_deps,
            portable=setup.program.is_portable(setup) and model_is_named and setup.staging is None,
        )

    def _open(self, model: str | Model) -> Model:
        if self.harness is not None:
            return self.harness.model(self.home, model, subscribed=bool(self.authority.settings.subscription))
        return self.home.routes.open(model) if isinstance(model, str) else model


@dataclass(frozen=True)
class Drive:
    """What an engine works with, until its run ends or waits."""

    config: RunConfig
    log: RunLog
    gate: Gate
    resources: Resources
    earlier: Sequence[RunState]  # The thread's turns before this one.
    on_text: Callable[[str], None]


def effective_profile(profile: Profile, placement: Placement) -> dict[str, Any]:
    """With no tools and no models."""
    effective = {"version": EFFECTIVE_VERSION, "profile": profile.to_dict(), "tools": {}, "models": []}
    further = {"sandbox": placement.backend, "sandbox_id": placement.sandbox_id, "mounts": list(placement.mounts)}
    return effective | {name: value for name, value in further.items() if value}


def placement_in(effective: dict[str, Any]) -> Placement:
    return Placement(effective["sandbox"], effective.get("sandbox_id"), effective.get("mounts", ()))


def default_route(home: Home, profile: Profile) -> str:
    return os.environ.get("REMIT_MODEL") or route_asked_for(fields_of(profile)) or home.settings.model or "local"
