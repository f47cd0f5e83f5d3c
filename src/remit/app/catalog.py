"""The profiles that a caller may read."""

from typing import Any

from remit.app.identity import Identity
from remit.app.service import Service
from remit.core.errors import NotFoundError
from remit.profiles.profile import Profile, fields_of


def visible(service: Service, who: Identity) -> dict[str, Profile]:
    return {service.setup.profile.name: service.setup.profile}


def find(service: Service, who: Identity, name: str) -> Profile:
    if profile := visible(service, who).get(name):
        return profile
    raise NotFoundError(f"There is no profile {name}. GET /v1/agent-profiles lists them.")


def describe(profile: Profile) -> dict[str, Any]:
    fields = fields_of(profile)
    return {
        "name": profile.name,
        "version": fields.version,
        "description": fields.description,
        "digest": profile.digest,
    }
