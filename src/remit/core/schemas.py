"""Reading a tool's JSON Schema beside a value that fits it."""

from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from remit.core.tool import ToolSpec

_NESTING = frozenset({"$ref", "anyOf", "oneOf", "allOf"})
_MAX_DIGITS = 100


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
    # Each only once, or those of a recursive union would multiply with every level of a value.
    found = {id(plain): plain for option in nested for plain in alternatives(option, root, depth + 1)}
    return [schema, *found.values()]


def types_of(options: list[dict[str, Any]]) -> set[str]:
    found: set[str] = set()
    for option in options:
        declared = option.get("type", ())
        found.update((declared,) if isinstance(declared, str) else declared)
    return found


def member_schema(options: list[dict[str, Any]], key: str) -> Any:
    members = [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in options]
    return members[0] if len(members) == 1 else {"anyOf": members}


def item_schema(options: list[dict[str, Any]]) -> Any:
    return {"anyOf": [each for option in options for each in (option.get("items"), *option.get("prefixItems", ()))]}


def with_defaults(value: Any, schema: Any, root: dict[str, Any]) -> Any:
    """The value with each default that its schema shows, at any depth. A union of objects says nothing certain."""
    if not isinstance(value, dict | list):
        return value
    options = alternatives(schema, root)
    if isinstance(value, list):
        items = item_schema(options)
        return [with_defaults(item, items, root) for item in value]
    filled = {key: with_defaults(item, member_schema(options, key), root) for key, item in value.items()}
    shapes = [option for option in options if "properties" in option]
    if len(shapes) == 1 or not any("anyOf" in option or "oneOf" in option for option in options):
        for name, member in (each for shape in shapes for each in shape["properties"].items()):
            if isinstance(member, dict) and member.get("default") is not None:
                filled.setdefault(name, member["default"])
    return filled


def as_number(value: Any) -> Decimal | None:
    """A JSON number, or text that spells one, as a decimal does."""
    try:
        number = Decimal(str(value)) if type(value) in (int, float, str) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() and abs(number.adjusted()) < _MAX_DIGITS else None


def covers(seen: Any, actual: Any) -> bool:
    """Whether everything that a person saw stands unchanged in `actual`, which may add defaults."""
    if isinstance(seen, dict) and isinstance(actual, dict):
        return all(key in actual and covers(item, actual[key]) for key, item in seen.items())
    if isinstance(seen, list) and isinstance(actual, list):
        return len(seen) == len(actual) and all(map(covers, seen, actual))
    if type(seen) in (int, float):
        return as_number(seen) == as_number(actual)
    return type(seen) is type(actual) and seen == actual


def destination_values(spec: ToolSpec, arguments: dict[str, Any]) -> list[tuple[str, str]]:
    """Each non-empty value of a declared destination, with its parameter's name."""
    return [
        (name, value)
        for name in spec.destinations
        for value in _chosen_at(_path_to(name, spec.schema), arguments, spec.schema, spec.schema)
        if value.strip()
    ]


def has_field(schema: dict[str, Any], name: str) -> bool:
    """`name` is a parameter, or a path into one such as `payee.iban`. Lists on the way need no mention."""
    member: Any = schema
    for part in _path_to(name, schema):
        options = alternatives(member, schema)
        options += alternatives(item_schema(options), schema)
        if not any(part in option.get("properties", ()) for option in options):
            return False
        member = member_schema(options, part)
    return True


def _path_to(name: str, schema: dict[str, Any]) -> list[str]:
    return [name] if name in schema.get("properties", ()) else name.split(".")


def _chosen_at(path: list[str], value: Any, schema: Any, root: dict[str, Any]) -> Iterator[str]:
    if path and isinstance(value, dict):
        member = member_schema(alternatives(schema, root), path[0])
        yield from _chosen_at(path[1:], value.get(path[0]), member, root)
    elif path and isinstance(value, list):
        for item in value:
            yield from _chosen_at(path, item, item_schema(alternatives(schema, root)), root)
    else:  # Where a union has put a plain value in place of the object, that is the destination.
        yield from _chosen(value, schema, root)


def _chosen(value: Any, schema: Any, root: dict[str, Any]) -> Iterator[str]:
    """Every string and number, and every key but those that the schema itself names."""
    if isinstance(value, dict):
        options = alternatives(schema, root)
        for key, item in value.items():
            if not any(key in option.get("properties", ()) for option in options):
                yield key
            yield from _chosen(item, member_schema(options, key), root)
    elif isinstance(value, list):
        items = item_schema(alternatives(schema, root))
        for item in value:
            yield from _chosen(item, items, root)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
