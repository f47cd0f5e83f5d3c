"""Binds an intent to one HTTP request, in a form that both its sender and its receiver can work out."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from remit.core.canonical import digest, digest_bytes

INTENT_HEADER = "Remit-Intent"
IDEMPOTENCY_HEADER = "Idempotency-Key"


def request_claim(method: str, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, Any]:
    """Frameworks hand over a URL in different states of escaping, so it is compared unescaped."""
    parts, named = urlsplit(url), {name.lower(): value for name, value in headers.items()}
    origin = [parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)]
    query = [list(pair) for pair in parse_qsl(parts.query, keep_blank_values=True)]
    whole = [method.upper(), *origin, unquote(parts.path), query, named, digest_bytes(body)]
    return {"headers": sorted(named), "digest": digest(whole)}
