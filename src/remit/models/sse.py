"""Server-sent events, as the WHATWG standard frames them."""

from codecs import BOM_UTF8


class EventParser:
    """Takes bytes in any pieces, and returns each event's `(type, data)` once it is complete."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._at_start = True
        self._after_cr = False
        self._type = b""
        self._data: list[bytes] = []

    def feed(self, piece: bytes) -> list[tuple[str, str]]:
        events = []
        for line in self._lines(piece):
            if not line:
                if self._data:
                    kind, data = self._type or b"message", b"\n".join(self._data)
                    events.append((kind.decode(errors="replace"), data.decode(errors="replace")))
                self._type, self._data = b"", []
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._type = value.removeprefix(b" ")
            elif field == b"error":  # Not in the standard, but older llama.cpp servers send it.
                events.append(("error", value.removeprefix(b" ").decode(errors="replace")))
        return events

    def _lines(self, piece: bytes) -> list[bytes]:
        """No character holds the byte of a line break, so a whole line never ends inside one."""
        if not piece:
            return []
        unread = piece.removeprefix(b"\n") if self._after_cr else piece
        self._after_cr = piece.endswith(b"\r")
        lines = unread.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        rest = lines.pop()
        if lines:
            lines[0], self._partial = b"".join([*self._partial, lines[0]]), []
            if self._at_start:
                lines[0], self._at_start = lines[0].removeprefix(BOM_UTF8), False
        self._partial.append(rest)
        return lines
