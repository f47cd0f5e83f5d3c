"""Fetches a profile or a resource: over HTTPS only, within a size and a time."""

import os
import re
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from remit.core.errors import UsageError
from remit.profiles.profile import MAX_FILE_BYTES

_SECONDS = 30
_GITHUB = re.compile(r"github:(?P<repository>[\w.-]+/[\w.-]+)/(?P<path>[^@]+)(@(?P<ref>.+))?")


def url_of(reference: str) -> str:
    if not reference.startswith("github:"):
        return reference
    if (found := _GITHUB.fullmatch(reference)) is None:
        raise UsageError(f"{reference!r:.200} is not of the form github:owner/repo/path@ref. Correct it.")
    return github_url(found["repository"], found["path"], found["ref"])


def github_url(repository: str, path: str, ref: str | None) -> str:
    place = f"{repository}/{ref or 'HEAD'}/{path.strip('/')}"
    if ".." in place.split("/"):
        raise UsageError(f"{place!r:.200} leads out of its repository. Take out the `..`.")
    return f"{os.environ.get('REMIT_GITHUB_URL', 'https://raw.githubusercontent.com').rstrip('/')}/{quote(place)}"


def fetch(url: str) -> bytes:
    try:
        _check(url)
        with build_opener(_Redirects).open(Request(url, headers={"User-Agent": "remit"}), timeout=_SECONDS) as reply:
            data, deadline = bytearray(), time.monotonic() + _SECONDS
            while piece := reply.read1(2**16):
                data += piece
                if len(data) > MAX_FILE_BYTES or time.monotonic() > deadline:
                    raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB, or takes over {_SECONDS} s")
            if reply.length:
                raise ValueError("the reply was cut short")
            return bytes(data)
    except HTTPError as error:
        raise UsageError(f"{url} answered {error.code}. Check the address, and that the file is public.") from None
    except (OSError, ValueError, HTTPException) as error:
        raise UsageError(f"Cannot fetch {url}: {getattr(error, 'reason', error)}. Check the address.") from None


def _check(url: str) -> None:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise UsageError("The address holds a user name or a password, which would be recorded. Download the file.")
    if parts.scheme != "https":
        raise UsageError(f"{url} is not an https:// address, so anyone on the way could change it. Use one.")


class _Redirects(HTTPRedirectHandler):
    def redirect_request(self, request: Request, *details: Any) -> Request | None:
        _check(details[-1])
        return super().redirect_request(request, *details)
