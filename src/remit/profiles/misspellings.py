"""Restrictions that match no tool. Most are for another agent's tools, but a near miss leaves its own tool allowed."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec
from remit.profiles.format import AgentProfile, Grants
from remit.profiles.permissions import WORKSPACE_TOOLS, is_pattern, ranked_permissions, values_of, withdrawn_by

_MIN_PATTERN_CHARS = 5  # One slip away from a shorter pattern lies almost any name.


def misspellings(profile: AgentProfile, granted: Collection[ToolSpec], known: Collection[str]) -> Iterator[str]:
    """`known` names every tool that exists, granted or not, in lower case."""
    inner = {f"subagents.{name}": each for name, each in profile.subagents.items()} | profile.extensions.remit.limits
    for prefix, layer in {"": profile, **{f"{name}.": each for name, each in inner.items()}}.items():
        for kind, key in _restrictions(layer):
            if any(fnmatchcase(name, key.lower()) for name in (*known, *WORKSPACE_TOOLS)):
                continue
            for tool in granted:
                if _is_near(key.lower(), tool.name.lower()) and _is_left_allowed(tool, layer, profile):
                    yield (
                        f"{prefix}{kind}.{key} matches no tool; did you mean {tool.name}? Correct the name. "
                        f"If they are two tools, give {tool.name} an entry of its own in {prefix}permissions."
                    )


def _restrictions(layer: Grants) -> Iterator[tuple[str, str]]:
    yield from (("permissions", key) for key, entry in layer.permissions.items() if values_of(entry) - {"allow"})
    yield from (("tools", key) for key, is_on in layer.tools.items() if not is_on)


def _is_left_allowed(tool: ToolSpec, layer: Grants, profile: Grants) -> bool:
    """Whether it can run unasked, though the layer never names it."""
    if tool.name.lower() in map(str.lower, layer.permissions) or withdrawn_by(layer, tool.name):
        return False
    if keys := ranked_permissions(profile, tool.name):
        return "allow" in values_of(profile.permissions[keys[0]])
    return tool.effect not in OUTSIDE_EFFECTS


def _is_near(key: str, name: str) -> bool:
    if is_pattern(key):
        is_long = len(key.strip("*")) >= _MIN_PATTERN_CHARS
        return is_long and (_is_one_slip(key, name) or _is_one_slip(key[::-1], name[::-1]))
    is_respaced = re.sub(r"[\W_]", "", key) == re.sub(r"[\W_]", "", name)
    return is_respaced or name.endswith((f"__{key}", f".{key}")) or _is_one_slip(key, name)


def _is_one_slip(key: str, name: str) -> bool:
    """A letter is added, dropped, swapped or wrong. But `v1` is not `v2`, and `get` is not `set`."""
    at = next((at for at, letter in enumerate(key) if letter != name[at : at + 1]), len(key))
    written, meant = key[at:], name[at:]
    if written.startswith("*") or written[:1].isdigit() or meant[:1].isdigit():
        return False
    rests = [(written[1:], meant), (written, meant[1:]), (written[1::-1] + written[2:], meant)]
    if key[at - 1 : at].isalpha():
        rests.append((written[1:], meant[1:]))
    return any(fnmatchcase(rest, pattern) for pattern, rest in rests)
