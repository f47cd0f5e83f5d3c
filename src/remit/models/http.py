"""Posts to a model server, and yields the JSON frames of its reply, streamed or not."""

import json
import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from remit.core.canonical import clean_text
from remit.models.errors import AttemptError
from remit.models.sse import EventParser

MAX_REPLY_BYTES = 64 * 2**20
_TOO_LONG = re.compile(r"context.(length|size|window)|prompt is too long", re.IGNORECASE)
DONE: dict[str, Any] = {}


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: dict[str, str]
    # The settings to name when something is wrong.
    url_setting: str
    key_setting: str
    idle_seconds: float = 300

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._session: aiohttp.ClientSession | None = None

    async def frames(self, body: bytes) -> AsyncGenerator[dict[str, Any], None]:
        """Yields `DONE` itself where the server marks the end."""
        endpoint = self.endpoint
        if self._session is None:
            timeout = aiohttp.ClientTimeout(sock_connect=8, sock_read=endpoint.idle_seconds)
            headers = {"Content-Type": "application/json", **endpoint.headers}
            self._session = aiohttp.ClientSession(timeout=timeout, headers=headers)
        try:
            async with self._session.post(endpoint.url, data=body, allow_redirects=False) as response:
                if response.status != 200:
                    raise self._refusal(response, await response.content.read(2**16))
                async for frame in self._read(response):
                    yield frame
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            step = f"Check that the server is up, and that {endpoint.url_setting} is right."
            raise AttemptError("unreachable", f"Cannot reach the model at {endpoint.host}. {step}") from error
        except TimeoutError as error:
            raise AttemptError("timeout", f"{endpoint.host} was silent for {endpoint.idle_seconds:g} s.") from error
        except aiohttp.ClientError as error:
            raise AttemptError("broken_stream", f"The connection to {endpoint.host} broke: {error}.") from error

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _read(self, response: aiohttp.ClientResponse) -> AsyncGenerator[dict[str, Any], None]:
        parser, plain, size = EventParser(), [], 0
        async for piece in response.content.iter_any():
            size += len(piece)
            if size > MAX_REPLY_BYTES:
                raise AttemptError("too_large", f"The reply passed {MAX_REPLY_BYTES // 2**20} MiB.", retry=False)
            if response.content_type == "application/json":
                plain.append(piece)
                continue
            for kind, data in parser.feed(piece):
                if data.strip():
                    yield self._frame(data, failed=kind == "error")
        if plain:
            yield self._frame(b"".join(plain).decode(errors="replace"), failed=False)
            yield DONE

    def _frame(self, data: str, *, failed: bool) -> dict[str, Any]:
        if data.strip() == "[DONE]":
            return DONE
        try:
            frame = json.loads(data)
        except (ValueError, RecursionError):
            frame = None
        if failed or (isinstance(frame, dict) and frame.get("error")):
            raise AttemptError("server_error", f"{self.endpoint.host} reported an error: {_error_text(data)}")
        if not isinstance(frame, dict):
            raise AttemptError("bad_reply", f"{self.endpoint.host} sent something that is not JSON: {data[:200]!r}")
        return frame

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> AttemptError:
        endpoint, status = self.endpoint, response.status
        said = f"{endpoint.host} answered {status}: {_error_text(body.decode(errors='replace'))}"
        if status in (401, 403):
            return AttemptError("authentication", f"{said} Check {endpoint.key_setting}.", retry=False)
        if status in (400, 413) and _TOO_LONG.search(said):
            return AttemptError("context_length", said, retry=False)
        if status in (408, 409, 429) or status >= 500:
            wait = response.headers.get("Retry-After", "")
            code = "rate_limited" if status == 429 else "server_error"
            return AttemptError(code, said, retry_after=float(wait) if wait.isdecimal() else None)
        return AttemptError("bad_request", f"{said} Check the model's name and {endpoint.url_setting}.", retry=False)


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)
        error = error.get("error", error)
        body = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, AttributeError, RecursionError):
        pass
    return clean_text(" ".join(body.split())[:500]).rstrip(".") + "."
