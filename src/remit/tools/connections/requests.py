"""From an operation and its arguments to an HTTP request. It does no I/O, so an intent can be bound to the request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from remit.core.canonical import canonical
from remit.core.errors import ToolError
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
    query: list[tuple[str, str]] = []
    headers: dict[str, str] = {}
    in_query = [each["name"] for each in operation["parameters"] if each["in"] == "query"]
    for parameter in operation["parameters"]:
        name, value = parameter["name"], arguments.get(parameter["argument"])
        if value is not None and parameter["in"] == "query":
            query += _apart(name, _pairs(name, value, parameter["style"], parameter["explode"]), in_query)
        elif value is not None and parameter["in"] == "header":
            headers[name] = _header(name, ",".join(_items(value, parameter["style"], parameter["explode"])))
    url = base.rstrip("/") + _path(operation, arguments) + (f"?{urlencode(query, quote_via=quote)}" if query else "")
    body = operation["body"] or {"optional": True}
    names = {name: body.get("renamed", {}).get(name, name) for name in body.get("fields", ())}
    fields = {name: arguments[argument] for name, argument in names.items() if argument in arguments}
    given = body["argument"] in arguments if "argument" in body else fields or not body.get("optional")
    if not given:
        return Request(operation["method"], url, headers)
    content = _encoded(body, arguments[body["argument"]] if "argument" in body else fields)
    return Request(operation["method"], url, headers | {"Content-Type": body["type"]}, content)


def _path(operation: Json, arguments: Json) -> str:
    parts = {
        each["name"]: _in_path(each, arguments.get(each["argument"]), may_be_empty=operation["method"] == "GET")
        for each in operation["parameters"]
        if each["in"] == "path"
    }
    path = re.sub(r"\{([^}]*)\}", lambda found: parts[found[1]], quote(operation["path"], safe="/{}:@$,;=()'*+!%"))
    if "//" in path and "//" not in operation["path"]:
        raise ToolError("A part of the path is empty. Give each path parameter a value.")
    if any(_fits(path, other) for other in operation.get("others", ())):
        raise ToolError(f"{path} is the path of another operation, which this tool may not call.")
    return path


def _fits(path: str, shape: str) -> bool:
    """In a shape, `{}` stands for one segment's text, and `{+}` for text that may hold slashes."""
    pattern = re.escape(shape).replace(r"\{\}", "[^/]+").replace(r"\{\+\}", ".+")
    return re.fullmatch(pattern, path.rstrip("/"), re.IGNORECASE) is not None


def _in_path(parameter: Json, value: Any, *, may_be_empty: bool) -> str:
    """Many servers decode a path before they route it, so even an escaped slash could reach another operation."""
    name, style, explode, slashes = (parameter.get(key) for key in ("name", "style", "explode", "slashes"))
    items = _items(value, parameter["style"], parameter["explode"])
    if slashes and may_be_empty and items == [""]:
        return ""
    if any("\\" in item or ("/" in item and not slashes) for item in items):
        raise ToolError(f"{name} goes in the path, so it cannot hold a {'backslash' if slashes else 'slash'}.")
    items = [quote(item, safe="/=" if isinstance(value, dict) and explode else "/") for item in items]
    if style == "matrix":
        named = items if isinstance(value, dict) else [f"{name}={item}" for item in items]
        text = ";" + (";".join(named) if explode else f"{name}={','.join(items)}")
    else:
        text = "." * (style == "label") + ("." if style == "label" and explode else ",").join(items)
    if {"", ".", ".."} & set(text.split("/")):
        raise ToolError(f"{name} goes in the path, so no part of it can be empty, `.` or `..`.")
    return text


def _header(name: str, text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ToolError(f"{name} goes in a header, so it must be one line of ASCII.")
    return text.strip()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value).decode()


def _items(value: Any, style: str, explode: bool) -> list[str]:
    if style == "json":
        return [canonical(value).decode()]
    if isinstance(value, dict):
        pairs = [(key, _text(item)) for key, item in value.items()]
        return list(map("=".join, pairs)) if explode else [part for pair in pairs for part in pair]
    return list(map(_text, value if isinstance(value, list) else [value]))


def _pairs(name: str, value: Any, style: str, explode: bool) -> Iterator[tuple[str, str]]:
    if value is None:
        return
    if style == "json":
        yield name, _text(value)
    elif style == "deepObject" and value == []:  # Stripe's way to clear a list.
        yield name, ""
    elif style == "deepObject" and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _pairs(f"{name}[{key}]", item, style, explode)
    elif isinstance(value, dict) and explode:
        yield from (pair for key, item in value.items() for pair in _pairs(key, item, "form", False))
    elif isinstance(value, list) and explode:
        yield from ((name, _text(item)) for item in value)
    else:
        yield name, _SEPARATORS.get(style, ",").join(_items(value, style, False))


def _apart(name: str, pairs: Iterator[tuple[str, str]], names: Collection[str]) -> Iterator[tuple[str, str]]:
    """An exploded object's keys stand beside the other parameters, where one could replace a value that was judged."""
    others = {each.lower() for each in names} - {name.lower()}
    for key, text in pairs:
        if key.lower() in others:
            raise ToolError(f"{name} cannot hold the key {key}, which is a parameter of its own. Set it there.")
        yield key, text


def _encoded(body: Json, value: Any) -> bytes:
    if "json" in body["type"]:
        return canonical(value)
    if FORM not in body["type"] or not isinstance(value, dict):
        return _text(value).encode()
    pairs: list[tuple[str, str]] = []
    for name, item in value.items():
        flat = isinstance(item, list) and not any(isinstance(each, dict | list) for each in item)
        style = body.get("styles", {}).get(name, ("form" if flat else "deepObject", True))
        pairs += _apart(name, _pairs(name, item, *style), [*value, *body.get("fields", ())])
    return urlencode(pairs).encode()
