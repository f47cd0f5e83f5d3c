"""An OpenAI Agents `FunctionTool`."""

import copy
import inspect
import json
from typing import Any

from agents.tool_context import ToolContext

from remit.core.tool import Parsed
from remit.tools.frameworks.foreign import Foreign, Parser, aliases_of, needs_its_framework, parser


def foreign(tool: Any) -> Foreign:
    if tool._is_agent_tool or tool.tool_input_guardrails or tool.tool_output_guardrails:
        raise needs_its_framework(tool.name, "a Runner, for its agent or its guardrails")
    raw = without_failure_text(tool)

    async def run(parsed: Parsed, call: str) -> Any:
        context = ToolContext(None, tool_name=tool.name, tool_call_id=call, tool_arguments=json.dumps(parsed.arguments))
        return await invoke(raw, context, parsed)

    return Foreign(tool.name, tool.description, schema_of(tool), parser_of(raw), run)


def schema_of(tool: Any) -> dict[str, Any]:
    """A strict schema requires even what has a default, and a model of another maker may leave that out."""
    return dict(_lenient(tool.params_json_schema) if tool.strict_json_schema else tool.params_json_schema)


def _lenient(schema: Any) -> Any:
    """A default of None is not written, and shows only as a null among the field's types."""
    if isinstance(schema, list):
        return [_lenient(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: _lenient(schema[key]) for key in ("items", "anyOf", "prefixItems") if key in schema}
    for key in ("properties", "$defs"):
        if key in schema:
            inner[key] = {name: _lenient(each) for name, each in schema[key].items()}
    if "required" in schema:
        fields = schema.get("properties", {})
        inner["required"] = [name for name in schema["required"] if not _is_optional(fields.get(name))]
    return schema | inner


def _is_optional(field: Any) -> bool:
    return isinstance(field, dict) and ("default" in field or {"type": "null"} in field.get("anyOf", ()))


def without_failure_text(tool: Any) -> Any:
    """The SDK turns an exception into text, which would be recorded as a result."""
    raw = copy.copy(tool)
    raw._failure_error_function, raw._use_default_failure_error_function = None, False
    return raw


def parser_of(tool: Any) -> Parser | None:
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    if prepare is None or (blank := prepare("{}", tool.name)) is None:
        return None
    schema = tool.params_json_schema
    aliased = aliases_of(inspect.getclosurevars(blank.owner).nonlocals["schema"].params_pydantic_model)

    def named(taken: Any) -> dict[str, Any]:
        return dict(zip(schema.get("properties", ()), taken.args, strict=False)) | dict(taken.kwargs)

    return parser(schema, aliased, lambda arguments: blank.owner(json.dumps(arguments), tool.name), named)


async def invoke(tool: Any, context: Any, parsed: Parsed) -> Any:
    context._function_tool_arguments = parsed.value  # So that it validates nothing twice.
    return await tool.on_invoke_tool(context, parsed.value.arguments if parsed.value else json.dumps(parsed.arguments))
