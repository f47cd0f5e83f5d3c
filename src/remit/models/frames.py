"""Splits a reply's bytes into JSON objects. The bytes decide the format, because servers mislabel it."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from remit.models.errors import AttemptError, ReportedError
from remit.models.sse import EventParser

Frame = dict[str, Any]
# Stands for `data: [DONE]`, and for the end of a plain JSON reply. Compare with `is`.
DONE: Frame = {}

_LEADING = b" \t\r\n\xef\xbb\xbf"


class FrameReader:
    """Takes server-sent events, one JSON object, or one object a line, in pieces of any size."""

    def __init__(self) -> None:
        self._events: EventParser | None = None
        self._held: list[bytes] = []
        self._plain = False

    def feed(self, piece: bytes) -> Iterator[Frame]:
        if self._events is None:
            self._held.append(piece)
            if self._plain or not (first := piece.lstrip(_LEADING)[:1]):
                return
            if first in b"{[<":
                self._plain = True
                return
            self._events, piece, self._held = EventParser(), b"".join(self._held), []
        for kind, data in self._events.feed(piece):
            yield from _frames(kind, data)

    def close(self) -> Iterator[Frame]:
        if self._events is not None:
            # The standard drops an event with no blank line after it. One that parses was whole, so it is kept.
            for kind, data in self._events.feed(b"\n\n"):
                try:
                    yield from _frames(kind, data)
                except AttemptError:
                    return
        elif self._plain:
            frames = list(_frames("message", b"".join(self._held).decode("utf-8-sig", "replace")))
            yield from frames
            if len(frames) == 1:
                yield DONE


def _frames(kind: str, data: str) -> Iterator[Frame]:
    if kind == "error":
        raise ReportedError(data)
    if kind == "ping" or not data.strip():
        return
    frame = _parse(data)
    # Some servers leave out the blank line between events.
    for found in [frame] if frame is not None else [_parse(line) for line in data.split("\n") if line.strip()]:
        if found is None:
            raise AttemptError("bad_reply", f"The reply is not a JSON object: {data[:200]!r}")
        if found.get("error") or "error" in (found.get("type"), found.get("object")):
            raise ReportedError(found)
        yield found


def _parse(text: str) -> Frame | None:
    if text.strip() == "[DONE]":
        return DONE
    try:
        # The faster parser refuses half of a surrogate pair, which a delta may end with.
        frame = json.loads(text) if "\\u" in text else from_json(text)
    except (ValueError, RecursionError):
        return None
    return frame if isinstance(frame, dict) else None
