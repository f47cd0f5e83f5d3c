"""Server-sent events, as the WHATWG standard frames them."""

import codecs


class EventParser:
    """Takes bytes in any pieces, and returns each event's `(type, data)` once it is complete."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial: list[str] = []
        self._after_cr = False
        self._type = ""
        self._data: list[str] = []

    def feed(self, piece: bytes) -> list[tuple[str, str]]:
        text = self._decoder.decode(piece)
        if not text:
            return []
        skip = self._after_cr and text[0] == "\n"
        self._after_cr = text[-1] == "\r"
        *lines, rest = (text[1:] if skip else text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0], self._partial = "".join([*self._partial, lines[0]]), []
        self._partial.append(rest)
        return [event for line in lines if (event := self._take(line))]

    def _take(self, line: str) -> tuple[str, str] | None:
        if not line:
            event = (self._type or "message", "\n".join(self._data)) if self._data else None
            self._type, self._data = "", []
            return event
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "data":
            self._data.append(value)
        elif field == "event":
            self._type = value
        elif field == "error":  # Not in the standard, but older llama.cpp servers send it.
            return "error", value
        return None
