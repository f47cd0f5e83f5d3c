"""JSON arguments as Cedar values. Cedar has no floats and no null, so the schema says what each number is."""

from decimal import Decimal
from typing import Any

_ESCAPES = frozenset({"__entity", "__extn", "__expr"})
_NESTING = frozenset({"$ref", "anyOf", "oneOf", "allOf"})
_DECIMAL_LIMIT = Decimal("922337203685477.5807")


def to_cedar(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    if isinstance(value, bool | str):
        return value
    options = alternatives(schema, root)
    if isinstance(value, dict):
        if not _ESCAPES.isdisjoint(value):
            raise ValueError("an argument uses a key that Cedar reserves")
        members = (_defaults(options) | value).items()
        return {key: to_cedar(item, _member(options, key), root) for key, item in members if item is not None}
    if isinstance(value, list):
        items = {"anyOf": [option.get("items") for option in options]}
        return [to_cedar(item, items, root) for item in value if item is not None]
    if value == int(value) and "number" not in types_of(options):
        return int(value)
    return decimal(Decimal(str(value)))


def with_defaults(value: dict[str, Any], schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """What the tool will really get, so that leaving an argument out does not slip past a rule about it."""
    return _defaults(alternatives(schema, root)) | value


def _defaults(options: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        name: member["default"]
        for option in options
        for name, member in option.get("properties", {}).items()
        if isinstance(member, dict) and "default" in member
    }


def decimal(number: Decimal) -> Any:
    """A number that Cedar cannot hold exactly becomes a string, so comparing it errors, which denies."""
    if abs(number) > _DECIMAL_LIMIT or number != round(number, 4):
        return str(number)
    return {"__extn": {"fn": "decimal", "arg": f"{number:.4f}"}}


def alternatives(schema: Any, root: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """The plain schemas that one stands for, through `$ref`, `anyOf`, `oneOf` and `allOf`."""
    if not isinstance(schema, dict) or depth > 16:
        return []
    if _NESTING.isdisjoint(schema):
        return [schema]
    nested = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    if str(schema.get("$ref")).startswith("#"):
        target: Any = root
        for part in schema["$ref"].split("/")[1:]:
            target = target.get(part, {}) if isinstance(target, dict) else {}
        nested.append(target)
    return [schema, *(plain for option in nested for plain in alternatives(option, root, depth + 1))]


def types_of(options: list[dict[str, Any]]) -> set[str]:
    found: set[str] = set()
    for option in options:
        declared = option.get("type", ())
        found.update((declared,) if isinstance(declared, str) else declared)
    return found


def _member(options: list[dict[str, Any]], key: str) -> Any:
    members = [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in options]
    return members[0] if len(members) == 1 else {"anyOf": members}
