"""What a page says, found by ordinary code."""

import re
from collections import Counter
from decimal import Decimal

from remit.review.documents import TYPES, Line, Value

_WELL_FORMED = re.compile(r"(\d{1,3}(,\d{3})+|\d+)\.\d\d")
_LOOKS_LIKE_AN_AMOUNT = re.compile(r"(?<![\w.,])\d[\dOl,.]*[.,][\dOl]{2}(?![\w%])")
_CURRENCIES = {"USD": r"\$|\bUSD\b", "EUR": r"€|\bEUR\b", "GBP": r"£|\bGBP\b"}


def parse_amount(written: str) -> Decimal | None:
    return Decimal(written.replace(",", "")) if _WELL_FORMED.fullmatch(written) else None


def amounts(lines: list[Line]) -> list[tuple[str, Line]]:
    return [(written, line) for line in lines for written in _LOOKS_LIKE_AN_AMOUNT.findall(line.text)]


def titled_type(lines: list[Line]) -> str | None:
    named = [name for name, kind in TYPES.items() if matching(kind.title, lines)]
    return named[0] if len(named) == 1 else None


def matching(pattern: str, lines: list[Line]) -> list[Line]:
    return [line for line in lines if re.search(pattern, line.text, re.IGNORECASE)]


def labelled_amount(label: str, lines: list[Line]) -> Value | None:
    """The amount by this label. None if no label has one."""
    found = []
    for line in matching(label, lines):
        found += next(filter(None, (amounts([near]) for near in [line, *_beside(line, lines)])), [])
    if not found:
        return None
    written, line = found[0]
    value = Value(value=parse_amount(written), page=line.page, box=line.box)
    if value.value is None:
        value.problem = f"“{written}” is not a well-formed amount"
    elif len({written for written, _ in found}) > 1:
        value.problem = "several different amounts have this label"
    elif re.search(rf"[-(]\W*{re.escape(written)}", line.text):
        value.problem = "the amount may be negative"
    else:
        value.status = "accepted"
    return value


def is_sum_of_the_rest(value: Decimal, lines: list[Line]) -> bool:
    others = [parsed for written, _ in amounts(lines) if (parsed := parse_amount(written)) and parsed != value]
    return len(others) > 1 and sum(others) == value


def labelled_text(label: str, lines: list[Line]) -> str | None:
    for line in matching(label, lines):
        if after := line.text.partition(":")[2].strip():
            return after
        if below := _beside(line, lines, same_row=False):
            return below[0].text
    return None


def currency(lines: list[Line]) -> str | None:
    found = [code for code, marks in _CURRENCIES.items() if matching(marks, lines)]
    return found[0] if len(found) == 1 else None


def year(lines: list[Line]) -> int | None:
    years = Counter(found for line in lines for found in re.findall(r"(?<![\d,.$])20\d\d(?![\d]|[.,]\d)", line.text))
    return int(years.most_common(1)[0][0]) if years else None


def _beside(label: Line, lines: list[Line], *, same_row: bool = True) -> list[Line]:
    """The line just under a label, and then the next one on its row."""
    left, top, right, bottom = label.box
    height, page = bottom - top, [line for line in lines if line.page == label.page and line is not label]
    below = [
        line
        for line in page
        if top + height / 2 < line.box[1] < bottom + 2 * height and left - height < line.box[0] < right
    ]
    row = [line for line in page if same_row and line.box[0] > right and top < (line.box[1] + line.box[3]) / 2 < bottom]
    return sorted(row, key=lambda line: line.box[0])[:1] + sorted(below, key=lambda line: line.box[1])[:1]
