"""Validate: mint the call's id, and check that its tool is granted and its arguments fit. Never repairs."""

from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import jsonschema_rs
from pydantic_core import from_json, to_json

from remit.core.canonical import clean_text, parse_strict
from remit.core.errors import UsageError
from remit.core.events import CallProposed, CallRefused
from remit.core.ids import new_id
from remit.core.state import Call

if TYPE_CHECKING:
    from remit.gate.authority import Authority

MAX_ARGUMENT_CHARS = 2**20


class Validator:
    def __init__(self, schema: dict[str, Any], what: str) -> None:
        try:
            self._validator = _compiled(to_json(schema))
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise UsageError(f"The JSON Schema of {what} is invalid: {str(error).splitlines()[0]}") from None

    def problems(self, value: Any) -> str | None:
        if self._validator.is_valid(value):
            return None
        errors = islice(self._validator.iter_errors(value), 5)
        return "; ".join(f"{'.'.join(map(str, e.instance_path))}: {e.message[:300]}".lstrip(": ") for e in errors)


@lru_cache(1024)
def _compiled(schema: bytes) -> jsonschema_rs.Validator:
    # Offline, or a `$ref` in a schema from elsewhere could make Remit fetch a URL or read a file.
    return jsonschema_rs.validator_for(from_json(schema), offline=True)


def propose(tool: str, arguments: str, **origin: Any) -> CallProposed:
    """`origin` is the `step`, `replaces` or `opaque` of the event."""
    call, tool = new_id("call"), clean_text(tool)[:200]
    try:
        return CallProposed(call=call, tool=tool, arguments=_parse_arguments(arguments), **origin)
    except ValueError:
        return CallProposed(call=call, tool=tool, unparsed=clean_text(arguments[: MAX_ARGUMENT_CHARS + 1]), **origin)


def validate(call: Call, authority: "Authority") -> CallRefused | None:
    if authority.tool(call.tool) is None:
        if rule := authority.withdrawn_by(call.tool):
            return CallRefused(call=call.id, status="denied", rule=rule, message=f"The profile withdraws {call.tool}.")
        names = ", ".join(tool.spec.name for tool in authority.offered) or "none"
        return _invalid(call, f"There is no tool named {call.tool!r}. The tools are: {names}.")
    if call.proposed.unparsed is not None:
        return _invalid(call, f"The arguments are not a valid JSON object: {_parse_problem(call.proposed.unparsed)}.")
    if problems := authority.validators[call.tool.lower()].problems(call.arguments):
        return _invalid(call, f"The arguments do not fit the tool's schema: {problems}.")
    return None


def _parse_arguments(text: str) -> dict[str, Any]:
    if len(text) > MAX_ARGUMENT_CHARS:
        raise ValueError(f"they are longer than {MAX_ARGUMENT_CHARS} characters")
    value = parse_strict(text)
    if not isinstance(value, dict):
        raise ValueError("they must be one object, in braces")
    return value


def _parse_problem(unparsed: str) -> str:
    try:
        _parse_arguments(unparsed)
    except ValueError as error:
        return str(error)
    return "they hold text that is not Unicode"  # It parses now only because it was cleaned for the record.


def _invalid(call: Call, message: str) -> CallRefused:
    return CallRefused(call=call.id, status="invalid", rule="validate", message=message)
