"""Turns validation errors into one line for each mistake, led by its dotted path."""

import difflib
from collections.abc import Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from remit.core.errors import UsageError


class ProfileError(UsageError):
    def __init__(self, source: str, mistakes: Sequence[str]) -> None:
        super().__init__("\n  ".join([f"{source} is not a valid profile. Correct the following:", *mistakes]))
        self.mistakes = list(mistakes)


def list_mistakes(error: ValidationError, document: Any, model: type[BaseModel]) -> list[str]:
    found: dict[str, str] = {}
    for detail in error.errors():
        # A union reports once for each alternative. The first is the usual form.
        found.setdefault(_path(detail, document), _explain(detail, model))
    deepest = [path for path in found if not any(other.startswith(f"{path}.") for other in found)]
    return [f"{path}: {found[path]}" for path in deepest]


def _path(detail: ErrorDetails, document: Any) -> str:
    """The error's location, without the names that pydantic gives to a union's alternatives."""
    parts = []
    for part in detail["loc"]:
        if (isinstance(document, dict) and part in document) or (isinstance(document, list) and isinstance(part, int)):
            parts.append(str(part))
            document = document[part]  # type: ignore[index]
    if detail["type"] == "missing":
        parts.append(str(detail["loc"][-1]))
    return ".".join(parts) or "(top level)"


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> str:
    if detail["type"] == "model_type":
        return "should be an object"
    if detail["type"] != "extra_forbidden":
        return detail["msg"].removeprefix("Input ").removeprefix("Value error, ")
    *parents, key = detail["loc"]
    known = _fields_at(model, parents)
    if close := difflib.get_close_matches(str(key), known, n=1):
        return f"unknown field; did you mean {close[0]}?"
    return f"unknown field; the fields here are {', '.join(known)}" if known else "unknown field"


def _fields_at(model: Any, path: Sequence[str | int]) -> list[str]:
    if get_origin(model) is dict and path:  # A table of named entries.
        return _fields_at(get_args(model)[1], path[1:])
    fields = {field.alias or name: field for name, field in getattr(model, "model_fields", {}).items()}
    if not path:
        return list(fields)
    return _fields_at(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
