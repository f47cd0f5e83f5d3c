"""Reads a subagent from an agent file, as Claude Code and OpenCode have them."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from remit.profiles.format import Subagent
from remit.profiles.markdown import flag, slug, split_front_matter
from remit.profiles.permissions import WORKSPACE_TOOLS

_USED = {"name", "description", "tools", "disallowedTools", "model", "maxTurns", "permission"}
_TOOL = re.compile(r"([\w.*-]+)(?:\(((?:[^()]|\([^()]*\))*)\))?")
_OUR_NAMES = {"askuserquestion": "ask_user"}


@dataclass(frozen=True)
class AgentFile:
    name: str
    subagent: Subagent
    unused: dict[str, str]  # Each field that has no effect, or only some, with what happens in its place.


def read_agent(default_name: str, text: str) -> AgentFile:
    """Raises ValueError."""
    front, body = split_front_matter(text)
    unused = {str(key): "Remit does not use it" for key in front if key not in _USED}
    model = front.get("model") or "inherit"
    is_route = isinstance(model, str) and (model == "local" or "/" in model)
    if not is_route and model != "inherit":
        unused["model"] = "it is no route, so the subagent has its parent's model"
    tools, permissions, unread = _grants(front.get("tools"), front.get("disallowedTools"))
    if unread:
        unused["tools"] = "a tool with a scope that Remit cannot apply is withheld"
    for tool, rule in _opencode_rules(front.get("permission")).items():
        if permissions.setdefault(tool, rule) != rule:  # Two sets of rules for one tool cannot be merged.
            tools[tool] = False
    given = {"description": front.get("description"), "prompt": body, "tools": tools, "permissions": permissions}
    steps = front.get("maxTurns") or None
    given |= {"model": model if is_route else None, "maxSteps": int(str(steps)) if str(steps).isdecimal() else steps}
    written = front.get("name") or default_name
    if not (name := written if re.fullmatch(r"[\w.-]{1,64}", str(written)) else slug(written)):
        raise ValueError("its name needs letters or digits")
    try:
        return AgentFile(name, Subagent.model_validate(given), unused)
    except ValidationError as error:
        field = "".join(map(str, error.errors()[0]["loc"][:1])).replace("maxSteps", "maxTurns") or "tools"
        raise ValueError(f"in its front matter, {field} is not valid") from None


def _grants(listed: Any, disallowed: Any) -> tuple[dict[str, bool], dict[str, dict[str, str]], bool]:
    """The tools, the permissions, and whether any scope could not be read."""
    if isinstance(listed, dict):  # OpenCode's switches leave on whatever they do not name.
        listed, disallowed = None, [name for name, on in listed.items() if not flag(on, False)]
    allowed, denied = _scopes(listed), _scopes(disallowed)
    unread = {name for name, scopes in (*allowed.items(), *denied.items()) if scopes and name not in WORKSPACE_TOOLS}
    tools = {name: name not in unread for name in allowed}
    tools |= {name: False for name, scopes in denied.items() if not scopes or name in unread}
    if listed not in (None, "") and not any(tools.values()):
        return {"*": False}, {}, bool(unread)
    permissions = {}
    for name in WORKSPACE_TOOLS:
        if (allowed.get(name) or denied.get(name)) and tools.get(name, not allowed):
            refused = [key for scope in denied.get(name, ()) for key in _keys(name, scope)]
            keys = [key for scope in allowed.get(name, ()) for key in _keys(name, scope)]
            # A longer key would beat the refusal that covers it.
            kept = [key for key in keys if not any(fnmatchcase(key, each) for each in refused)]
            rest = {"*": "deny" if keys else "allow"}
            permissions[name] = rest | dict.fromkeys(kept, "allow") | dict.fromkeys(refused, "deny")
    return tools, permissions, bool(unread)


def _opencode_rules(written: Any) -> dict[str, Any]:
    """Its `edit` covers every change to a file. A subagent's `allow` widens nothing."""
    rules = {"*": written} if isinstance(written, str) else written if isinstance(written, dict) else {}
    known = {str(tool): rule for tool, rule in rules.items() if isinstance(rule, str) or tool in WORKSPACE_TOOLS}
    return ({"write": known["edit"]} if "edit" in known else {}) | known


def _scopes(listed: Any) -> dict[str, list[str]]:
    """Each tool's scopes, as in `Bash(git add:*)`. It has none if it is named without one."""
    if not isinstance(listed, str | list | None):
        raise ValueError("its tools should be names, with commas between them")
    text = ",".join(map(str, listed)) if isinstance(listed, list) else listed or ""
    if set("()") & set(_TOOL.sub("", text)):
        raise ValueError("a bracket among its tools is not closed, or follows no name")
    found: dict[str, list[str]] = {}
    for written, scope in _TOOL.findall(text):
        name = _OUR_NAMES.get(written.lower(), written.lower())
        whole_server = name.startswith("mcp__") and name.count("__") == 1 and "*" not in name
        found.setdefault(name + "__*" * whole_server, []).append(scope.strip())
    return {name: [] if {"", "*"} & set(scopes) else scopes for name, scopes in found.items()}


def entries_for(written: str, decision: str) -> dict[str, Any]:
    """`Bash(rm:*)` or `refund,pay` as permissions. Only a workspace tool keeps its scope. Other text gives none."""
    if not re.fullmatch(rf"{_TOOL.pattern}(\s*[,|]\s*{_TOOL.pattern})*", written.strip()):
        return {}
    return {
        name: {key: decision for scope in scopes for key in _keys(name, scope)}
        if scopes and name in WORKSPACE_TOOLS
        else decision
        for name, scopes in _scopes(written).items()
    }


def _keys(tool: str, scope: str) -> list[str]:
    if tool == "bash":
        return [re.sub(r":\*$", " *", scope)]
    path = scope.removeprefix("./").lstrip("/")
    # As in .gitignore, a bare name is at any depth, and `**/` may stand for nothing.
    path = path if "/" in scope else f"**/{path}"
    return list(dict.fromkeys(each.replace("**", "*") for each in (path, path.replace("**/", ""))))
