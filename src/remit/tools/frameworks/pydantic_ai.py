"""A Pydantic AI `Tool`."""

from functools import lru_cache
from typing import Any

from pydantic_ai import ToolReturn
from pydantic_core import SchemaValidator

from remit.core.results import as_text
from remit.core.tool import Parsed
from remit.tools.frameworks.foreign import Foreign, needs_its_framework, parser
from remit.tools.json_values import schema_with_aliases


def foreign(tool: Any) -> Foreign:
    if tool.takes_ctx or tool.prepare or tool.args_validator:
        raise needs_its_framework(tool.name, "a RunContext")
    schema, function = tool.tool_def.parameters_json_schema, tool.function_schema
    validator = function.validator

    async def run(parsed: Parsed, call: str) -> Any:
        return content_of(await function.call(parsed.value, None))

    parse = parser(schema, aliases_in(validator), lambda arguments: validator.validate_json(as_text(arguments)))
    return Foreign(tool.name, tool.description or "", schema, parse, run)


def aliases_in(validator: Any) -> dict[str, Any] | None:
    for inner in ("validator", "_schema_validator"):  # Pydantic AI wraps it, and so does a plugin of pydantic's.
        validator = getattr(validator, inner, validator)
    return _aliases_in(validator) if isinstance(validator, SchemaValidator) else None


@lru_cache(1024)
def _aliases_in(validator: Any) -> dict[str, Any]:
    return schema_with_aliases(validator.__reduce__()[1][0])  # It tells its core schema only to pickle.


def content_of(result: Any) -> Any:
    return result.return_value if isinstance(result, ToolReturn) else result
