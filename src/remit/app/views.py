"""The components that `render_ui` may use by default, as JSON Schema. All of their content is plain text."""

from typing import Any

from remit.tools.schemas import parameters

_TEXT = {"type": "string", "maxLength": 10_000}
_CELL = {"type": ["string", "number"]}


def _list(items: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "maxItems": most}


COMPONENTS: dict[str, dict[str, Any]] = {
    "heading": parameters({"text": _TEXT}),
    "text": parameters({"text": _TEXT}),
    "code": parameters({"text": _TEXT}),
    "badge": parameters({"text": _TEXT}, {"tone": {"enum": ["good", "warning", "bad"]}}),
    "stat": parameters({"label": _TEXT, "value": _CELL}),
    "key_value": parameters({"items": _list(parameters({"key": _TEXT, "value": _CELL}), 100)}),
    "table": parameters({"columns": _list(_TEXT, 20), "rows": _list(_list(_CELL, 20), 500)}),
}


def view_schema(components: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A list of components, each named by its `type`."""
    options = [
        schema
        | {
            "properties": {"type": {"const": name}, **schema["properties"]},
            "required": ["type", *schema.get("required", [])],
        }
        for name, schema in components.items()
    ]
    return _list({"anyOf": options}, 50) | {"minItems": 1}
