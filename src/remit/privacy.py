"""Field encryption and the redaction of personal data. Neither needs a run or a server."""

import re
from collections.abc import Callable, Iterable, Iterator

from remit.core.encryption import FieldCipher
from remit.core.errors import UsageError

__all__ = ["FieldCipher", "Redactor"]

_KINDS = {
    "email": r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,4}",
    "iban": r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?",
    "card": r"\d(?:[ -]?\d){12,18}",
    "ssn": r"\d{3}[- ]\d\d[- ]\d{4}",
    "ein": r"\d\d-\d{7}",
    "phone": r"\+\d(?:[ .-]?\d){7,14}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}",
}
_PERSONAL = re.compile("|".join(rf"(?<!\w)(?P<{kind}>{pattern})(?!\w)" for kind, pattern in _KINDS.items()))
# White space that no match can span: inside one, a space always has a digit, a capital or a bracket on each side.
_SAFE_BREAK = re.compile(r"(?s:.*)(?:[^\S ]|(?<![\dA-Z)]) | (?=[^\dA-Z]))")
_SEALED = re.compile(r"\[(\w+):(v1\.\w+\.[\w=-]+)\]")


class Redactor:
    """Replaces email addresses, IBANs, card numbers, phone numbers and US taxpayer ids.

    With a `cipher`, each is kept encrypted in its marker, bound to `scope` (such as a tenant), for `reveal`.
    """

    def __init__(self, cipher: FieldCipher | None = None, scope: str = "") -> None:
        self._cipher = cipher
        self._scope = scope

    def redact(self, text: str) -> str:
        return _PERSONAL.sub(self._marker, text)

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        """As `redact`, however the text is cut up. The end of a piece is held back while it could begin a match."""
        held = ""
        for piece in pieces:
            ready, held = self.split(held + piece)
            if ready:
                yield ready
        if held:
            yield self.redact(held)

    def split(self, text: str) -> tuple[str, str]:
        """For an async stream: what is safe to send, redacted, and what to put before the next piece."""
        safe = _SAFE_BREAK.match(text)
        cut = safe.end() if safe else 0
        return self.redact(text[:cut]), text[cut:]

    def reveal(self, text: str, *, by: str, reason: str, audit: Callable[[dict[str, object]], object]) -> str:
        """`audit` is told first, and if it raises, nothing is revealed."""
        cipher = self._cipher
        if cipher is None:
            raise UsageError("This redactor kept nothing to reveal. Give it a cipher before redacting.")
        audit({"by": by, "reason": reason, "scope": self._scope, "kinds": [kind for kind, _ in _SEALED.findall(text)]})
        return _SEALED.sub(lambda found: cipher.decrypt(found[2], ("pii", self._scope, found[1])).decode(), text)

    def _marker(self, found: re.Match[str]) -> str:
        kind = str(found.lastgroup)
        if kind == "card" and not _passes_luhn(found[0]):  # It may still be shorter numbers side by side.
            return re.sub(_KINDS["ssn"], lambda inner: self._hide("ssn", inner[0]), found[0])
        return self._hide(kind, found[0])

    def _hide(self, kind: str, value: str) -> str:
        if self._cipher is None:
            return f"[{kind}]"
        return f"[{kind}:{self._cipher.encrypt(value.encode(), ('pii', self._scope, kind))}]"


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
