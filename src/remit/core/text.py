"""Text as people save it, and as they should see it."""

import codecs
import unicodedata

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Letters and marks that draw nothing, although Unicode does not class them as format characters.
_BLANKS = frozenset(map(chr, [0x34F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xE0100, 0xE01F0)]))


def decode_file(data: bytes) -> str:
    """Decode UTF-8, or the UTF-16 and UTF-32 that Windows tools write. Raises UnicodeDecodeError."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    return data.decode("utf-8-sig")


def visible(text: str) -> str:
    """Spell out control, bidirectional and invisible characters, so that they cannot disguise the rest."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _hides(char) else char for char in text)


def _hides(char: str) -> bool:
    return char in _BLANKS or (char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp"))
