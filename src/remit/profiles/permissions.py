"""Which of a profile's entries speaks for a tool."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from remit.profiles.format import AgentProfile, Permission

T = TypeVar("T")
Entry = Permission | dict[str, Permission]

STRICTNESS: dict[Permission, int] = {"allow": 0, "ask": 1, "deny": 2}


def winner(entries: Mapping[str, T], matches: Callable[[str], bool], strictness: Callable[[T], int]) -> str | None:
    """An exact name beats a pattern, a longer pattern beats a shorter one, and a tie goes to the stricter."""

    def rank(key: str) -> tuple[bool, int, int]:
        return "*" not in key and "?" not in key, len(key), strictness(entries[key])

    return max(filter(matches, entries), key=rank, default=None)


def permission_key(profile: AgentProfile, tool: str) -> str | None:
    return winner(profile.permissions, _names(tool), _entry_strictness)


def withdrawn_by(profile: AgentProfile, tool: str) -> str | None:
    """The path of the entry that takes this tool away, whoever granted it."""
    switch = _switch_key(profile, tool)
    if switch is not None and not profile.tools[switch]:
        return f"tools.{switch}"
    key = permission_key(profile, tool)
    if key is not None and _values(profile.permissions[key]) == {"deny"} and _covers_all(profile.permissions[key]):
        return f"permissions.{key}"
    return None


def grants(profile: AgentProfile, tool: str) -> bool:
    key = permission_key(profile, tool)
    permitted = key is not None and bool(_values(profile.permissions[key]) - {"deny"})
    return (permitted or _switch_key(profile, tool) is not None) and withdrawn_by(profile, tool) is None


def _switch_key(profile: AgentProfile, tool: str) -> str | None:
    return winner(profile.tools, _names(tool), lambda enabled: not enabled)


def _names(tool: str) -> Callable[[str], bool]:
    return lambda key: fnmatchcase(tool.lower(), key.lower())


def _values(entry: Entry) -> set[Permission]:
    return set(entry.values()) if isinstance(entry, dict) else {entry}


def _covers_all(entry: Entry) -> bool:
    return not isinstance(entry, dict) or "*" in entry


def _entry_strictness(entry: Entry) -> int:
    return max((STRICTNESS[value] for value in _values(entry)), default=0)
