"""Sandboxes for remote callers. Each belongs to the user who made it.

A caller's own commands are not a model's proposals, so no profile vets them. They therefore get the served profile's
limits, and none of its network, secrets or mounts.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from remit.api.sandbox import Sandbox
from remit.app.identity import Identity, order_of
from remit.app.service import Service
from remit.core.errors import ConflictError, NotFoundError, UsageError
from remit.core.threads import in_thread
from remit.runtime.sandboxes import lifecycle, registry
from remit.runtime.sandboxes.placing import inside

T = TypeVar("T")

MAX_PER_USER = 20
_LIMITS = {"memory_mb", "disk_mb", "processes", "cpu_seconds"}


def owned(service: Service, who: Identity) -> list[registry.Box]:
    return [box for box in registry.list_boxes(service.home, who.tenant) if box.record.owner == who.user]


def create(service: Service, who: Identity) -> dict[str, Any]:
    if service.setup.sandbox == "none":
        raise UsageError("This server runs without a sandbox, so it offers none. Start it with --sandbox auto.")
    if len(owned(service, who)) >= MAX_PER_USER:
        raise ConflictError(f"You have {MAX_PER_USER} sandboxes. Delete one first.")
    limits = service.plan.authority.settings.workspace.model_dump(include=_LIMITS, by_alias=True, exclude_unset=True)
    profile = {"extensions": {"remit": {"workspace": limits}}}
    record = lifecycle.new_record(service.home, who.tenant, None, profile, service.setup.sandbox, ())
    record.owner = who.user
    with lifecycle.creating(service.home, record) as box:
        lifecycle.fill(box, None, None, None)
    return lifecycle.describe(box)


def describe_all(service: Service, who: Identity) -> list[dict[str, Any]]:
    return [lifecycle.describe(box) for box in owned(service, who)]


async def use(service: Service, who: Identity, sandbox: str, work: Callable[[Sandbox], T]) -> T:
    def within() -> T:
        with Sandbox(_find(service, who, sandbox)) as box:
            return work(box)

    return await in_thread(within)


async def prompt(service: Service, who: Identity, sandbox: str, content: str, session: str) -> str:
    """A turn of the served agent, on the sandbox's files."""
    box = _find(service, who, sandbox)
    return await service.start(inside(service.setup, box), order_of(who, content, thread=box.session_thread(session)))


def _find(service: Service, who: Identity, sandbox: str) -> registry.Box:
    if box := next((box for box in owned(service, who) if box.id == sandbox), None):
        return box
    raise NotFoundError(f"You have no sandbox {sandbox}. GET /v1/sandboxes lists yours.")
