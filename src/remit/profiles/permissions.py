"""Which of a profile's entries speaks for a tool."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from remit.profiles.format import Grants, Permission

T = TypeVar("T")
Entry = Permission | dict[str, Permission]

WORKSPACE_TOOLS = ("read", "glob", "grep", "write", "edit", "bash")
STRICTNESS: dict[Permission, int] = {"allow": 0, "ask": 1, "deny": 2}


def is_pattern(key: str) -> bool:
    return "*" in key or "?" in key


def ranked(entries: Mapping[str, T], strictness: Callable[[T], int]) -> list[str]:
    """An exact name beats a pattern, a longer pattern beats a shorter one, and a tie goes to the stricter."""

    def rank(key: str) -> tuple[bool, int, int]:
        return not is_pattern(key), len(key), strictness(entries[key])

    return sorted(entries, key=rank, reverse=True)


def ranked_permissions(profile: Grants, tool: str) -> list[str]:
    """The entries that match the tool, best first."""
    return ranked(_matching(profile.permissions, tool), _entry_strictness)


def withdrawn_by(profile: Grants, tool: str) -> str | None:
    """The path of the entry that takes this tool away, whoever granted it."""
    switch = _switch_key(profile, tool)
    if switch is not None and not profile.tools[switch]:
        return f"tools.{switch}"
    key = next(iter(ranked_permissions(profile, tool)), None)
    if key is not None and values_of(profile.permissions[key]) == {"deny"} and _covers_all(profile.permissions[key]):
        return f"permissions.{key}"
    return None


def grants(profile: Grants, tool: str) -> bool:
    key = next(iter(ranked_permissions(profile, tool)), None)
    permitted = key is not None and bool(values_of(profile.permissions[key]) - {"deny"})
    return (permitted or _switch_key(profile, tool) is not None) and withdrawn_by(profile, tool) is None


def names_no_tools(profile: Grants) -> bool:
    return not (profile.tools or profile.permissions)


def _switch_key(profile: Grants, tool: str) -> str | None:
    return next(iter(ranked(_matching(profile.tools, tool), lambda enabled: not enabled)), None)


def _matching(entries: Mapping[str, T], tool: str) -> dict[str, T]:
    return {key: entry for key, entry in entries.items() if fnmatchcase(tool.lower(), key.lower())}


def values_of(entry: Entry) -> set[Permission]:
    return set(entry.values()) if isinstance(entry, dict) else {entry}


def _covers_all(entry: Entry) -> bool:
    return not isinstance(entry, dict) or "*" in entry


def _entry_strictness(entry: Entry) -> int:
    return max((STRICTNESS[value] for value in values_of(entry)), default=0)
