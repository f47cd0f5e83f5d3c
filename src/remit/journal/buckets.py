"""Blobs in S3, or in anything that speaks its protocol. The usual AWS_ variables say where and as whom."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import S3Store

from remit.core.errors import UsageError


class Bucket:
    shared = True

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "s3" or not parts.hostname or parts.username or parts.query:
            raise UsageError("REMIT_BLOBS_URL cannot be used. Write it as s3://BUCKET or s3://BUCKET/PREFIX.")
        self.name = url
        with _as_os_errors():
            patience = timedelta(seconds=20)
            self._store = S3Store(parts.netloc, prefix=parts.path.strip("/"), retry_config={"retry_timeout": patience})

    def write(self, key: str, data: bytes) -> None:
        with _as_os_errors():
            self._store.put(key, data)

    def read(self, key: str) -> bytes:
        with _as_os_errors():
            return bytes(self._store.get(key).bytes())

    def delete(self, key: str) -> None:
        with _as_os_errors():
            self._store.delete(key)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise OSError(0, str(error).partition("\n")[0][:300]) from None
