"""One HTTP/1.1 connection to a model server, carrying one exchange at a time. llhttp parses what comes back.

This is all the HTTP that a model needs. A general client makes each step a fifth dearer, and start-up a quarter slower.
"""

import asyncio
import math
import select
from typing import cast

import httptools

MAX_HEAD_BYTES = 2**18


class BrokenError(Exception):
    """The connection ended before the response did, or the response is not HTTP."""


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.status = 0  # Until the response's head is whole.
        self.headers: dict[str, str] = {}  # By lower-case name.
        self._loop = asyncio.get_running_loop()
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        # These are dangerous to a server that passes messages on. Here they only forgive a careless server.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._framing_bytes = 0  # Since the last piece of the body. The parser holds on to them.
        self._pieces: list[bytes] = []
        self._whole = True
        self._keep_alive = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._patience = self._deadline = self._alarm = math.inf

    @property
    def reusable(self) -> bool:
        is_open = self._error is None and not self._transport.is_closing()
        return is_open and self._whole and self._keep_alive and self._loop.time() < self._deadline

    @property
    def drained(self) -> bool:
        return self._whole and not self._pieces

    def has_news(self) -> bool:
        """Whether the server has hung up, or spoken, since the loop last looked. A busy run may not let it look."""
        if not hasattr(select, "poll"):
            return False
        watch = select.poll()
        watch.register(self._transport.get_extra_info("socket"), select.POLLIN)
        return bool(watch.poll(0))

    async def ask(self, request: bytes, patience: float) -> None:
        """Returns once `status` and `headers` are set."""
        self.status, self.headers, self._framing_bytes, self._pieces, self._whole = 0, {}, 0, [], False
        self.give_up_after(patience)
        if self._error is None:
            self._transport.write(request)
        while not self.status:
            await self._wait()

    async def read(self) -> bytes:
        """As much of the body as has arrived, or nothing at its end."""
        while not (self._pieces or self._whole):
            await self._wait()
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def give_up_after(self, silent_seconds: float) -> None:
        """One timer serves many exchanges, because setting and cancelling one for each is slow."""
        self._patience, self._deadline = silent_seconds, self._loop.time() + silent_seconds
        if self._deadline < self._alarm and self._error is None:
            self._set_alarm()

    def hand_over(self) -> asyncio.Transport:
        """Let go of the transport, for a tunnel through it."""
        self._end(BrokenError("it became a tunnel"))
        return self._transport

    def close(self, error: Exception | None = None) -> None:
        self._end(error or BrokenError("it was closed"))
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._deadline = self._loop.time() + self._patience
        self._framing_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close(BrokenError("the reply is not valid HTTP"))
        if self._framing_bytes > MAX_HEAD_BYTES:
            self.close(BrokenError(f"the reply's headers passed {MAX_HEAD_BYTES // 2**10} KiB"))
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        framed = "content-length" in self.headers or "chunked" in self.headers.get("transfer-encoding", "").lower()
        if self.status and not framed and exc is None and self._error is None:
            self._whole = True  # Closing is how such a body ends.
        self._end(BrokenError(str(exc or "") or "the server closed it early"))

    def on_message_begin(self) -> None:
        if self._whole:  # It must never be taken for the answer to the next request.
            raise BrokenError("nobody asked for this response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # The others are trailers.
            self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._keep_alive = status, self._parser.should_keep_alive()
        else:  # An interim response, such as 100 Continue.
            self.headers = {}

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._framing_bytes = 0

    def on_message_complete(self) -> None:
        self._whole = self.status != 0

    def _wait(self) -> asyncio.Future[None]:
        if self._error is not None:
            raise self._error
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _set_alarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._alarm, self._timer = self._deadline, self._loop.call_at(self._deadline, self._check_silence)

    def _check_silence(self) -> None:
        if self._deadline > self._alarm:
            self._set_alarm()
        else:
            self.close(TimeoutError())

    def _end(self, error: Exception) -> None:
        self._error, self._parser = self._error or error, None
        if self._timer is not None:
            self._timer.cancel()
        self._wake()
