"""The profile catalog."""

from typing import Any

from fastapi import APIRouter

from remit.app import catalog
from remit.app.identity import Identity
from remit.app.service import Service
from remit.server.access import Access


def add_routes(router: APIRouter, service: Service, access: Access) -> None:
    member = access.needs("chat")

    @router.get("/v1/agent-profiles")
    async def list_profiles(who: Identity = member) -> Any:
        return [catalog.describe(profile) for profile in catalog.visible(service, who).values()]

    @router.get("/v1/agent-profiles/{name}")
    async def read_profile(name: str, who: Identity = member) -> Any:
        """The AgentProfile itself, as its author wrote it."""
        return catalog.find(service, who, name).to_dict()
