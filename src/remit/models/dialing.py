"""Reaches a model server: directly or through the environment's proxy, in the clear or over TLS."""

import asyncio
import base64
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

from remit.models.connection import BrokenError, Connection

CONNECT_SECONDS = 8
_PORTS = {"http": 80, "https": 443}
_LEFT_AS_WRITTEN = "/?%:@!$&'()*+,;="


class UnreachableError(Exception):
    """Its text is a sentence to add to the error, or empty."""


class Address:
    def __init__(self, url: str) -> None:
        self._server, proxy = urlsplit(url), proxy_for(url)
        self._proxy = proxy if proxy is None or "://" in proxy else f"http://{proxy}"
        # Connections with the same key are interchangeable.
        self.key = (self._server.scheme, self._server.netloc, self._proxy)

    def head(self, headers: Mapping[str, str]) -> bytes:
        """A POST, up to the value of its Content-Length. The headers must be printable ASCII."""
        server = self._server
        host, target = (
            _authority(server),
            quote(server.path + f"?{server.query}" * bool(server.query), _LEFT_AS_WRITTEN),
        )
        fields = {"Host": host, **headers}
        if self._proxy is not None and server.scheme == "http":
            target, fields = f"http://{host}{target}", fields | _credentials(_parse_proxy(self._proxy))
        lines = {name.lower(): f"{name}: {value}\r\n" for name, value in fields.items()}
        kept = [line for name, line in lines.items() if name not in ("content-length", "transfer-encoding")]
        return f"POST {target} HTTP/1.1\r\n{''.join(kept)}Content-Length: ".encode()

    async def dial(self) -> Connection:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if self._proxy is None:
                    return await _connect(self._server)
                proxy = _parse_proxy(self._proxy)
                return await (_connect(proxy) if self._server.scheme == "http" else _tunnel(proxy, self._server))
        except ssl.SSLCertVerificationError as error:
            raise UnreachableError(" Its certificate is not trusted.") from error
        except ssl.SSLError as error:
            raise UnreachableError(" The TLS handshake failed.") from error
        except (OSError, BrokenError) as error:
            raise UnreachableError(" The way there is through a proxy." * (self._proxy is not None)) from error


def proxy_for(url: str) -> str | None:
    """The environment's proxy, which is never used for this machine."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    with suppress(ValueError):
        if host == "localhost" or ip_address(host).is_loopback:
            return None
    return None if proxy_bypass(host) else getproxies().get(parts.scheme)


async def _connect(place: SplitResult) -> Connection:
    tls = await asyncio.to_thread(_tls) if place.scheme == "https" else None
    loop = asyncio.get_running_loop()
    _, connection = await loop.create_connection(
        Connection, _host(place), place.port or _PORTS[place.scheme], ssl=tls, happy_eyeballs_delay=0.25
    )
    return connection


async def _tunnel(proxy: SplitResult, server: SplitResult) -> Connection:
    target = _authority(server) + ":443" * (server.port is None)
    fields = "".join(f"{name}: {value}\r\n" for name, value in ({"Host": target} | _credentials(proxy)).items())
    tls, outer = await asyncio.to_thread(_tls), await _connect(proxy)
    try:
        await outer.ask(f"CONNECT {target} HTTP/1.1\r\n{fields}\r\n".encode(), CONNECT_SECONDS)
        if outer.status != 200:
            raise UnreachableError(f" The proxy answered {outer.status}.")
        inner, loop = Connection(), asyncio.get_running_loop()
        secured = await loop.start_tls(outer.hand_over(), inner, tls, server_hostname=_host(server))
    except BaseException:
        outer.close()
        raise
    if secured is None:
        raise BrokenError("the tunnel closed at once")
    inner.connection_made(secured)
    return inner


@cache
def _tls() -> ssl.SSLContext:
    """Reading the system's certificates takes a twentieth of a second, so it is done once, and off the loop."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def _parse_proxy(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            return parts
    # The value is not shown, because it may hold a password.
    raise UnreachableError(" The environment's proxy must be an http:// or https:// address.")


def _credentials(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    pair = unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(pair).decode()}"}


def _host(place: SplitResult) -> str:
    try:
        return (place.hostname or "").encode("idna").decode()
    except UnicodeError:
        raise UnreachableError(f" {place.hostname!r} is not a host name.") from None


def _authority(place: SplitResult) -> str:
    host = _host(place)
    return (f"[{host}]" if ":" in host else host) + (f":{place.port}" if place.port else "")
