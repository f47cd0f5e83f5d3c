"""Secrets, encrypted at rest. Each one is masked in all that is recorded, whether or not a run was given it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, Row, select

from remit.core.canonical import clean_text
from remit.core.errors import NotFoundError, StorageError, UsageError
from remit.core.ids import iso_time, now_ms
from remit.core.redaction import MIN_SECRET_LENGTH
from remit.journal.field_keys import field_cipher
from remit.journal.journal import Journal
from remit.journal.prepared import Query
from remit.journal.schema import secrets

MAX_SECRET_BYTES = 2**15
_ALL = Query(select(secrets).order_by(secrets.c.name))


class Secrets:
    def __init__(self, journal: Journal, keys: Path) -> None:
        self._journal = journal
        self._keys = keys

    def set(self, tenant: str, name: str, value: str) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
            raise UsageError("A secret's name becomes an environment variable. Use letters, digits and _.")
        if len(value) < MIN_SECRET_LENGTH:
            cause = f"A secret needs {MIN_SECRET_LENGTH} characters: a shorter one cannot be told from ordinary text"
            raise UsageError(f"{cause}, so it could not be masked. Use a longer one.")
        if "\0" in value or clean_text(value) != value or len(value.encode()) > MAX_SECRET_BYTES:
            raise UsageError(f"A secret is text of at most {MAX_SECRET_BYTES // 1024} KiB. Encode a file as base64.")
        stored = field_cipher(self._keys).encrypt(value.encode(), ("secrets", tenant, name))

        def replace(connection: Connection) -> None:
            connection.execute(secrets.delete().filter_by(tenant=tenant, name=name))
            connection.execute(secrets.insert(), {"tenant": tenant, "name": name, "value": stored, "set_at": now_ms()})

        self._journal.database.write(replace)
        self._journal.masker.add(name, value)

    def delete(self, tenant: str, name: str) -> None:
        removal = secrets.delete().filter_by(tenant=tenant, name=name)
        if not self._journal.database.write(lambda connection: connection.execute(removal).rowcount):
            raise NotFoundError(f"There is no secret {name}. `remit secret list` shows the names.")

    def find(self, tenant: str, name: str) -> str | None:
        row = self._row(tenant, name)
        return None if row is None else self._open(row)

    def swap(self, tenant: str, name: str, expected: str | None, value: str | None) -> bool:
        """Replace a token that a server has renewed, unless someone else has. None stands for no secret."""
        row = self._row(tenant, name)
        if (row and self._open(row)) != expected:
            return False
        as_read = {"tenant": tenant, "name": name, "value": row and row.value}
        change: Executable = secrets.delete().filter_by(**as_read)
        if value is not None:
            self._journal.masker.add(name, value)
            stored = field_cipher(self._keys).encrypt(value.encode(), ("secrets", tenant, name))
            new = as_read | {"value": stored, "set_at": now_ms()}
            change = secrets.insert().values(new) if row is None else secrets.update().filter_by(**as_read).values(new)

        def apply(connection: Connection) -> bool:
            taken = row is None and connection.scalar(select(secrets.c.name).filter_by(tenant=tenant, name=name))
            return not taken and connection.execute(change).rowcount != 0

        return self._journal.database.write(apply)

    def describe(self, tenant: str) -> list[dict[str, str]]:
        return [{"name": row.name, "set_at": iso_time(row.set_at)} for row in self._rows() if row.tenant == tenant]

    def values(self, tenant: str, names: Sequence[str]) -> dict[str, str]:
        rows = {row.name: row for row in self._rows() if row.tenant == tenant} if names else {}
        if missing := [name for name in names if name not in rows]:
            raise UsageError(f"The profile names a secret that is not set. Run: remit secret set {missing[0]}")
        return {name: self._open(rows[name]) for name in names}

    def mask_all(self) -> None:
        """Teach the journal's masker every secret. One that cannot be decrypted reaches no sandbox either."""
        for row in self._rows():
            with suppress(StorageError):
                self._open(row)

    def rotate(self) -> str:
        """Encrypt every secret under a new key, and return its id."""
        cipher = field_cipher(self._keys, rotate=True)

        def encrypt_again(connection: Connection) -> None:
            for row in _ALL.rows(connection):
                field = ("secrets", row.tenant, row.name)
                value = cipher.encrypt(cipher.decrypt(row.value, field), field)
                connection.execute(secrets.update().filter_by(tenant=row.tenant, name=row.name).values(value=value))

        self._journal.database.write(encrypt_again)
        return cipher.key_id

    def _open(self, row: Row[Any]) -> str:
        value = field_cipher(self._keys).decrypt(row.value, ("secrets", row.tenant, row.name)).decode()
        self._journal.masker.add(row.name, value)
        return value

    def _row(self, tenant: str, name: str) -> Row[Any] | None:
        with self._journal.database.read() as connection:
            return connection.execute(select(secrets).filter_by(tenant=tenant, name=name)).first()

    def _rows(self) -> Sequence[Row[Any]]:
        return self._journal.database.rows(_ALL)
