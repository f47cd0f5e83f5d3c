"""What a policy's rules read from their context, and how they use it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remit.core.tool import ToolSpec
from remit.gate.history import Path, Reading, numeric_type
from remit.journal.tallies import SCOPES

_DECIMAL_METHODS = frozenset({"lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"})
_FIGURE = re.compile(r"\W*\d[\W\d_eE]*")


class Use(NamedTuple):
    path: Path  # From `context`.
    operator: str
    beside: Any  # The operator's operands.


def uses(node: Any, operator: str = "", beside: Any = None) -> Iterator[Use]:
    if isinstance(node, list):
        for item in node:
            yield from uses(item, operator, beside)
    elif isinstance(node, dict):
        if path := _path_of(node):
            yield Use(path, "has" if "has" in node else operator, beside)
            return
        for key, child in node.items():
            is_operator = len(node) == 1
            yield from uses(child, key if is_operator else operator, child if is_operator else beside)


def _path_of(node: dict[str, Any]) -> Path | None:
    if node == {"Var": "context"}:
        return ()
    access = node.get(".") or node.get("has")
    if not isinstance(access, dict) or "left" not in access or (before := _path_of(access["left"])) is None:
        return None
    return (*before, *([access["attr"]] if isinstance(access["attr"], str) else access["attr"]))


def actions_in(node: Any) -> Iterator[dict[str, Any]]:
    """Each entity that names an action."""
    if isinstance(node, dict) and node.get("type") == "Action" and isinstance(node.get("id"), str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from actions_in(child)


def readings(rules: Any, tools: Sequence[ToolSpec]) -> frozenset[Reading]:
    """A sum has its tool's type. Where the run has no such tool, the rule's own comparison says which it is."""
    known, found = {tool.name.lower(): tool for tool in tools}, set()
    for path, operator, _ in uses(rules):
        if path[0] != "history" or len(path) < 3 or path[1] not in SCOPES:
            continue
        scope, tool, field = path[1], path[2], path[4:]
        if tool.lower() in known:
            kind = numeric_type(known[tool.lower()], field)
        else:
            kind = None if operator == "has" else "number" if operator in _DECIMAL_METHODS else "integer"
        found.add(Reading(scope, tool, field, kind) if kind and field else Reading(scope, tool))
    return frozenset(found)


def history_mistake(rule: Any) -> str | None:
    """One that can be seen without knowing the tools."""
    for path in (use.path for use in uses(rule)):
        if path[0] not in ("args", "effect", "untrusted", "history", "now"):
            return f"there is no context.{path[0]}"
        if path[0] == "history" and path[1:] and path[1] not in SCOPES:
            return f"the history has no scope {path[1]}; the scopes are {', '.join(SCOPES)}"
        if path[0] == "history" and path[3:] and path[3] not in ("count", "sum"):
            return f"a tool's history has `count` and `sum`, and no {path[3]}"
    return None


def argument_through(rule: Any, attribute: str) -> str | None:
    """The argument with this attribute in its path that the rule reads or sums."""
    paths = (use.path for use in uses(rule) if use.operator != "has")
    fields = (path[1:] if path[0] == "args" else path[4:] for path in paths)
    return next((".".join(field) for field in fields if attribute in field), None)


def read_as_text(rules: Any) -> frozenset[str]:
    """The arguments that some rule compares with text. Among them, a date stays as it was written."""
    return frozenset(use.path[-1] for use in uses(rules) if use.path[0] == "args" and _is_about_text(use))


def read_as_figures(rules: Any) -> frozenset[str]:
    """The arguments that some rule compares with a number in quotes."""
    found = (use for use in uses(rules) if use.path[0] == "args")
    return frozenset(use.path[-1] for use in found if any(map(_FIGURE.fullmatch, _texts_beside(use))))


def _is_about_text(use: Use) -> bool:
    return use.operator in ("like", "datetime") or bool(_texts_beside(use))


def _texts_beside(use: Use) -> list[str]:
    if use.operator == "like":
        return ["".join(part["Literal"] for part in use.beside["pattern"] if isinstance(part, dict))]
    operands = list(use.beside.values()) if isinstance(use.beside, dict) else []
    members = [item for each in operands if isinstance(each, dict) for item in each.get("Set", [each])]
    return [each["Value"] for each in members if isinstance(each.get("Value"), str)]
