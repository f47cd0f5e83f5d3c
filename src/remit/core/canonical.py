"""Strict JSON in, RFC 8785 out, and the digests built on them."""

import hashlib
import json
import math
from collections import Counter
from typing import Any

import rfc8785

MAX_DEPTH = 64
MAX_SAFE_INTEGER = 2**53 - 1


def canonical(value: Any) -> bytes:
    if _is_simple(value):
        return _SORTED.encode(value).encode()
    return rfc8785.dumps(value)


def _is_simple(value: Any) -> bool:
    """Whether plain sorted JSON is the RFC 8785 form. The two differ on floats and on the order of non-ASCII keys."""
    kind = type(value)
    if kind is dict:
        return all(type(key) is str and key.isascii() and _is_simple(item) for key, item in value.items())
    if kind is list:
        return all(map(_is_simple, value))
    if kind is str:
        return bool(value.isascii())
    return kind is bool or value is None or (kind is int and abs(value) <= MAX_SAFE_INTEGER)


def digest_bytes(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def digest(value: Any) -> str:
    return digest_bytes(canonical(value))


def parse_strict(text: str) -> Any:
    """Parse I-JSON (RFC 7493), on which all parsers agree. Raises ValueError; never repairs."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    check_strict(value)
    return value


def check_strict(value: Any, depth: int = 0) -> None:
    """Raise ValueError unless the value is I-JSON."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        if not value.isascii() and clean_text(value) != value:
            raise ValueError("a string holds half of a surrogate pair")
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise ValueError(f"the key {key!r} is not a string")
            check_strict(key, depth)
            check_strict(item, depth + 1)
    elif isinstance(value, list):
        for item in value:
            check_strict(item, depth + 1)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("a number is not finite")
    elif isinstance(value, int):
        if abs(value) > MAX_SAFE_INTEGER:
            raise ValueError("an integer is beyond 2^53 - 1")
    elif value is not None:
        raise ValueError(f"a {type(value).__name__} is not JSON")


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) != len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} appears twice")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
_SORTED = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"))
