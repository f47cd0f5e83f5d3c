"""The host's end of a socket to the guest. A command can reach the guest, so nothing read here is trusted."""

import asyncio
import json
import marshal
import socket
import struct
from collections.abc import Sequence
from typing import Any

MAX_DATA_BYTES = 256 * 2**20


class ChannelLostError(Exception):
    """The other end is gone, or sent something that the guest never would."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._buffer = bytearray()
        self._loop = asyncio.get_running_loop()

    async def send(self, message: dict[str, Any], data: bytes = b"", descriptors: Sequence[int] = ()) -> None:
        text = marshal.dumps(message)
        whole = struct.pack("!II", len(text), len(data)) + text + data
        try:
            sent = socket.send_fds(self._socket, [whole], descriptors) if descriptors else 0
            if sent < len(whole):
                await self._loop.sock_sendall(self._socket, memoryview(whole)[sent:])
        except OSError:
            raise ChannelLostError from None

    async def receive(self) -> tuple[dict[str, Any], bytes]:
        try:
            size, extra = struct.unpack("!II", await self._read(8))
            message = json.loads(await self._read(size))
            if not isinstance(message, dict):
                raise ValueError
            return message, await self._read(extra)
        except (OSError, ValueError, RecursionError):
            raise ChannelLostError from None

    def is_open(self) -> bool:
        """For an idle channel, on which nothing is due."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        self._socket.close()

    async def _read(self, size: int) -> bytes:
        if size > MAX_DATA_BYTES:
            raise ValueError
        while len(self._buffer) < size:
            if not (piece := await self._loop.sock_recv(self._socket, 2**16)):
                raise ValueError
            self._buffer += piece
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken
