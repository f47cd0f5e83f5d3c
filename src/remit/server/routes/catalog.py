"""The profile catalog."""

from typing import Any

from fastapi import APIRouter, Request

from remit.app import catalog
from remit.app.identity import Identity
from remit.app.service import Service
from remit.core.threads import in_thread
from remit.server.access import Access


def add_routes(router: APIRouter, service: Service, access: Access) -> None:
    member = access.needs("chat")

    @router.get("/v1/agent-profiles")
    async def list_profiles(who: Identity = member) -> Any:
        """The served profile, then Remit's own, then yours."""
        return catalog.entries(service, who)

    @router.post("/v1/agent-profiles", status_code=201)
    async def add_profile(request: Request, who: Identity = member) -> Any:
        """The body is an AgentProfile. Only you will see it."""
        return await in_thread(catalog.add, service, who, await request.body())

    @router.get("/v1/agent-profiles/{name}")
    async def read_profile(name: str, who: Identity = member) -> Any:
        """The AgentProfile itself, as its author wrote it."""
        return catalog.find(service, who, name).to_dict()

    @router.delete("/v1/agent-profiles/{name}", status_code=204)
    async def remove_profile(name: str, who: Identity = member) -> None:
        await in_thread(catalog.remove, service, who, name)

    @router.get("/v1/agent-profiles/{name}/authority")
    async def read_authority(name: str, who: Identity = member) -> Any:
        """Its digest, and what it may do in plain words."""
        return await in_thread(catalog.authority, service, who, name)

    @router.get("/v1/agent-profiles/{name}/diff")
    async def compare_profiles(name: str, against: str, who: Identity = member) -> Any:
        """What changes from `against` to this one, and whether each change widens its authority."""
        return await in_thread(catalog.difference, service, who, name, against)
