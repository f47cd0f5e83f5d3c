"""`remit.verify_intent`, for the service that receives an agent's request. It needs no home."""

import base64
import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from remit.core.errors import ForbiddenError, StorageError, UsageError
from remit.journal.intents import VERSION, decode_intent
from remit.journal.keys import PublicKeys, key_id, parse_public_keys
from remit.journal.requests import IDEMPOTENCY_HEADER, INTENT_HEADER, request_claim

Spend = Callable[[str, int], bool]
_KEPT_SECONDS = 3600  # Past its expiry, in case the clock is set back.


def verify_intent(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    keys: str | Mapping[str, Any],
    spent: str | os.PathLike[str] | Spend,
) -> dict[str, Any]:
    """Return the intent's claims, or raise ForbiddenError unless Remit authorized exactly this request, just now.

    `keys` is PEM text or a JWKS. `spent` is a SQLite file that remembers the intents seen, or a function of an
    intent's id and expiry which stores the id atomically and says whether it was new.
    """
    known, given = _public_keys(keys), {name.lower(): value for name, value in headers.items()}
    if (token := given.get(INTENT_HEADER.lower())) is None:
        raise ForbiddenError(f"The request has no {INTENT_HEADER} header.")
    try:
        claims = decode_intent(token, known)
        bound = claims.get("request", {})
        actual = request_claim(method, str(url), {name: given.get(name, "") for name in bound.get("headers", ())}, body)
    except ValueError as error:
        raise ForbiddenError(f"The request is refused: {error}.") from None
    if claims["v"] != VERSION or actual != bound or given.get(IDEMPOTENCY_HEADER.lower()) != claims["call"]:
        raise ForbiddenError("The intent is for another request.")
    if claims["exp"] <= time.time():
        raise ForbiddenError("The intent has expired.")
    if not (spent(claims["jti"], claims["exp"]) if callable(spent) else _spend(spent, claims["jti"], claims["exp"])):
        raise ForbiddenError("The intent has been used before.")
    return claims


def _public_keys(keys: str | Mapping[str, Any]) -> PublicKeys:
    if isinstance(keys, str):
        found = parse_public_keys(keys)
    else:
        points = [
            base64.urlsafe_b64decode(key["x"] + "==") for key in keys.get("keys", ()) if key.get("crv") == "Ed25519"
        ]
        found = {key_id(key): key for key in map(Ed25519PublicKey.from_public_bytes, points)}
    if not found:
        raise UsageError("`keys` holds no Ed25519 key. Pass the text that `remit key --intents` prints, or the JWKS.")
    return found


def _spend(path: str | os.PathLike[str], intent: str, expires: int) -> bool:
    if os.fspath(path) in ("", ":memory:"):
        raise UsageError("`spent` must be a file, or a replay could not be noticed.")
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS spent_intents_v1 (id TEXT PRIMARY KEY, expires INTEGER)")
            database.execute("DELETE FROM spent_intents_v1 WHERE expires < ?", (time.time() - _KEPT_SECONDS,))
            added = database.execute("INSERT OR IGNORE INTO spent_intents_v1 VALUES (?, ?)", (intent, expires))
            return added.rowcount == 1
    except sqlite3.Error as error:
        raise StorageError(f"Spent intents cannot be kept in {path}: {error}. Check the path.") from None
