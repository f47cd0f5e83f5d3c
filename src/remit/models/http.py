"""Posts to a model server, and hands the frames of its reply to a reader."""

import asyncio
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from remit.models.connection import BrokenError, Connection
from remit.models.dialect import Reader
from remit.models.dialing import CONNECT_SECONDS, Address, UnreachableError
from remit.models.endpoint import Endpoint
from remit.models.errors import AttemptError, ReportedError
from remit.models.frames import FrameReader
from remit.models.pool import Pool, shared_pool

MAX_REPLY_BYTES = 64 * 2**20
# How long a server may take to close a reply that it has said is over. Waiting keeps the connection usable.
_LINGER_SECONDS = 1
_USUAL = {"Content-Type": "application/json", "User-Agent": "remit", "Accept": "*/*", "Accept-Encoding": "identity"}


@dataclass
class Exchange:
    # Whether the server may have done work that it will charge for.
    billable: bool = False


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._address = Address(endpoint.url)
        self._usual_head = b""
        self._pool = Pool()

    async def post(
        self, body: bytes, reader: Reader, exchange: Exchange, headers: Mapping[str, str] | None = None
    ) -> None:
        endpoint, blame = self._endpoint, self._endpoint.blame
        pool, address = shared_pool() or self._pool, self._address
        try:
            head = self._head(headers) if headers or not self._usual_head else self._usual_head
            connection = pool.take(address.key) or await address.dial()
        except UnreachableError as cause:
            step = f"Check that the server is up, and that {blame.url_setting} is right."
            raise AttemptError("unreachable", f"Cannot reach the model at {blame.host}.{cause} {step}") from cause
        exchange.billable = True
        try:
            try:
                await connection.ask(b"%b%d\r\n\r\n%b" % (head, len(body), body), endpoint.idle_seconds)
                if connection.status != 200:
                    exchange.billable = False
                    raise blame.complaint(connection.status, await _excerpt(connection), connection.headers)
                await _read(connection, reader)
            except BaseException:
                connection.close()
                raise
        except ReportedError as error:
            exchange.billable = reader.has_begun
            raise blame.complaint(200, error.body, {}) from None
        except TimeoutError as error:
            step = "If it needs longer, raise the provider's idle_seconds in config.toml."
            raise AttemptError("timeout", f"{blame.host} was silent for {endpoint.idle_seconds:g} s. {step}") from error
        except (BrokenError, zlib.error) as error:
            exchange.billable = reader.has_begun
            raise AttemptError("broken_stream", f"The connection to {blame.host} broke: {error}.") from error
        pool.keep(address.key, connection)

    async def aclose(self) -> None:
        pool, self._pool = self._pool, Pool()
        await pool.aclose()

    def _head(self, more: Mapping[str, str] | None) -> bytes:
        headers = {**_USUAL, **self._endpoint.headers, **(more or {})}
        for name, value in headers.items():
            if not ((line := name + value).isascii() and line.isprintable()):  # A line break would start a header.
                raise AttemptError("bad_request", f"The header {name!r} must be printable ASCII.", retry=False)
        head = self._address.head(headers)
        if not more:
            self._usual_head = head
        return head


async def _read(connection: Connection, reader: Reader) -> None:
    frames, inflater, size = FrameReader(), _inflater(connection), 0
    while not reader.done and (piece := await connection.read()):
        size += len(piece)
        if inflater is not None and size <= MAX_REPLY_BYTES:
            size += len(piece := inflater.decompress(piece, MAX_REPLY_BYTES + 1 - size))
        if size > MAX_REPLY_BYTES:
            raise AttemptError("too_large", f"The reply passed {MAX_REPLY_BYTES // 2**20} MiB.", retry=False)
        reader.read(frames.feed(piece))
    if not reader.done:
        reader.read(frames.close())
    elif not connection.drained:
        with suppress(TimeoutError, BrokenError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await connection.read():
                    pass


async def _excerpt(connection: Connection) -> str:
    body, inflater = b"", _inflater(connection)
    with suppress(TimeoutError, BrokenError, zlib.error):
        async with asyncio.timeout(CONNECT_SECONDS):
            while len(body) < 2**16 and (piece := await connection.read()):
                body += piece if inflater is None else inflater.decompress(piece, 2**16)
    return body.decode(errors="replace")


def _inflater(connection: Connection) -> "zlib._Decompress | None":
    """For a gateway that compresses, though it was asked not to."""
    compressed = connection.headers.get("content-encoding", "").strip().lower() in ("gzip", "deflate")
    return zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None
