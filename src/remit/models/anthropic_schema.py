"""The part of JSON Schema that Anthropic enforces while it writes. Remit checks the whole schema afterwards."""

from typing import Any

_KEPT = ("type", "enum", "const", "required", "description", "title")
_MAX_DEPTH = 16


class _UnenforceableError(Exception):
    pass


def enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """None if narrowing would shut out a valid answer, as with an open map, or if the schema is recursive."""
    try:
        return _narrow(schema, schema.get("$defs", {}), 0)
    except _UnenforceableError:
        return None


def _narrow(schema: Any, definitions: dict[str, Any], depth: int) -> dict[str, Any]:
    if not isinstance(schema, dict) or depth > _MAX_DEPTH or schema.keys() & {"allOf", "prefixItems"}:
        raise _UnenforceableError

    def inner(part: Any) -> dict[str, Any]:
        return _narrow(part, definitions, depth + 1)

    if "$ref" in schema:
        return inner(definitions.get(schema["$ref"].removeprefix("#/$defs/")))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return {"anyOf": [inner(choice) for choice in choices]}
    narrowed = {name: schema[name] for name in _KEPT if name in schema}
    literals = schema.get("enum", [schema["const"]] if "const" in schema else [])
    if not (literals or "type" in schema) or any(isinstance(value, dict | list) for value in literals):
        raise _UnenforceableError
    if "object" in schema.get("type", ()):
        if "properties" not in schema or schema.get("additionalProperties") or schema.get("patternProperties"):
            raise _UnenforceableError
        narrowed["properties"] = {name: inner(part) for name, part in schema["properties"].items()}
        narrowed["additionalProperties"] = False
    if "array" in schema.get("type", ()):
        narrowed["items"] = inner(schema.get("items"))
    return narrowed
