"""Content-addressed files, kept apart for each tenant."""

import hashlib
import re
from pathlib import Path
from typing import Protocol

from remit.core.canonical import digest_bytes
from remit.core.errors import StorageError, needs_extra
from remit.journal.files import atomic_file


class Shelf(Protocol):
    """Holds bytes by key, and raises OSError."""

    name: str
    shared: bool  # Whether other machines can reach it.

    def write(self, key: str, data: bytes) -> None: ...

    def read(self, key: str) -> bytes: ...

    def delete(self, key: str) -> None: ...


class BlobStore:
    def __init__(self, place: Path | str) -> None:
        """A folder, or a bucket's URL."""
        self.shelf = _Folder(place) if isinstance(place, Path) else _bucket(place)
        self.shared = self.shelf.shared

    def put(self, tenant: str, data: bytes) -> str:
        digest = digest_bytes(data)
        try:
            self.shelf.write(_key(tenant, digest), data)
        except OSError as error:
            raise StorageError(f"Cannot write to {self.shelf.name}: {error.strerror}. Fix that, and resume.") from error
        return digest

    def get(self, tenant: str, digest: str) -> bytes:
        try:
            data = self.shelf.read(_key(tenant, digest))
        except OSError as error:
            raise StorageError(f"Blob {digest} cannot be read: {error.strerror}. Restore it from a backup.") from error
        if digest_bytes(data) != digest:
            raise StorageError(f"Blob {digest} does not match its digest. Restore it from a backup.")
        return data

    def delete(self, tenant: str, digest: str) -> None:
        try:
            self.shelf.delete(_key(tenant, digest))
        except OSError as error:
            raise StorageError(
                f"Cannot delete from {self.shelf.name}: {error.strerror}. Fix that, and repeat."
            ) from error


class _Folder:
    shared = False

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder = folder

    def write(self, key: str, data: bytes) -> None:
        if not (path := self._folder / key).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(path) as file:
                file.write(data)

    def read(self, key: str) -> bytes:
        return (self._folder / key).read_bytes()

    def delete(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)


def _bucket(url: str) -> Shelf:
    with needs_extra("cluster", "REMIT_BLOBS_URL"):
        from remit.journal.buckets import Bucket
    return Bucket(url)


def _key(tenant: str, digest: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise StorageError(f"{digest!r} is not a blob digest.")
    name = digest.removeprefix("sha256:")
    return f"{tenant_folder(tenant)}/{name[:2]}/{name[2:]}"


def tenant_folder(tenant: str) -> str:
    """A tenant's name may hold any character, so its folder is named by a hash."""
    return hashlib.sha256(tenant.encode()).hexdigest()[:24]
