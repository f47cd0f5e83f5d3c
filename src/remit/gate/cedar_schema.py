"""Checks a policy against the tools' schemas, so that a slip is found at load and not as a denial in production."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import cedarpy

from remit.core.schemas import alternatives, types_of
from remit.core.tool import ToolSpec
from remit.gate.cedar_uses import actions_in, history_mistake, read_as_figures, read_as_text, readings
from remit.gate.cedar_values import is_date
from remit.gate.history import Reading
from remit.journal.tallies import SCOPES

_SCALARS: dict[str, dict[str, Any]] = {
    "string": {"type": "String"},
    "boolean": {"type": "Boolean"},
    "integer": {"type": "Long"},
    "number": {"type": "Extension", "name": "decimal"},
}
_DATE = {"type": "Extension", "name": "datetime"}
# A user's attributes are the caller's to give, a rule about a tool that is not granted never runs, and text that
# `datetime()` cannot read denies.
_HARMLESS = re.compile(r"on entity type `User`|applicable action|non-literal expressions")
_MAX_DEPTH = 6
_LITERALS = {
    "decimal": 'it in quotes, with a point and one to four digits after it, as in decimal("100.0")',
    "datetime": 'it as in datetime("2031-03-01") or datetime("2031-03-01T09:00:00Z")',
    "duration": 'it in d, h, m, s and ms, as in duration("1d12h")',
    "ip": 'it as in ip("192.0.2.1") or ip("192.0.2.0/24")',
}
_NEXT_STEPS = {
    "expected Long but saw decimal": 'compare a decimal as in `.greaterThan(decimal("100.0"))`, and not with > or <',
    r"optional attribute `(args)\.([\w.]+)`": r"begin the condition with `context.\1 has \2 &&`",
}


def policy_mistakes(rules: dict[str, Any], granted: Sequence[ToolSpec], known: Sequence[ToolSpec]) -> dict[str, str]:
    """The first mistake of each rule that has one."""
    schema, untyped = _schema_for(rules, granted, known)
    parameters = {name for tool in known for name in tool.schema.get("properties", {})}
    mistakes = {}
    for name, rule in rules.items():
        if problem := history_mistake(rule) or literal_mistake(rule) or _without_destination(rule, known):
            mistakes[name] = problem
        elif "args" not in untyped and (unknown := set(attributes(rule, of="args")) - parameters):
            mistakes[name] = f"no tool has a parameter named {min(unknown)}"
        elif untyped & set(attributes(rule)):  # Cedar has no type for it. If the rule errors, it still denies.
            continue
        elif problem := next(_errors(rule, schema), None):
            steps = (found.expand(step) for text, step in _NEXT_STEPS.items() if (found := re.search(text, problem)))
            mistakes[name] = "; ".join([problem, *steps])
    return mistakes


def literal_mistake(node: Any) -> str | None:
    """Cedar parses `decimal("100")`, and fails only when it comes to evaluate it."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key in _LITERALS and isinstance(child, list) and all("Value" in each for each in child):
            if not _evaluates(node):
                written = ", ".join(json.dumps(each["Value"]) for each in child)
                return f"{key}({written}) is not valid; write {_LITERALS[key]}"
        elif key != "Value" and (mistake := literal_mistake(child)):
            return mistake
    return None


def _evaluates(expression: dict[str, Any]) -> bool:
    scope = {part: {"op": "All"} for part in ("principal", "action", "resource")}
    condition = {"kind": "when", "body": {"==": {"left": expression, "right": expression}}}
    rules = {"rule": {"effect": "permit", **scope, "conditions": [condition]}}
    alone = json.dumps({"staticPolicies": rules, "templates": {}, "templateLinks": []})
    request = dict.fromkeys(scope, 'Any::""')
    return cedarpy.is_authorized(request, cedarpy.PolicySet.from_json_str(alone), []).allowed


def type_mismatches(rules: dict[str, Any], tool: ToolSpec, known: Sequence[ToolSpec]) -> dict[str, str]:
    """Where a rule compares an argument with a value of another type. It may name other tools and their arguments."""
    schema, untyped = _schema_for(rules, [tool], known)
    typed = {name: rule for name, rule in rules.items() if not untyped & set(attributes(rule))}
    problems = ((name, problem) for name, rule in typed.items() for problem in _errors(rule, schema))
    return {name: problem for name, problem in problems if "not compatible" in problem}


