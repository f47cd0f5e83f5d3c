"""An intent is a signed permit for one attempt at one call: a compact JWS that any JWT library can check."""

import base64
import json
from typing import Any

from remit.journal.keys import PublicKeys, SigningKey, signed_by

TYPE = "remit-intent+jwt"
VERSION = 1


def audience(tool: str) -> str:
    return f"remit:tool:{tool}"


def encode_intent(claims: dict[str, Any], key: SigningKey) -> str:
    head = {"alg": "EdDSA", "typ": TYPE, "kid": key.id}
    signed = b".".join(_encode(json.dumps(part, separators=(",", ":")).encode()) for part in (head, claims))
    return (signed + b"." + _encode(key.private.sign(signed))).decode()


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


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _decode(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
