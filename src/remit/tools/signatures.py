"""A function's parameters as a JSON Schema, and JSON arguments as the values that the function gets."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Optional, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from remit.core.errors import UsageError
from remit.core.results import jsonable
from remit.core.tool import Parsed
from remit.gate.schemas import Validator
from remit.tools.annotations import described_in, hint_of, is_context
from remit.tools.json_values import (
    ABSENT,
    Arguments,
    Place,
    PlainSchema,
    SchemaWithAliases,
    as_json,
    members_of,
    top_of,
)


class Signature:
    """What a `partial` has bound is the program's choice, so it is no parameter."""

    def __init__(
        self, function: Callable[..., Any], scope: Mapping[str, Any], descriptions: Mapping[str, str] | None = None
    ) -> None:
        self.context: str | None = None
        self.hints: dict[str, Any] = {}
        inner, bound = unbound(function)
        name, fields = getattr(inner, "__name__", type(inner).__name__), dict[str, Any]()
        parameters = _named_parameters(name, functools.partial(inner, *bound.args, **bound.keywords))
        self._positional = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
        try:
            for number, parameter in enumerate(parameters):
                if (key := parameter.name) in bound.keywords:
                    continue
                if is_context(hint := hint_of(inner, parameter, scope)):
                    self.context = key
                else:
                    self.hints[key] = hint
                    fields[f"p{number}"] = _field(parameter, hint, (descriptions or {}).get(key))
            self._model: type[BaseModel] = create_model("arguments", __base__=Arguments, **fields)
            self.schema = self._model.model_json_schema(schema_generator=PlainSchema)
        except (NameError, AttributeError, SyntaxError) as error:
            step = "Remit validates with a parameter's type, so import it outside `if TYPE_CHECKING`."
            raise UsageError(f"A parameter of {name} has a type that cannot be found: {error}. {step}") from None
        except PydanticUserError as error:
            cause = str(error).splitlines()[0].partition(" Set `arbitrary")[0]
            raise UsageError(f"The parameters of {name} must be JSON types or models: {cause}") from None
        del self.schema["title"]
        _drop_refused_defaults(self.schema, self.schema)
        self._fields = dict(zip(self.hints, fields, strict=True))

    def call(self, function: Callable[..., Any], values: dict[str, Any]) -> Any:
        named = {name: value for name, value in values.items() if name not in self._positional}
        return function(*(values[name] for name in self._positional), **named)

    @functools.cached_property
    def _top(self) -> Place:
        return top_of(self._model.model_json_schema(schema_generator=SchemaWithAliases))

    def parse(self, arguments: dict[str, Any]) -> Parsed:
        try:
            parsed = self._model.model_validate_json(to_json(arguments))
            # An `Iterable` is otherwise validated only as the tool reads it.
            lazy = {name: [*each] for name, each in parsed if name in parsed.model_fields_set and _is_lazy(each)}
        except ValidationError as error:
            raise ValueError(problems_in(error)) from None
        given = dict(parsed) | {name: iter(items) for name, items in lazy.items()}
        values = {parameter: given[field] for parameter, field in self._fields.items()}
        return Parsed(as_json(parsed.model_copy(update=lazy) if lazy else parsed, arguments, self._top), values)


def _is_lazy(value: Any) -> bool:
    return type(value).__name__ == "ValidatorIterator"  # pydantic does not export the class.


def problems_in(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())


