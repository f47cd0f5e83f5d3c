"""Fields that a profile may validly hold but that Remit does not act on. None is silently ignored."""

from remit.profiles.format import AgentProfile


def unsupported_fields(profile: AgentProfile) -> list[str]:
    asked = {
        "harness": profile.harness,
        "mcp": profile.mcp,
        "connections": profile.connections,
        "subagents": profile.subagents,
        "modes": profile.modes,
        "resources": profile.resources.model_dump(exclude_defaults=True),
        "hooks": profile.hooks,
        "confidential.sealed": profile.confidential and profile.confidential.sealed,
        "confidential.tee": profile.confidential and profile.confidential.tee == "phala-dstack",
        "seats": profile.seats,
        "proxySecrets": profile.proxy_secrets,
    }
    return [path for path, value in asked.items() if value]
