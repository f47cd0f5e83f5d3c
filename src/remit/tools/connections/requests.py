"""From an operation and its arguments to an HTTP request. It does no I/O, so an intent can be bound to the request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from remit.core.canonical import canonical
from remit.core.errors import ToolError
from remit.core.results import as_text
from remit.tools.connections.openapi import FORM
from remit.tools.sources import Json

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


def request_for(base: str, operation: Json, arguments: Json) -> Request:
    segments: dict[str, str] = {}
    query: list[tuple[str, str]] = []
    headers: dict[str, str] = {}
    for parameter in operation["parameters"]:
        name, value = parameter["name"], arguments.get(parameter["argument"])
        if parameter["in"] == "path":
            segments[name] = _segment(name, _joined(value))
        elif value is not None and parameter["in"] == "query":
            query += _pairs(name, value, parameter["style"], parameter["explode"])
        elif value is not None:
            headers[name] = _header(name, _joined(value))
    path = re.sub(r"\{([^}]*)\}", lambda found: segments[found[1]], quote(operation["path"], safe="/{}:@$,;=()'*+!%"))
    url = base.rstrip("/") + path + (f"?{urlencode(query, quote_via=quote)}" if query else "")
    body = operation["body"]
    if body is None or ("argument" in body and body["argument"] not in arguments):
        return Request(operation["method"], url, headers)
    fields = {name: arguments[name] for name in body.get("fields", ()) if name in arguments}
    content = _encoded(body["type"], arguments[body["argument"]] if "argument" in body else fields)
    return Request(operation["method"], url, headers | {"Content-Type": body["type"]}, content)


def _segment(name: str, text: str) -> str:
    """Many servers decode a path before they route it, so even an escaped slash could reach another operation."""
    if text in ("", ".", "..") or re.search(r"[/\\]", text):
        raise ToolError(f"{name} goes in the path, so it cannot be empty, `.` or `..`, or hold a slash.")
    return quote(text, safe="")


def _header(name: str, text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ToolError(f"{name} goes in a header, so it must be one line of ASCII.")
    return text.strip()


def _joined(value: Any, separator: str = ",") -> str:
    items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
    return separator.join(map(as_text, items)) if isinstance(items, list) else as_text(value)


def _pairs(name: str, value: Any, style: str, explode: bool) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and style == "deepObject":
        for key, item in value.items():
            yield from _pairs(f"{name}[{key}]", item, style, explode)
    elif isinstance(value, dict) and explode:
        yield from ((key, _joined(item)) for key, item in value.items())
    elif isinstance(value, list) and explode:
        yield from ((name, as_text(item)) for item in value)
    elif value is not None:
        yield name, _joined(value, _SEPARATORS.get(style, ","))


def _encoded(kind: str, value: Any) -> bytes:
    if "json" in kind:
        return canonical(value)
    if FORM in kind and isinstance(value, dict):
        pairs = [pair for name, item in value.items() for pair in _pairs(name, item, "deepObject", True)]
        return urlencode(pairs).encode()
    return as_text(value).encode()
