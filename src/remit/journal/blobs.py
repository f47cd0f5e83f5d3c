"""Content-addressed files, kept apart for each tenant."""

import hashlib
import re
from pathlib import Path

from remit.core.canonical import digest_bytes
from remit.core.errors import StorageError
from remit.journal.files import atomic_file


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, tenant: str, data: bytes) -> str:
        digest = digest_bytes(data)
        path = self._path(tenant, digest)
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_file(path) as file:
                    file.write(data)
        except OSError as error:
            raise StorageError(f"Cannot write to {self._folder}: {error.strerror}. Fix that, and resume.") from error
        return digest

    def get(self, tenant: str, digest: str) -> bytes:
        try:
            data = self._path(tenant, digest).read_bytes()
        except OSError as error:
            raise StorageError(f"Blob {digest} cannot be read: {error.strerror}. Restore it from a backup.") from error
        if digest_bytes(data) != digest:
            raise StorageError(f"Blob {digest} does not match its digest. Restore it from a backup.")
        return data

    def delete(self, tenant: str, digest: str) -> None:
        self._path(tenant, digest).unlink(missing_ok=True)

    def _path(self, tenant: str, digest: str) -> Path:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
            raise StorageError(f"{digest!r} is not a blob digest.")
        name = digest.removeprefix("sha256:")
        return self._folder / tenant_folder(tenant) / name[:2] / name[2:]


def tenant_folder(tenant: str) -> str:
    """A tenant's name may hold any character, so its folder is named by a hash."""
    return hashlib.sha256(tenant.encode()).hexdigest()[:24]
