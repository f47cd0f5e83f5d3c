"""API keys. Only a token's hash is stored, so the store cannot give a token away."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, get_args

from pydantic import TypeAdapter
from sqlalchemy import Connection, Select, bindparam, select

from remit.app.identity import Identity, Role, Scope
from remit.core.errors import NotFoundError, UsageError
from remit.core.ids import iso_time, new_id, now_ms
from remit.journal.database import Database
from remit.journal.schema import api_keys
from remit.runtime.start import check_name

DEFAULT_DAYS = 90
MAX_DAYS = 3650
_IDENTITY = TypeAdapter(Identity)
_ALL = select(api_keys).order_by(api_keys.c.id)
_BY_DIGEST = _ALL.where(api_keys.c.digest == bindparam("digest"))


@dataclass(frozen=True)
class Key:
    id: str
    digest: str  # SHA-256 of the token, in hex. A token is 256 random bits, so it needs no slow hash.
    identity: Identity
    expires_at: int  # Milliseconds since the epoch.
    revoked: bool = False

    def describe(self) -> dict[str, Any]:
        who = _IDENTITY.dump_python(self.identity, mode="json", exclude={"key", "run"})
        return {"id": self.id, **who, "expires_at": iso_time(self.expires_at), "revoked": self.revoked}


class KeyStore(Protocol):
    """Where keys are kept. The default is the journal's database."""

    def save(self, key: Key) -> None:
        """Add the key, or replace the one with its id."""

    def find(self, digest: str) -> Key | None: ...

    def list(self, tenant: str | None) -> Sequence[Key]: ...


class JournalKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, key: Key) -> None:
        row = vars(key) | {"tenant": key.identity.tenant, "identity": _IDENTITY.dump_json(key.identity).decode()}

        def upsert(connection: Connection) -> None:
            long_expired = api_keys.c.expires_at < now_ms() - 30 * 86_400_000
            connection.execute(api_keys.delete().where((api_keys.c.id == key.id) | long_expired))
            connection.execute(api_keys.insert(), row)

        self._database.write(upsert)

    def find(self, digest: str) -> Key | None:
        return next(iter(self._select(_BY_DIGEST, digest=digest)), None)

    def list(self, tenant: str | None) -> Sequence[Key]:
        return self._select(_ALL if tenant is None else _ALL.where(api_keys.c.tenant == tenant))

    def _select(self, query: Select[Any], **values: str) -> Sequence[Key]:
        with self._database.read() as connection:
            rows = connection.execute(query, values).all()
        return [Key(r.id, r.digest, _IDENTITY.validate_json(r.identity), r.expires_at, r.revoked) for r in rows]


class Keys:
    def __init__(self, store: KeyStore) -> None:
        self._store = store

    def issue(self, identity: Identity, days: float = DEFAULT_DAYS) -> tuple[Key, str]:
        """Returns the key, and its token, which is never shown again."""
        _check(identity, days)
        name = new_id("key")
        key = Key(name, "", replace(identity, key=identity.key or name), now_ms() + int(days * 86_400_000))
        return self._with_new_token(key)

    def identify(self, token: str) -> Identity | None:
        key = self._store.find(_digest(token))
        return key.identity if key and not key.revoked and now_ms() < key.expires_at else None

    def list(self, tenant: str | None) -> Sequence[Key]:
        return [key for key in self._store.list(tenant) if key.identity.run is None]

    def rotate(self, tenant: str | None, name: str) -> tuple[Key, str]:
        """The old token stops at once. The key keeps its id, and so its budget and what it has spent."""
        key = self.get(tenant, name)
        if key.revoked:
            raise NotFoundError(f"{name} is revoked. Create a new key.")
        return self._with_new_token(key)

    def revoke(self, tenant: str | None, name: str) -> Key:
        self._store.save(key := replace(self.get(tenant, name), revoked=True))
        return key

    def get(self, tenant: str | None, name: str) -> Key:
        if key := next((key for key in self.list(tenant) if key.id == name), None):
            return key
        raise NotFoundError(f"There is no key {name}. `remit token list` shows them.")

    def _with_new_token(self, key: Key) -> tuple[Key, str]:
        token = f"remit_{secrets.token_urlsafe(32)}"
        self._store.save(key := replace(key, digest=_digest(token)))
        return key, token


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _check(identity: Identity, days: float) -> None:
    for what, name in (
        ("tenant", identity.tenant),
        ("user", identity.user),
        *(("certification", c) for c in identity.certifications),
    ):
        check_name(name, what)
    if identity.role not in get_args(Role):
        raise UsageError(f"There is no role {identity.role!r}. Use {', '.join(get_args(Role))}.")
    if unknown := set(identity.scopes) - set(get_args(Scope)):
        raise UsageError(f"There is no scope {min(unknown)!r}. Use {', '.join(get_args(Scope))}.")
    if not 0 < days <= MAX_DAYS:
        raise UsageError(f"A token lasts more than 0 days and at most {MAX_DAYS}.")
