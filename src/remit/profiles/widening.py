"""Which changes to a profile give it more authority. Where that cannot be ruled out, a change counts."""

from collections.abc import Callable
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

from pydantic.alias_generators import to_snake

from remit.core.limits import DEFAULT_LIMITS
from remit.profiles.difference import Place, changes
from remit.profiles.format import AgentProfile, Grants, Subagent
from remit.profiles.permissions import (
    STRICTNESS,
    WORKSPACE_TOOLS,
    grants,
    names_no_tools,
    ranked,
    ranked_permissions,
    withdrawn_by,
)
from remit.profiles.profile import Profile, fields_of, in_mode

_FREEDOM = {"deny": 0.0, "ask": 1.0, "allow": 2.0}
_BY_EFFECT = 1.5  # With no entry a tool asks or is allowed, and only the tool knows which.
_GUARDS = ("strict", "traced", "off")
_HARMLESS = {"$schema", "description", "version", "tags", "prompt", "model", "metadata", "resources", "harness"}


def compare(before: Profile, after: Profile) -> list[dict[str, Any]]:
    found = list(changes(before.to_dict(), after.to_dict()))
    judge = _Judge(before, after, [place for place, _, _ in found])
    return [
        {"path": ".".join(place), "before": old, "after": new, "widens": judge.widens(place, new)}
        for place, old, new in found
    ]


class _Judge:
    def __init__(self, before: Profile, after: Profile, places: list[Place]) -> None:
        self._profiles, self._places = (before, after), places
        self._old, self._new = fields_of(before), fields_of(after)
        self._settings = [each.extensions.remit.model_dump(by_alias=True) for each in (self._old, self._new)]
        self._freeing = cache(self._freeing_under)

    def widens(self, place: Place, value: Any) -> bool:
        old, new = self._old, self._new
        match place:
            case ("tools" | "permissions", *_):
                return place in self._freeing(())
            case ("modes" | "subagents" as kind, name, "tools" | "permissions", *_):
                return name in getattr(new, kind) and place in self._freeing(place[:2])
            case ("modes" | "subagents", *_):
                return False
            case ("extensions", "remit", *rest):
                return bool(rest) and self._loosens(rest)
            case ("name",):  # A policy may name the profile.
                return "Profile::" in (new.extensions.remit.policy or "")
            case ("mcp" | "mcpServers", name, *rest):
                switched_off = (rest, value) in ((["enabled"], False), (["disabled"], True))
                return name in new.mcp and rest[:1] != ["metadata"] and not switched_off
            case ("connections" | "proxySecrets" | "seats" as field,):
                had = self._profiles[0].to_dict().get(field, [])
                return any(entry not in had for entry in value or ())
            case ("resources", "knowledge"):
                return not set(_sources(new)) <= set(_sources(old))
            case ("confidential", *_):
                return bool(old.confidential)
            case _:
                return place[0] not in {*_HARMLESS, "extensions"}

    def _loosens(self, path: list[str]) -> bool:
        old, new = (each[path[0]] for each in self._settings)
        if path[0] == "attestation":
            return self._old.confidential is not None
        if path[0] in ("output", "limits", "tools"):
            return path[0] == "tools" or (path[0] == "limits" and path[1:2] != [] and path[1] in old)
        if path[1:]:
            old, new = old[path[1]], new[path[1]]
        match path:
            case ["needs"]:
                return any(need not in new for need in old)
            case ["memory", "automatic"]:
                return bool(new)
            case ["policy"]:
                return old is not None
            case ["mode"]:
                return bool(_freed(self._old, self._new))
            case ["plan"] | ["stop", _] | ["approvals", "separateApprover"]:
                return bool(old and not new)
            case ["provenance", "mode"]:
                return _GUARDS.index(new) > _GUARDS.index(old)
            case ["memory", "scope"]:
                return bool(new == "tenant")
            case ["approvals", "roles"]:
                return bool(old and (not new or set(new) - set(old)))
            case ["workspace", "hard"]:
                return bool(set(old) - set(new))
            case ["workspace", "keep" | "retainSeconds"]:
                return False
            case ["workspace", limit] if default := DEFAULT_LIMITS.get(to_snake(limit)):
                return bool((new or default) > (old or default))
            case ["budget", _] | ["approvals", "expirySeconds"] | ["memory", "days"]:
                return old is not None and (new is None or Decimal(new) > Decimal(old))
        return any(each not in old for each in new) if isinstance(new, list) else new not in (None, old)

    def _freeing_under(self, owner: Place) -> set[Place]:
        """The changed entries that free some call: those that match it most closely."""
        old, new = (_grants_of(profile, owner) for profile in self._profiles)
        entries = {p: p[len(owner) + 1 :] for p in self._places if _is_entry(p, owner)}
        found: set[Place] = set()
        for tool, subject in _freed(old, new):
            near = [place for place, keys in entries.items() if fnmatchcase(tool, keys[0].lower())]
            exact = [place for place in near if entries[place][1:] in ((), (subject,))]
            found.update(exact or near or entries)
        return found


def _is_entry(place: Place, owner: Place) -> bool:
    return len(place) > len(owner) + 1 and place[: len(owner) + 1] in ((*owner, "tools"), (*owner, "permissions"))


def _grants_of(profile: Profile, owner: Place) -> Grants:
    fields = fields_of(profile)
    if owner[:1] == ("subagents",):
        return fields.subagents.get(owner[1]) or Grants(tools={"*": False})
    return fields_of(in_mode(profile, owner[1])) if owner and owner[1] in fields.modes else fields


def _freed(old: Grants, new: Grants) -> list[tuple[str, str]]:
    """Tries every name and key that either side mentions, with the tool passed by a caller and without."""
    tools = {name.lower() for side in (old, new) for name in (*side.tools, *side.permissions)} | set(WORKSPACE_TOOLS)
    # Where it is run from a terminal, a profile that no longer names any tool has these.
    falls_silent = isinstance(new, AgentProfile) and names_no_tools(new) and not names_no_tools(old)
    freed = [(tool, "*") for tool in WORKSPACE_TOOLS if falls_silent and not grants(old, tool)]
    for tool in tools:
        was, now = _freedom(old, tool), _freedom(new, tool)
        entries = [side.permissions[name] for side in (old, new) for name in ranked_permissions(side, tool)]
        subjects = {"*", *(key for entry in entries if isinstance(entry, dict) for key in entry)}
        freed += [(tool, s) for s in subjects if any(a > b for a, b in zip(now(s), was(s), strict=True))]
    return freed


def _freedom(side: Grants, tool: str) -> Callable[[str], tuple[float, float]]:
    if withdrawn_by(side, tool) or (isinstance(side, Subagent) and not side.keeps(tool)):
        return lambda subject: (0, 0)
    entries = [side.permissions[name] for name in ranked_permissions(side, tool)]
    rules = [
        [(key, entry[key]) for key in ranked(entry, STRICTNESS.__getitem__)]
        if isinstance(entry, dict)
        else [("*", entry)]
        for entry in entries
    ]
    granted = grants(side, tool) or not isinstance(side, AgentProfile)
    return partial(_level, [rule for each in rules for rule in each], granted)


def _level(rules: list[tuple[str, Any]], granted: bool, subject: str) -> tuple[float, float]:
    unlisted = _FREEDOM["ask"] if any(value == "allow" for _, value in rules) else _BY_EFFECT
    level = next((_FREEDOM[value] for key, value in rules if key == subject or fnmatchcase(subject, key)), unlisted)
    return level * granted, level


def _sources(fields: AgentProfile) -> list[str]:
    return [each.source_id for each in fields.resources.knowledge]
