"""An intent is a signed permit for one attempt at one call: a compact JWS that any JWT library can check."""

import base64
import json
from functools import cache
from typing import Any

from pydantic_core import to_json

from remit.journal.keys import PublicKeys, SigningKey, signed_by

TYPE = "remit-intent+jwt"
VERSION = 1


def audience(tool: str) -> str:
    return f"remit:tool:{tool}"


def encode_intent(claims: dict[str, Any], key: SigningKey) -> str:
    signed = _head(key.id) + b"." + _encode(to_json(claims))
    return (signed + b"." + _encode(key.private.sign(signed))).decode()


class Issuer:
    """Signs intents, and knows its own again without paying to verify a signature that it has just made."""

    def __init__(self, key: SigningKey) -> None:
        self.key = key
        self._issued: dict[str, dict[str, Any]] = {}

    def issue(self, claims: dict[str, Any]) -> str:
        self._issued[token := encode_intent(claims, self.key)] = dict(claims)
        return token

    def claims_of(self, token: str) -> dict[str, Any]:
        """Raises ValueError unless this key signed exactly this token."""
        return self._issued.pop(token, None) or decode_intent(token, {self.key.id: self.key.public})


def decode_intent(token: str, keys: PublicKeys) -> dict[str, Any]:
    """The claims. Raises ValueError unless one of the keys signed them as an intent."""
    try:
        head, body, signature = token.split(".")
        header = json.loads(_decode(head))
        ours = (header["alg"], header["typ"]) == ("EdDSA", TYPE)
        if ours and signed_by(keys[header["kid"]], _decode(signature), f"{head}.{body}".encode()):
            return dict(json.loads(_decode(body)))
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ValueError("the intent is not signed by a known key")


@cache
def _head(key: str) -> bytes:
    return _encode(to_json({"alg": "EdDSA", "typ": TYPE, "kid": key}))


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _decode(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
