"""A LangChain `BaseTool`."""

from functools import lru_cache
from typing import Any

from langchain_core.messages import ToolMessage

from remit.core.results import as_text
from remit.core.tool import Parsed
from remit.tools.frameworks.foreign import Foreign, Parser, ReturnedError, aliases_of, needs_its_framework, parser


def foreign(tool: Any) -> Foreign:
    fields = {} if isinstance(tool.args_schema, dict) else getattr(tool.args_schema, "model_fields", {})
    if injected := (fields.keys() - tool._filter_injected_args(fields).keys()) | tool._injected_args_keys:
        raise needs_its_framework(tool.name, f"its injected argument {min(injected)}")

    async def run(parsed: Parsed, call: str) -> Any:
        asked = {"type": "tool_call", "id": call, "name": tool.name, "args": parsed.arguments}
        result = checked(await given(tool, parsed, {}).ainvoke(asked))
        return result.content if isinstance(result, ToolMessage) else result

    return Foreign(tool.name, tool.description, schema_of(tool), parser_of(tool, {}, None), run)


def schema_of(tool: Any) -> dict[str, Any]:
    return schema if isinstance(schema := tool.tool_call_schema, dict) else _json_schema(schema)


def parser_of(tool: Any, injected: dict[str, Any], call: str | None) -> Parser | None:
    if isinstance(tool.args_schema, dict):
        return None
    schema, aliased = schema_of(tool), aliases_of(tool.tool_call_schema)

    def named(taken: tuple[tuple[Any, ...], dict[str, Any]]) -> dict[str, Any]:
        return dict(zip(schema.get("properties", ()), taken[0], strict=False)) | dict(
            tool._filter_injected_args(taken[1])
        )

    return parser(schema, aliased, lambda arguments: tool._to_args_and_kwargs(arguments | injected, call), named)


def given(tool: Any, parsed: Parsed, injected: dict[str, Any]) -> Any:
    """The tool as it takes the very values that were judged, and so validates nothing twice."""
    taken = parsed.value or ((), parsed.arguments | injected)
    return copy_of(tool, _to_args_and_kwargs=lambda *_: taken)


def copy_of(tool: Any, **changes: Any) -> Any:
    twin = tool.model_copy()
    vars(twin).update(changes)
    return twin


def checked(result: Any) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise ReturnedError(as_text(result.content), result)
    return result


@lru_cache(1024)
def _json_schema(model: Any) -> dict[str, Any]:
    return dict(model.model_json_schema() if hasattr(model, "model_json_schema") else model.schema())
