"""Restrictions that match no tool. Most are for another agent's tools, but a near miss leaves its own tool allowed."""

import json
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec
from remit.profiles.agent_files import entries_for
from remit.profiles.format import AgentProfile, Grants
from remit.profiles.permissions import WORKSPACE_TOOLS, is_pattern, ranked_permissions, values_of, withdrawn_by

_NAME_OR_PATTERN = re.compile(r"[\w.*?\[\]!-]+")
_MIN_PATTERN_CHARS = 5  # One slip away from a shorter pattern lies almost any name.


def misspellings(profile: AgentProfile, granted: Collection[ToolSpec], known: Collection[str]) -> Iterator[str]:
    """`known` names every tool that exists, granted or not, in lower case."""
    if not granted:  # A guard has yet to see its agent's tools, which may have any name.
        return
    inner = {f"subagents.{name}": each for name, each in profile.subagents.items()} | profile.extensions.remit.limits
    mode = profile.extensions.remit.mode
    for place, layer in {"": profile, **{f"{name}.": each for name, each in inner.items()}}.items():
        for kind, key in restrictions(layer):
            if any(fnmatchcase(name, key.lower()) for name in (*known, *WORKSPACE_TOOLS)):
                continue
            is_the_modes = mode and not place and key in getattr(profile.modes[mode], kind)
            prefix = f"modes.{mode}." if is_the_modes else place
            if mistake := malformed(layer, kind, key):
                yield prefix + mistake
            for tool in granted:
                if (meant := _meant(key.lower(), tool.name)) and _is_left_allowed(tool, layer, kind, profile):
                    yield (
                        f"{prefix}{kind}.{key} matches no tool; did you mean {meant}? Correct the name. "
                        f"If they are two tools, give {tool.name} an entry of its own in {prefix}{kind}."
                    )


def restrictions(layer: Grants) -> Iterator[tuple[str, str]]:
    yield from (("permissions", key) for key, entry in layer.permissions.items() if values_of(entry) - {"allow"})
    yield from (("tools", key) for key, is_on in layer.tools.items() if not is_on)


def malformed(layer: Grants, kind: str, key: str) -> str | None:
    """What is wrong with a restriction whose key is neither a name nor a pattern, such as `Bash(rm:*)`."""
    if _NAME_OR_PATTERN.fullmatch(key):
        return None
    entry = layer.permissions[key] if kind == "permissions" else "deny"
    if isinstance(entry, str) and (entries := entries_for(key, entry)):
        step = f"In its place, put {json.dumps(entries)[1:-1]} in permissions."
    else:
        step = 'Give each tool its own entry, with any command or path inside it, as in "bash": {"rm *": "deny"}.'
    return f"{kind}.{key} is not a tool's name or a pattern, so it would restrict nothing. {step}"


def _is_left_allowed(tool: ToolSpec, layer: Grants, kind: str, profile: Grants) -> bool:
    """Whether it can run unasked, though the layer never names it. A switch says nothing of a permission."""
    named = (*layer.permissions, *getattr(layer, kind))
    if tool.name.lower() in map(str.lower, named) or withdrawn_by(layer, tool.name):
        return False
    if keys := ranked_permissions(profile, tool.name):
        return "allow" in values_of(profile.permissions[keys[0]])
    return tool.effect not in OUTSIDE_EFFECTS


def _meant(key: str, tool: str) -> str | None:
    """The key that would match the tool, if this one nearly does."""
    name = tool.lower()
    joints = list(re.finditer(r"__|\.", name))
    for joint in joints:
        if _is_respaced(key.removeprefix("mcp__"), name[: joint.start()].removeprefix("mcp__")):
            return f"{tool[: joint.end()]}*"  # The key names a whole server.
    bare = re.sub(r"^mcp__(?=[\w-]+__)", "", key)  # The server stays, since `mcp__files__read` is not `read`.
    if is_pattern(bare) and fnmatchcase(name, bare):
        return bare
    endings = [name, *(name[joint.end() :] for joint in joints)]
    lacks_prefix = any(fnmatchcase(each, bare) or _is_respaced(bare, each) for each in endings)
    return tool if lacks_prefix or _is_near(key, name) else None


def _is_near(key: str, name: str) -> bool:
    if is_pattern(key):
        is_long = len(key.strip("*")) >= _MIN_PATTERN_CHARS
        return is_long and (_is_one_slip(key, name) or _is_one_slip(key[::-1], name[::-1]))
    return _is_respaced(key, name) or _is_one_slip(key, name)


def _is_respaced(key: str, name: str) -> bool:
    return not is_pattern(key) and re.sub(r"[\W_]", "", key) == re.sub(r"[\W_]", "", name)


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
