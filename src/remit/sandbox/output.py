"""Reads a command's output as it comes, and keeps its beginning and its end."""

import asyncio
import os
from collections.abc import Callable

from remit.core.redaction import Masker

# Kept beyond each cut until masking is done, so that no cut leaves half of a secret. No secret is longer.
_MARGIN_BYTES = 2**15
_MAX_PIPE_BYTES = 2**20
# A command that is over by then has its pipe read once, at the end, which is much cheaper than watching it.
_UNWATCHED_SECONDS = 0.005


class Capture:
    """A pipe whose `inlet` is given to the command."""

    def __init__(self, limit: int, on_piece: Callable[[bytes], None] | None = None) -> None:
        self._outlet, self.inlet = os.pipe()
        self._limit = limit
        self._on_piece = on_piece
        self._kept = bytearray()
        self._total = 0
        self._loop = asyncio.get_running_loop()
        self._open = True
        os.set_blocking(self._outlet, False)
        self._delay = None if on_piece else self._loop.call_later(_UNWATCHED_SECONDS, self._watch)
        if on_piece:
            self._watch()

    def close(self) -> None:
        """Take what is still in the pipe, without waiting for whoever else may hold it."""
        enough = self._total + _MAX_PIPE_BYTES
        while self._open and self._total < enough and self._read():
            pass
        self._release()

    def text(self, masker: Masker) -> str:
        return shorten(str(masker.mask(self._kept.decode(errors="replace"))), self._limit, self._total)

    def _watch(self) -> None:
        self._delay = None
        self._loop.add_reader(self._outlet, self._read)

    def _read(self) -> bool:
        try:
            piece = os.read(self._outlet, 2**16)
        except BlockingIOError:
            return False
        if not piece:
            self._release()
            return False
        self._total += len(piece)
        self._kept += piece
        half = self._limit // 2 + _MARGIN_BYTES
        if len(self._kept) > 4 * half:
            del self._kept[half:-half]
        if self._on_piece is not None:
            try:
                self._on_piece(piece)
            except BrokenPipeError:  # Nobody reads any more, and the command should learn that too.
                self._release()
        return True

    def _release(self) -> None:
        if self._open:
            self._open = False
            if self._delay is None:
                self._loop.remove_reader(self._outlet)
            else:
                self._delay.cancel()
            os.close(self._outlet)


def shorten(text: str, limit: int, total: int | None = None) -> str:
    data = text.encode()
    if len(data) <= limit:
        return text
    head, tail = (part.decode(errors="ignore") for part in (data[: limit // 2], data[-(limit // 2) :]))
    return f"{head}\n[output cut: {(total or len(data)):,} bytes in all]\n{tail}"
