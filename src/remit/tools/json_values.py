"""The values that a tool gets as JSON again, under the names in its schema. That is the call which is judged."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, RootModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from remit.core.canonical import canonical
from remit.core.schemas import alternatives, as_number, item_schema, member_schema

ABSENT = object()
_ALIASES = "x-remit-aliases"


class PlainSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name."""

    ignored_warning_kinds: ClassVar[set[Any]] = {"skipped-choice", "non-serializable-default"}  # type: ignore[misc]

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class SchemaWithAliases(PlainSchema):
    """A TypedDict's or a plain dataclass's value does not know its fields' aliases, so they are noted here."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        return {}

    def typed_dict_schema(self, schema: Any) -> Any:
        return _noting_aliases(super().typed_dict_schema(schema), schema["fields"])

    def dataclass_args_schema(self, schema: Any) -> Any:
        return _noting_aliases(super().dataclass_args_schema(schema), {each["name"]: each for each in schema["fields"]})


def _noting_aliases(made: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    aliases = {}
    for name, field in fields.items():
        alias = field.get("validation_alias", name)
        choices = [alias] if isinstance(alias, str) else [path[0] for path in alias if isinstance(path, list)]
        if (shown := next((each for each in choices if each in made["properties"]), name)) != name:
            aliases[name] = shown
    return made | {_ALIASES: aliases} if aliases else made


class Place(NamedTuple):
    """Where a value stands in its tool's schema."""

    options: list[dict[str, Any]]
    root: dict[str, Any]

    def at(self, schema: Any) -> "Place":
        return Place(alternatives(schema, self.root), self.root)

    def has(self, key: str) -> bool:
        return any(key in each.get("properties", ()) for each in self.options)

    def name_of(self, key: str) -> str:
        aliases = (each[_ALIASES][key] for each in self.options if key in each.get(_ALIASES, ()))
        return next(aliases, key)


_NOWHERE = Place([], {})


def top_of(schema: dict[str, Any]) -> Place:
    return Place(alternatives(schema, schema), schema)


def schema_with_aliases(core_schema: Any) -> dict[str, Any]:
    """Of the types with which another framework parses a call."""
    return SchemaWithAliases().generate(core_schema)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


def as_json(value: Any, written: Any, place: Place = _NOWHERE) -> Any:
    """The value itself, under the names in its schema. A model's serializers could hide or change a part of it.

    Where a validator has made an object that the schema does not describe, what was `written` stands for it.
    """
    if type(value) in (str, int, bool) or value is None:
        return value
    if type(value) is float:
        return value if math.isfinite(value) or written is not ABSENT else ABSENT
    if isinstance(value, RootModel):
        return as_json(value.root, written, place)
    if hasattr(value, "get_secret_value"):
        return ABSENT if written is ABSENT else as_json(value.get_secret_value(), written, place)
    if (members := members_of(value, place)) is not None:
        if written is not ABSENT and not isinstance(written, dict):
            return written
        return _as_object(value, members, written if isinstance(written, dict) else {}, place)
    if isinstance(value, list | tuple | deque | set | frozenset):
        in_step = isinstance(written, list) and len(written) == len(value)
        inside = place.at(item_schema(place.options))
        items = (as_json(item, written[at] if in_step else ABSENT, inside) for at, item in enumerate(value))
        kept = [item for item in items if item is not ABSENT]
        if len(kept) < len(value) and written is not ABSENT:
            return written
        return sorted(kept, key=canonical) if isinstance(value, set | frozenset) else kept
    if isinstance(value, Decimal):
        if as_number(str(value)) is None:
            raise ValueError("a number is too large, too small or not finite")
        return f"{value:f}"
    try:
        return written if isinstance(value, Iterator) else to_jsonable_python(value)
    except (PydanticSerializationError, UnicodeDecodeError):
        return written


def _as_object(value: Any, members: dict[str, Any], given: dict[str, Any], place: Place) -> dict[str, Any]:
    if not hasattr(value, "__pydantic_fields__") and value is not given:  # A framework may hand it over unparsed.
        # In a union, a key that was written under its own name belongs to a class that has no alias for it.
        own = {key for key in given if place.has(key)}
        members = {key if key in own else place.name_of(key): item for key, item in members.items()}
    if not isinstance(value, BaseModel):  # An `InitVar` is kept in no field, and a framework may not tell an alias.
        members |= {key: item for key, item in given.items() if key not in members and place.has(key)}
    converted = (
        (key, as_json(item, given.get(key, ABSENT), place.at(member_schema(place.options, key))))
        for key, item in members.items()
    )
    return {key: item for key, item in converted if item is not ABSENT}


def members_of(value: Any, place: Place = _NOWHERE) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {key if type(key) is str else str(as_json(key, key)): item for key, item in value.items()}
    if fields := getattr(type(value), "__pydantic_fields__", None):
        # A field that was left out differs from one that was set to null, as it does in a PATCH.
        given = value.model_fields_set if isinstance(value, BaseModel) and not isinstance(value, Arguments) else fields
        kept = [name for name in fields if name in given or getattr(value, name) is not None]
        named = {_schema_name(name, fields[name], place): getattr(value, name) for name in kept}
        return (getattr(value, "model_extra", None) or {}) | named
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value.model_extra or {}) if isinstance(value, BaseModel) else None


def _schema_name(name: str, field: FieldInfo, place: Place) -> str:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    plain = (each.path[0] if isinstance(each, AliasPath) and len(each.path) == 1 else each for each in choices)
    names = [*(each for each in plain if isinstance(each, str)), name]
    return next(filter(place.has, names), names[0])  # A model's settings may turn its aliases off.
