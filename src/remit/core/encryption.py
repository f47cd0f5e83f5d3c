"""AES-256-GCM for one stored field. A value opens only in the field that it was written for."""

import base64
import hashlib
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.core.canonical import canonical
from remit.core.errors import StorageError

KEY_BYTES = 32
_VERSION = "v1"
_NONCE_BYTES = 12


class FieldCipher:
    """The first key encrypts, and any of them decrypts. A `field` is a path such as (table, tenant, row, column)."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        if not keys or any(len(key) != KEY_BYTES for key in keys):
            raise ValueError(f"it needs at least one key, of {KEY_BYTES} bytes each")
        self._keys = {hashlib.sha256(b"remit field key " + key).hexdigest()[:16]: AESGCM(key) for key in keys}
        self.key_id = next(iter(self._keys))

    def encrypt(self, value: bytes, field: Sequence[str]) -> str:
        """Returns `v1.<key id>.<nonce and ciphertext>`."""
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._keys[self.key_id].encrypt(nonce, value, canonical([_VERSION, self.key_id, *field]))
        return f"{_VERSION}.{self.key_id}.{base64.urlsafe_b64encode(nonce + sealed).decode()}"

    def decrypt(self, stored: str, field: Sequence[str]) -> bytes:
        name = "/".join(field)
        try:
            version, key, text = stored.split(".")
            if key not in self._keys:
                raise StorageError(f"{name} is encrypted with key {key}, which is not here. Restore it from a backup.")
            data = base64.urlsafe_b64decode(text)
            return self._keys[key].decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], canonical([version, key, *field]))
        except (ValueError, InvalidTag):
            raise StorageError(f"{name} was altered, or belongs to another field. Store it again.") from None