def _named_parameters(name: str, function: Callable[..., Any]) -> list[inspect.Parameter]:
    """`*args` and `**kwargs` are not offered to the model."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise UsageError(f"{name} has no signature that can be read. Call it from a typed function.") from None
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if parameters and not named:
        step = "Name them, or if a decorator hides them, add functools.wraps."
        raise UsageError(f"The tool {name} has no named parameters. {step}")
    return named


def _field(parameter: inspect.Parameter, hint: Any, description: str | None) -> tuple[Any, Any]:
    default = ... if parameter.default is parameter.empty else parameter.default
    kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if (default.default if isinstance(default, FieldInfo) else default) is None and kind is not Any:
        kind = Optional[kind]  # noqa: UP045
    # Aliased, because a parameter may have a name that pydantic keeps for itself. Its own Field comes later, and wins.
    own = Field(alias=parameter.name, description=described_in(hint) or description)
    return Annotated[kind, own, *notes], default


def _drop_refused_defaults(node: Any, root: dict[str, Any]) -> None:
    """A model repeats the default that it is shown. One that its own type refuses still applies when left out."""
    for field in node.get("properties", {}).values() if isinstance(node, dict) else ():
        if isinstance(field, dict) and "default" in field:
            rules = {name: rule for name, rule in field.items() if name != "default"} | {"$defs": root.get("$defs", {})}
            is_json = jsonable(field["default"]) == field["default"]
            if not is_json or Validator(rules, "a default").problems(field["default"]):
                del field["default"]
    for definition in node.get("$defs", {}).values():
        _drop_refused_defaults(definition, root)


def holds_instance(value: Any) -> bool:
    """Whether it is or contains a model or a dataclass, whose own validation has then run already."""
    if isinstance(value, Mapping | list | tuple):
        return any(map(holds_instance, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(value)


def _holds_secret(value: Any) -> bool:
    """One that is a field's default does not count, since parsing gives it again."""
    if isinstance(value, BaseModel):
        value = [getattr(value, name) for name in value.model_fields_set]
    elif dataclasses.is_dataclass(value):
        value = [item for each in dataclasses.fields(value) if (item := getattr(value, each.name)) is not each.default]
    if isinstance(value, Mapping | list | tuple | set):
        return any(map(_holds_secret, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "get_secret_value")


def as_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """Python values as the JSON that gives them again when it is parsed."""
    for name in (name for name, each in values.items() if _holds_secret(each)):
        raise UsageError(f"The argument {name} holds a secret, and arguments are recorded. Pass it through deps.")
    plain = {name: as_json(each, ABSENT) if holds_instance(each) else each for name, each in values.items()}
    return dict(jsonable(plain))


def canonical_call(
    values: Mapping[str, Any], written: dict[str, Any], schema: dict[str, Any], aliased: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The values that another framework has parsed for its tool, under the names in that tool's schema.

    `aliased` is that schema as `SchemaWithAliases` writes it, where the tool's types are known.
    """
    names, top = schema.get("properties", {}), top_of(aliased or schema)
    unknown = [name for name in values if name not in names]
    fields = members_of(values[unknown[0]], top) if len(values) == len(unknown) == 1 else None
    if fields and any(top.name_of(name) in names for name in fields):  # A lone model's fields are the parameters.
        return dict(as_json(fields, written, top))
    aliases = [name for name in names if name not in values]
    if unknown and aliases:
        if len(unknown) != len(aliases):
            raise ValueError(f"the tool reads them under other names than its schema gives: {', '.join(unknown)}")
        renamed = dict(zip(unknown, aliases, strict=True))  # Both are in the order of the parameters.
        values = {renamed.get(name, name): value for name, value in values.items()}
    return dict(as_json(values, written, top))


def as_annotated(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """JSON arguments as the types that the function names. One that does not fit its annotation stays as it is."""
    values = copy.deepcopy(dict(arguments))
    with suppress(NameError, TypeError):
        for name, hint in get_type_hints(function, include_extras=True).items():
            with suppress(KeyError, ValidationError, PydanticUserError):
                values[name] = TypeAdapter(hint).validate_json(to_json(arguments[name]))
    return values


def unbound(function: Callable[..., Any]) -> tuple[Callable[..., Any], "functools.partial[Any]"]:
    """The function inside any partials, and all that they bind."""
    args, keywords = tuple[Any, ...](), dict[str, Any]()
    while isinstance(function, functools.partial):
        args, keywords = (*function.args, *args), function.keywords | keywords
        function = function.func
    return function, functools.partial(function, *args, **keywords)
