"""What a guard was made with, and what it keeps from one turn to the next."""

import copy
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol

from remit.core.errors import UsageError
from remit.core.schemas import with_defaults
from remit.core.state import RunState
from remit.core.tool import Parsed, ToolSpec
from remit.engines.guard.declarations import Declarations
from remit.engines.guard.program import GuardProgram, WatchProgram, foreign_setup
from remit.gate.tool import Tool, ToolContext
from remit.home.home import Home
from remit.profiles.profile import Profile, amended, fields_of, remit_fields
from remit.profiles.resources import pinned
from remit.runtime.program import Drive, Engine, RunConfig, Setup
from remit.runtime.setups import config_for


class AgentEnd(Protocol):
    """The agent's end of the call that this task is serving."""

    parse: Callable[[dict[str, Any]], Parsed] | None

    def invoke(self, arguments: dict[str, Any], context: ToolContext) -> Awaitable[Any]: ...


# Through these, a setup holds nothing of any one turn or call, and so is compiled once for all of them.
caller: ContextVar[AgentEnd] = ContextVar("caller")
serving: ContextVar[Callable[[Drive], Engine]] = ContextVar("serving")


class Rules:
    def __init__(
        self, profile: Profile, policy: str | None, tools: Mapping[str, Mapping[str, Any]], *, watch: bool
    ) -> None:
        self.profile, self.amended, self.watch = profile, pinned(amended(profile, policy=policy)), watch
        _check_profile(self.amended)
        self.declarations = Declarations(self.amended, tools)
        self._setups = lru_cache(maxsize=64)(self._setup)
        self._checked_for: set[frozenset[str]] = set()
        _ = self.setup((), enforced=not watch).authority  # A policy that is not Cedar is refused now.

    def setup(self, specs: Collection[ToolSpec], *, enforced: bool) -> Setup:
        return self._setups(_Specs(specs), enforced)

    async def config(self, home: Home, specs: Collection[ToolSpec], state: RunState) -> RunConfig:
        """For a run whose agent has shown more tools. Its own profile says which of them are granted."""
        setup, own = self.setup(specs, enforced=state.started.traits.enforced), Profile(state.effective["profile"])
        authority = setup.authority if own.digest == setup.amended.digest else setup.authority_under(own)
        granted = {tool.spec.name: tool.spec.definition() for tool in authority.granted.values()}
        widened = copy.copy(state)
        widened.effective = state.effective | {"tools": granted}
        return await config_for(home, setup, widened)

    def check_names(self, offered: Collection[str]) -> None:
        """A misspelt tool or action would make its declaration or its rule match nothing."""
        if frozenset(offered) in self._checked_for:
            return
        self.declarations.check_names(offered)
        if (text := remit_fields(self.amended).policy) is not None:
            from remit.gate.policy import Policy, PolicyError

            names = self.declarations.names | {name.lower() for name in offered}
            try:
                Policy(text, [ToolSpec(name, "", {}) for name in sorted(names)], every_action_known=True)
            except PolicyError as error:
                raise PolicyError(*error.mistakes, "a tool that the agent gets later must be in `tools=`") from None
        self._checked_for.add(frozenset(offered))

    def _setup(self, specs: "_Specs", enforced: bool) -> Setup:
        program = (GuardProgram if enforced else WatchProgram)(lambda drive: serving.get()(drive))
        return foreign_setup(program, self.profile, self.amended, map(self._tool, specs.specs))

    def _tool(self, spec: ToolSpec) -> Tool:
        def parse(arguments: dict[str, Any]) -> Parsed:
            own = caller.get().parse
            return own(arguments) if own else Parsed(with_defaults(arguments, spec.schema, spec.schema))

        tool = Tool(spec, lambda arguments, context: caller.get().invoke(arguments, context), parse=parse)
        declared = self.declarations.of(spec.name)
        return replace(tool, reconcile=declared.look_up) if declared.reconcile else tool


class _Specs(tuple[str, ...]):
    """As a cache key."""

    specs: list[ToolSpec]

    def __new__(cls, specs: Collection[ToolSpec]) -> "_Specs":
        key = super().__new__(cls, sorted(spec.digest for spec in specs))
        key.specs = list(specs)
        return key


def _check_profile(profile: Profile) -> None:
    fields, own = fields_of(profile), remit_fields(profile)
    asked = {"mcp": fields.mcp, "connections": fields.connections, "harness": fields.harness}
    asked_of_remit = {"plan": own.plan, "stop.review": own.stop.review, "output": own.output}
    for name, value in (asked | asked_of_remit).items():
        if value:
            raise UsageError(f"The profile sets {name}, which needs Remit's own loop. Take it out, or use remit.Agent.")
