"""Posts to a model server, and hands the frames of its reply to a reader."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from remit.models.dialect import Reader
from remit.models.endpoint import Endpoint
from remit.models.errors import AttemptError, ReportedError
from remit.models.frames import FrameReader

MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 8
# How long a server may take to close a reply that it has said is over. Waiting keeps the connection usable.
_LINGER_SECONDS = 1
_shared: dict[asyncio.AbstractEventLoop, aiohttp.BaseConnector] = {}


@dataclass
class Exchange:
    # Whether the server may have done work that it will charge for.
    billable: bool = False


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._url = URL(endpoint.url)
        self._session: aiohttp.ClientSession | None = None

    async def post(
        self, body: bytes, reader: Reader, exchange: Exchange, headers: Mapping[str, str] | None = None
    ) -> None:
        endpoint, blame = self._endpoint, self._endpoint.blame
        exchange.billable = True
        try:
            async with self._open().post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    exchange.billable = False
                    raise blame.complaint(response.status, await _excerpt(response), response.headers)
                await _read(response.content, reader)
        except ReportedError as error:
            exchange.billable = reader.has_begun
            raise blame.complaint(200, error.body, {}) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            exchange.billable = False
            cause = " Its certificate is not trusted." if isinstance(error, aiohttp.ClientSSLError) else ""
            step = f"Check that the server is up, and that {blame.url_setting} is right."
            raise AttemptError("unreachable", f"Cannot reach the model at {blame.host}.{cause} {step}") from error
        except TimeoutError as error:
            step = "If it needs longer, raise the provider's idle_seconds in config.toml."
            raise AttemptError("timeout", f"{blame.host} was silent for {endpoint.idle_seconds:g} s. {step}") from error
        except aiohttp.ClientError as error:
            exchange.billable = reader.has_begun
            raise AttemptError("broken_stream", f"The connection to {blame.host} broke: {error}.") from error

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            endpoint = self._endpoint
            self._session = aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=endpoint.idle_seconds),
                headers={"Content-Type": "application/json", "User-Agent": "remit", **endpoint.headers},
                cookie_jar=aiohttp.DummyCookieJar(),
                connector=(shared := _shared.get(asyncio.get_running_loop())),
                connector_owner=shared is None,
                proxy=proxy_for(endpoint.url),
            )
        return self._session


@asynccontextmanager
async def shared_connections() -> AsyncIterator[None]:
    """Meanwhile, the runs on this event loop reuse each other's connections, and so save a handshake each."""
    loop = asyncio.get_running_loop()
    async with aiohttp.TCPConnector(limit=0) as connector:
        first = _shared.setdefault(loop, connector) is connector
        try:
            yield
        finally:
            if first:
                del _shared[loop]


def proxy_for(url: str) -> str | None:
    """The environment's proxy. Read once, because aiohttp's own look-up costs a thread hop at every request."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    with suppress(ValueError):
        if host == "localhost" or ip_address(host).is_loopback:
            return None
    return None if proxy_bypass(host) else getproxies().get(parts.scheme)


async def _read(content: aiohttp.StreamReader, reader: Reader) -> None:
    frames, size = FrameReader(), 0
    while not reader.done and (piece := await content.readany()):
        size += len(piece)
        if size > MAX_REPLY_BYTES:
            raise AttemptError("too_large", f"The reply passed {MAX_REPLY_BYTES // 2**20} MiB.", retry=False)
        reader.read(frames.feed(piece))
    if not reader.done:
        reader.read(frames.close())
    elif not content.at_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await content.readany():
                    pass


async def _excerpt(response: aiohttp.ClientResponse) -> str:
    body = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(_CONNECT_SECONDS):
            while len(body) < 2**16 and (piece := await response.content.readany()):
                body += piece
    return body.decode(errors="replace")
