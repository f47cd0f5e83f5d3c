"""Which hosts and addresses may be reached. Nothing here resolves a name or opens a connection."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

Access = Literal["allow", "download"]
Address = IPv4Address | IPv6Address

_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([0-9]{1,5}))?")
_WEB_PORTS = (80, 443)
_NAT64, _GLOBAL_UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
# Not public, though some versions of Python say so. The last is Azure's address for its own host.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))


def normalise_host(host: str) -> str:
    """The one spelling of a name or an address. Raises ValueError for what resolvers might read differently."""
    if ":" in host and "%" not in host:
        address = IPv6Address(host[1:-1] if host.startswith("[") and host.endswith("]") else host)
        return str(address.ipv4_mapped or address)
    try:
        name = (host if host.isascii() else host.encode("idna").decode()).lower().removesuffix(".")
    except UnicodeError:
        name = ""
    labels = name.split(".")
    if len(name) > 253 or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError(f"{host!r:.80} is not a host name")
    # A resolver would take 127.1 or 0x7f000001 for an address, so only the dotted form passes.
    return str(IPv4Address(name)) if _NUMBER.fullmatch(labels[-1]) else name


def split_authority(authority: str) -> tuple[str, int | None]:
    """`host[:port]` as a normalised host and a port. Raises ValueError."""
    parts = _AUTHORITY.fullmatch(authority)
    if parts is None or not 0 < int(parts[2] or 1) < 65536:
        raise ValueError(f"{authority!r:.80} is not a host with an optional port")
    return normalise_host(parts[1]), int(parts[2]) if parts[2] else None


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(int(address) & 0xFFFFFFFF))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


@dataclass(frozen=True)
class HostRule:
    """`example.com`, `*.example.com` (its subdomains) or an address. With no port, it means 80 and 443."""

    host: str
    port: int | None
    subdomains: bool

    @classmethod
    def parse(cls, text: str) -> "HostRule":
        try:
            host, port = split_authority(text.removeprefix("*."))
            if text.startswith("*.") and as_address(host):
                raise ValueError
        except ValueError:
            raise ValueError(f"{text!r:.80} is not a host; write example.com, *.example.com or HOST:PORT") from None
        return cls(host, port, text.startswith("*."))

    def matches(self, host: str, port: int) -> bool:
        named = host.endswith(f".{self.host}") if self.subdomains else host == self.host
        return named and port in ((self.port,) if self.port else _WEB_PORTS)


class NetworkPolicy:
    """A profile's `network`. Its methods take normalised hosts."""

    def __init__(self, allow: Iterable[str] = (), download: Iterable[str] = ()) -> None:
        self._rules: list[tuple[HostRule, Access]] = [(HostRule.parse(text), "allow") for text in allow]
        self._rules += [(HostRule.parse(text), "download") for text in download]

    def __bool__(self) -> bool:
        return bool(self._rules)

    @property
    def lists_loopback(self) -> bool:
        return any(rule.host in ("localhost", "::1", "127.0.0.1") for rule, _ in self._rules)

    def access(self, host: str, port: int) -> Access | None:
        return next((access for rule, access in self._rules if rule.matches(host, port)), None)

    def refusal(self, method: str, host: str, port: int, path: str = "") -> str | None:
        """Why this request may not be made, if it may not. What goes through a tunnel cannot be seen."""
        access = self.access(host, port)
        if access is None:
            return f"{host}:{port} is not listed in the profile's network"
        fetches = method in ("GET", "HEAD", "CONNECT") or (method == "POST" and path.endswith("/git-upload-pack"))
        return None if fetches or access == "allow" else f"{host} is listed for downloads only"

    def permits_address(self, host: str, port: int, address: Address) -> bool:
        """A listed name may lead to a private address only if that address is listed too."""
        if host == "localhost" and address.is_loopback:
            return self.access(host, port) is not None
        return is_public(address) or self.access(normalise_host(str(address).partition("%")[0]), port) is not None