def _schema_for(
    rules: dict[str, Any], granted: Sequence[ToolSpec], known: Sequence[ToolSpec]
) -> tuple[cedarpy.Schema, set[str]]:
    """With the names of the arguments that have no Cedar type."""
    untyped: set[str] = set()
    read, as_text = readings(rules, known), read_as_text(rules)
    as_words = as_text - read_as_figures(rules)
    totals = _record({tool.name: _totals([each for each in read if each.tool == tool.name]) for tool in known})
    history = _record(dict.fromkeys(SCOPES, totals))
    # Cedar takes a rule about an action that its schema lacks for a rule about every action.
    actions: dict[str, Any] = {action["id"]: {} for action in actions_in(rules)} | {tool.name: {} for tool in known}
    for tool in granted:
        arguments = _type_of(tool.schema, tool.schema, untyped, as_text, as_words, 0)
        if arguments is None:
            untyped.add("args")
        fixed = {"effect": _SCALARS["string"], "untrusted": _SCALARS["boolean"], "history": history, "now": _DATE}
        context = _record({"args": arguments or _record({}), **fixed})
        actions[tool.name] = {
            "appliesTo": {"principalTypes": ["User"], "resourceTypes": ["Profile"], "context": context}
        }
    namespace = {"entityTypes": {"User": {}, "Profile": {}}, "actions": actions}
    return cedarpy.Schema.from_json_str(json.dumps({"": namespace})), untyped


def attributes(node: Any, of: str | None = None) -> Iterator[str]:
    """The attribute names that a rule reads or tests for, or only those directly on the attribute `of`."""
    if isinstance(node, dict) and "attr" in node and "left" in node:
        names = [node["attr"]] if isinstance(node["attr"], str) else node["attr"]
        if of is None:
            yield from names
        elif node["left"].get(".", {}).get("attr") == of:
            yield names[0]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from attributes(child, of)


def _without_destination(rule: dict[str, Any], known: Sequence[ToolSpec]) -> str | None:
    counted = {each.tool for each in readings(rule, known) if each.by_destination}
    lacking = (tool.name for tool in known if tool.name in counted and not tool.destinations)
    return next((f"{name} declares no destinations, so it has no history for one" for name in lacking), None)


def _errors(rule: dict[str, Any], schema: cedarpy.Schema) -> Iterator[str]:
    alone = {"staticPolicies": {"rule": rule}, "templates": {}, "templateLinks": []}
    errors = cedarpy.validate_policies(cedarpy.policies_from_json_str(json.dumps(alone)), schema).errors
    problems = (re.sub(r"^.*?for policy `\w+`, ", "", error.error) for error in errors)
    return (problem for problem in problems if not _HARMLESS.search(problem))


def _type_of(
    schema: Any,
    root: dict[str, Any],
    untyped: set[str],
    as_text: Collection[str],
    as_words: Collection[str],
    depth: int,
    name: str = "",
) -> dict[str, Any] | None:
    options = alternatives(schema, root)
    types = types_of(options) - {"null"}
    # A `Decimal` is a number or text. Text that spells a number reaches a rule as a decimal, so only a rule that
    # compares it with words takes it for a true union.
    if types == {"integer", "number"} or (types == {"number", "string"} and name not in as_words):
        return _SCALARS["number"]
    if len(types) != 1 or depth > _MAX_DEPTH:
        return None
    (kind,) = types
    if kind in _SCALARS:
        return _DATE if kind == "string" and is_date(options) and name not in as_text else _SCALARS[kind]
    shapes = [option for option in options if ("items" if kind == "array" else "properties") in option]
    if len(shapes) != 1:
        return None
    if kind == "array":
        element = _type_of(shapes[0]["items"], root, untyped, as_text, as_words, depth + 1, name)
        return element and {"type": "Set", "element": element}
    members = {}
    for name, member in shapes[0]["properties"].items():
        if typed := _type_of(member, root, untyped, as_text, as_words, depth + 1, name):
            present = name in shapes[0].get("required", ()) or member.get("default") is not None
            members[name] = typed | {"required": present and "null" not in types_of(alternatives(member, root))}
        else:
            untyped.add(name)
    return _record(members)


def _totals(read: Sequence[Reading]) -> dict[str, Any]:
    sums = _record({})
    for (*outer, name), kind in ((each.field, each.kind) for each in read if each.field):
        node = sums
        for part in outer:
            node = node.get("attributes", {}).setdefault(part, _record({}))
        node.get("attributes", {}).setdefault(name, _SCALARS[kind])
    return _record({"count": _SCALARS["integer"], "sum": sums})


def _record(members: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Record", "attributes": members}
