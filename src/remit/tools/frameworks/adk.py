"""A Google ADK `FunctionTool`."""

import copy
import inspect
from contextlib import suppress
from functools import lru_cache
from typing import Any

from google.adk.tools import FunctionTool
from pydantic import Field, PydanticUserError, TypeAdapter, create_model

from remit.core.threads import in_thread
from remit.core.tool import Parsed
from remit.tools.frameworks.foreign import Foreign, Parser, needs_its_framework, parser
from remit.tools.json_values import SchemaWithAliases


def foreign(tool: Any) -> Foreign:
    schema = schema_of(tool) or {"type": "object"}
    if (parse := parser_of(tool, schema)) is None or tool._context_param_name in tool._spec.signature.parameters:
        raise needs_its_framework(tool.name, "a ToolContext")

    async def run(parsed: Parsed, call: str) -> Any:
        result = await in_thread(tool.func, **parsed.value)
        return await result if inspect.isawaitable(result) else result

    return Foreign(tool.name, tool.description or "", schema, parse, run)


def schema_of(tool: Any) -> dict[str, Any] | None:
    if (declared := tool._get_declaration()) is None:
        return None
    if declared.parameters is not None:
        return dict(declared.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True))
    return dict(declared.parameters_json_schema or {"type": "object"})


def parser_of(tool: Any, schema: dict[str, Any] | None) -> Parser | None:
    if not isinstance(tool, FunctionTool) or schema is None or not tool._spec.has_signature:
        return None
    parameters = [each for each in tool._spec.signature.parameters.values() if each.name not in tool._ignore_params]

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        values, problems = tool._preprocess_args_with_validation(arguments)
        if problems:
            raise ValueError("; ".join(problems))
        values = {each.name: values.get(each.name, each.default) for each in parameters}
        return {name: value for name, value in values.items() if value is not inspect.Parameter.empty}

    return parser(schema, _aliases_of(tool), validate)


@lru_cache(1024)
def _aliases_of(tool: Any) -> dict[str, Any]:
    """ADK parses each parameter by itself, and passes over one whose type pydantic cannot read."""
    types = []
    for name, hint in tool._spec.get_best_effort_type_hints().items():
        if name != "return" and name not in tool._ignore_params:
            with suppress(TypeError, NameError, PydanticUserError):
                TypeAdapter(hint).json_schema(schema_generator=SchemaWithAliases)
                types.append((name, hint))
    fields: dict[str, Any] = {f"p{at}": (hint, Field(alias=name)) for at, (name, hint) in enumerate(types)}
    return dict(create_model("arguments", **fields).model_json_schema(schema_generator=SchemaWithAliases))


def given(tool: Any, parsed: Parsed) -> Any:
    """The tool as it takes the very values that were judged, and so validates nothing twice."""
    if parsed.value is None:
        return tool
    twin = copy.copy(tool)
    twin._preprocess_args_with_validation = lambda _: (parsed.value, [])
    return twin
