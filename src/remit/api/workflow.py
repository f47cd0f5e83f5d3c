"""`@remit.workflow`."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, overload

from remit.api.program import Inputs, Program, ToolRef, split_tools
from remit.api.run import Run
from remit.api.runtime import Runtime
from remit.api.user import UserRef, order_for
from remit.core.errors import UsageError
from remit.core.messages import Model
from remit.core.threads import run_blocking
from remit.profiles.references import ProfileRef, as_profile
from remit.runtime.runs import Observer
from remit.runtime.setup import Setup

Body = Callable[..., Awaitable[Any]]


class Workflow(Program):
    def run(
        self,
        *,
        user: UserRef = None,
        tenant: str | None = None,
        thread: str | None = None,
        inputs: Inputs = (),
        **arguments: Any,
    ) -> Run:
        """Returns when the run has ended or is waiting. The function gets `arguments` as JSON values."""
        return run_blocking(self.arun(user=user, tenant=tenant, thread=thread, inputs=inputs, **arguments))

    async def arun(
        self,
        *,
        user: UserRef = None,
        tenant: str | None = None,
        thread: str | None = None,
        inputs: Inputs = (),
        **arguments: Any,
    ) -> Run:
        assert self._setup.workflow is not None
        try:
            inspect.signature(self._setup.workflow).bind(None, **arguments)
        except TypeError as error:
            raise UsageError(f"The workflow cannot take these arguments: {error}.") from None
        return await self._start(order_for(arguments, user, tenant, thread, inputs), Observer())

    def using(
        self, *, model: str | Model | None = None, sandbox: str | None = None, runtime: Runtime | None = None
    ) -> "Workflow":
        """The same workflow, with another model, sandbox or runtime."""
        other = copy.copy(self)
        other._setup = replace(self._setup, model=model or self._setup.model, sandbox=sandbox or self._setup.sandbox)
        other._runtime = runtime or self._runtime
        return other


@overload
def workflow(function: Body, /) -> Workflow: ...


@overload
def workflow(
    *,
    profile: ProfileRef = None,
    tools: Iterable[ToolRef] = (),
    model: str | Model | None = None,
    deps: Callable[..., Any] | None = None,
    mounts: Sequence[str] = (),
) -> Callable[[Body], Workflow]: ...


def workflow(
    function: Body | None = None,
    /,
    *,
    profile: ProfileRef = None,
    tools: Iterable[ToolRef] = (),
    model: str | Model | None = None,
    deps: Callable[..., Any] | None = None,
    mounts: Sequence[str] = (),
) -> Any:
    """Make an async function, whose first parameter is a `Flow`, a durable workflow.

    Its steps may call only `tools` and what the profile grants. `mounts` are folders that its sandbox may read.
    """

    def declare(function: Body) -> Workflow:
        if not inspect.iscoroutinefunction(function):
            raise UsageError(f"The workflow {function.__name__} must be an `async def`. Its tools may be sync.")
        authored = as_profile(profile)
        own, builtins = split_tools(tools)
        importable = function.__module__ != "__main__" and function.__qualname__.isidentifier()
        origin = f"{function.__module__}:{function.__name__}" if importable else None
        setup = Setup(
            authored,
            authored,
            own,
            builtins,
            model,
            mounts=mounts,
            deps=deps,
            workflow=function,
            kind="workflow",
            workflow_origin=origin,
        )
        return Workflow(setup, None)

    return declare if function is None else declare(function)
