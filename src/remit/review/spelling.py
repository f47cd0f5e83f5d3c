"""Mends the small slips that OCR makes in a form's labels. Figures are never touched."""

import re
from dataclasses import replace
from difflib import get_close_matches

from remit.review.kinds import Kinds
from remit.review.layout import Line, Page

_WORD = re.compile(r"[A-Za-z]{4,}")
# Whole words that the built-in patterns spell only in part.
_COMMON = ("federal", "withheld", "other", "compensation", "employee", "employer", "recipient", "statement")


def respelled(page: Page, kinds: Kinds) -> Page:
    if not page.scanned:
        return page
    forms = [kind for kind in kinds.values() if not kind.main_field.is_sum]
    labels = " ".join(rule.label for kind in forms for rule in kind.fields.values())
    known = sorted({*_COMMON, *_WORD.findall(re.sub(r"\\.", " ", labels).lower())})
    return replace(page, lines=[_mended(line, known) for line in page.lines])


def _mended(line: Line, known: list[str]) -> Line:
    """Only a line that is mostly a label's words already, so that names stay as they were read."""
    words = _WORD.findall(line.text) if len(line.text) < 60 else []
    nearest = {word: found[0] for word in words if (found := get_close_matches(word.lower(), known, 1, 0.75))}
    nearest = {word: right for word, right in nearest.items() if abs(len(word) - len(right)) <= 1}
    exact = [word for word, right in nearest.items() if word.lower() == right]
    if not exact or len(nearest) < max(2, 0.6 * len(words)) or not re.match(r"\W*\d|\W*fed", line.text, re.IGNORECASE):
        return line

    def mend(word: re.Match[str]) -> str:
        right = nearest.get(word[0], word[0])
        return word[0] if word[0] in exact else right.capitalize() if word[0][0].isupper() else right

    return replace(line, text=_WORD.sub(mend, line.text))
