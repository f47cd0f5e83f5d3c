"""What Remit needs of another framework's tool."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from remit.core.errors import UsageError
from remit.core.tool import Parsed
from remit.tools.json_values import schema_with_aliases
from remit.tools.signatures import canonical_call, problems_in

Parser = Callable[[dict[str, Any]], Parsed]


class Foreign(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    parse: Parser | None  # None for one that takes JSON as it comes.
    run: Callable[[Parsed, str], Awaitable[Any]]  # Also takes the call's id.


class ReturnedError(Exception):
    """The framework gave the tool's failure as a result. It does not say that nothing happened."""

    def __init__(self, text: str, result: Any = None) -> None:
        super().__init__(text)
        self.result = result


def parser(
    schema: dict[str, Any],
    aliased: dict[str, Any] | None,
    validate: Callable[[dict[str, Any]], Any],
    named: Callable[[Any], dict[str, Any]] = dict,
) -> Parser:
    """`validate` is the framework's own, and gives what its tool takes. `named` finds each parameter in that."""

    def parse(arguments: dict[str, Any]) -> Parsed:
        try:
            taken = validate(dict(arguments))
        except ValidationError as error:
            raise ValueError(problems_in(error)) from None
        return Parsed(canonical_call(named(taken), arguments, schema, aliased), taken)

    return parse


@lru_cache(1024)
def aliases_of(model: Any) -> dict[str, Any] | None:
    """For a model of a tool's parameters. One of pydantic 1 has no core schema."""
    return schema_with_aliases(model.__pydantic_core_schema__) if issubclass(model, BaseModel) else None


def needs_its_framework(name: str, what: str) -> UsageError:
    step = "Wrap its function in one that takes a remit.Context, or guard its own agent with remit.Guard."
    return UsageError(f"{name} needs {what}, which only its own framework provides. {step}")
