"""What a tool may know about its call. The model never sees it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from remit.core.tool import Invocation

if TYPE_CHECKING:
    from remit.sandbox.session import Session


class RunServices(Protocol):
    async def deps(self, context: "Context") -> Any: ...

    async def sandbox(self) -> "Session": ...

    async def save_artifact(self, call: str, name: str, data: bytes) -> str: ...

    async def load_artifact(self, digest: str) -> bytes: ...


@dataclass(frozen=True)
class Context:
    """Annotate a tool's parameter with this, and Remit fills it in."""

    tenant: str
    user: str
    thread: str
    run: str
    call: str
    # The same for every attempt at this call. Pass it to services that can drop a repeated request.
    idempotency_key: str
    deps: Any
    _services: RunServices = field(repr=False)

    async def sandbox(self) -> "Session":
        """The run's sandbox, whose top folder holds the run's inputs."""
        return await self._services.sandbox()

    async def save_artifact(self, name: str, data: bytes) -> str:
        """Keep a file with the run's record, as made by this call. Returns its digest."""
        return await self._services.save_artifact(self.call, name, data)

    async def load_artifact(self, digest: str) -> bytes:
        """The content of an artifact that any run of this tenant has kept."""
        return await self._services.load_artifact(digest)


async def context_for(invocation: Invocation) -> Context:
    services: RunServices = invocation.services
    who = (invocation.tenant, invocation.user, invocation.thread, invocation.run, invocation.call)
    deps = await services.deps(Context(*who, invocation.idempotency_key, None, services))
    return Context(*who, invocation.idempotency_key, deps, services)
