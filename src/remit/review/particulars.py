"""Whose document it is, from whom, of when and in what currency."""

import re
from collections import Counter

from remit.review.amounts import CURRENCY, currencies_in
from remit.review.kinds import Kind
from remit.review.layout import Line, Page, compiled, inside, lines_of

_STATES = (
    "AL AK AZ AR CA CO CT DE DC FL GA HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ NM NY NC ND OH OK OR "
    "PA PR RI SC SD TN TX UT VT VA WA WV WI WY"
)
_US_TOWN = re.compile(rf"[A-Za-z]{{2}}[ ,.]+(?:{'|'.join(_STATES.split())})[ ,]*\d{{5}}(?!\d)")
_OTHER_DOLLARS = re.compile(
    r"(?i:\b(?:canada|australia|new zealand|singapore|hong kong|m[eé]xico|chile|colombia|argentina|pesos?)\b)"
    r"|\b(?:[GHPQ]ST|ABN|IVA|RFC|TPS|[A-Z]\d[A-Z] \d[A-Z]\d)\b|\.(?:ca|au|nz|sg|mx)\b"
)
_STREET = r"^\d+\w? \w|\bp\.? o\.? box|\b(street|st|ave|avenue|road|rd|apt|suite|blvd|drive|lane|way)\b|\d{5}"
_FORM_WORDS = (
    r"\b(name|address|zip|postal|telephone|province|tin|number|suff|initial|omb|copy|form|page|date|invoice|receipt"
    r"|ship to|bill to|sold to|total|rechnung|facture|factura|fattura|factuur|fatura)\b"
)
_COMPANY = r"\b(ltd|limited|inc|llc|llp|corp|gmbh|ag|b\.v|s\.a|sarl|plc|pty)\W*$"
_NOT_A_SENDER = r"^(mr|mrs|ms|dr|dhr|herr|frau|sr|mme)\b|invoice|statement|original|adres|detail|thank|\d"
_MONTH = r"(?:jan|feb|fev|mar|apr|avr|abr|may|mai|mei|jun|jui|jul|aug|aou|ago|sep|oct|okt|nov|dec|dez|dic|ene)[a-z]*\.?"
_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"(?<![\w./-])(?:(?P<a>{_YEAR})[-/.年][01]?\d[-/.月][0-3]?\d|[0-3]?\d(?P<mark>[-/.])[0-3]?\d(?P=mark)(?P<b>{_YEAR}|\d\d)"
    rf"|[0-3]?\d(?:st|nd|rd|th|\.| de)?[ -]?{_MONTH}(?: de)?[ ,-]*(?P<c>{_YEAR}|(?<!\s)\d\d)"
    rf"|{_MONTH} ?[0-3]?\d(?:st|nd|rd|th)? ?,? ?(?P<d>{_YEAR}))(?![\d/])",
    re.IGNORECASE,
)
_ISSUED = r"^\W*((invoice|receipt|issue|bill|billing) )?date\b|date of issue|rechnungsdatum|factuurdatum|^datum|^fecha"
_NUMBER = (
    r"(invoice|receipt|rechnung|factu[ru]\w|fattura)s? (number|nummer|no\b|nr\b|n°)?[ .:#]*"
    r"(?P<number>[\w/•-]*\d[\w/•-]*)?$"
)
_REFERENCE = re.compile(r"#? ?[\w/•-]*\d[\w/•-]*")


def parties(kind: Kind, pages: list[Page]) -> tuple[str | None, str | None]:
    """The issuer and the recipient."""
    issuer, recipient = _named(kind.issuer, pages), _named(kind.recipient, pages)
    if kind.tax_form:
        # Some forms print an address with no label. With the other party known, it can only be this one's.
        unclaimed = {name for name in _addressees(pages[0]) if name not in (issuer, recipient)}
        if issuer and not recipient and len(unclaimed) == 1:
            recipient = unclaimed.pop()
    elif issuer is None:
        issuer = _letterhead(kind, pages[0], recipient)
    return issuer, recipient


def _letterhead(kind: Kind, page: Page, recipient: str | None) -> str | None:
    """A name at the very top. Further down, it is as likely the customer's."""
    names = [line for line in page.lines[:3] if _is_name(line) and line.text != recipient]
    names = [line for line in names if not any(map(line.says, (kind.title, _STREET, _NOT_A_SENDER)))]
    companies = [line for line in names if line.says(_COMPANY)]
    addressed = [
        line for line in names if any(below.says(r"\d") and below.says(_STREET) for below in page.under(line, 1))
    ]
    first = [line for line in names if all(o.says(kind.title) for o in page.lines[: page.lines.index(line)])]
    return next((line.text for line in (*companies, *addressed, *first)), None)


def _named(label: str | None, pages: list[Page]) -> str | None:
    for page in pages:
        for line in page.lines:
            if (found := line.says(label)) and (name := _name_by(line, found.end(), page)):
                return " ".join(name.split())[:120]
    return None


def _name_by(label: Line, end: int, page: Page) -> str | None:
    before, colon, _ = label.text[end:].partition(":")
    after = label.part(end + len(before) + 1) if colon else label.part(end)
    if after.text.strip() and (colon or re.match(r"\s+[A-Z]", after.text)) and _is_name(after):
        return after.text
    left, _, right, bottom = page.cell(label)
    row = [line for line in page.right_of(label)[:1] if line.left - label.right < 8 * label.height]
    if row and _is_name(row[0]) and (right is None or colon):
        return row[0].text
    for line in page.under(label, 4):
        if bottom is not None and left is not None and line.y > bottom:
            break
        if _is_name(line):
            # A W-2 has the first and the last name in boxes of their own.
            limit = line.right + 25 * line.height if label.says("first name") else line.right
            more = [other for other in page.right_of(line) if other.left < limit and _is_name(other)]
            surnames = [other for other in page.right_of(label) if other.says("last name")]
            return " ".join([line.text, *(o.text for o in more if any(o.left < s.right for s in surnames))])
        if line.says(_STREET) and not line.says(_FORM_WORDS):
            break
    return None


def _is_name(line: Line) -> bool:
    letters = sum(map(str.isalpha, line.text))
    plain = letters >= 2 and letters > 0.6 * len(line.text.strip()) and len(line.text) < 70
    return (
        plain
        and not line.says(rf"{_FORM_WORDS}|\bno\.|^\W*\d|@|www\.|:")
        and not _US_TOWN.search(line.text)
        and not line.text.islower()
    )


def _addressees(page: Page) -> list[str]:
    names = []
    for line in filter(_is_name, page.lines):
        below = page.under(line, 2.6)
        if len(below) >= 2 and below[0].says(_STREET) and _US_TOWN.search(below[1].text):
            names.append(line.text)
    return names


def recipient_id(pages: list[Page]) -> str | None:
    """The last four digits of the one social security number on the form."""
    pattern = re.compile(r"[•X*]{3}[- ][•X*]{2}[- ](\d{4})")
    found = {match[1] for line in lines_of(pages) if line.sure for match in pattern.finditer(line.text)}
    return found.pop() if len(found) == 1 else None


def tax_year(kind: Kind, pages: list[Page]) -> int | None:
    """Not the year of the form's revision, of a date, or of its instructions."""
    stated, lone = set(), set()
    for page in pages:
        for line in page.lines:
            if len(line.text) < 45 and (label := line.says(r"(calendar|tax) year\W*")):
                near = " ".join(other.text for other in sorted(page.under(line, 1.5), key=lambda other: other.left))
                beside = "".join(other.text for other in page.right_of(line)[:1])
                for text in (line.text[label.end() :], near, beside):
                    if year := re.fullmatch(_YEAR, re.sub(r"[\W_]", "", text)):
                        stated.add(int(year[0]))
                        break
            elif re.fullmatch(_YEAR, line.text.replace(" ", "")) or (len(line.text) < 70 and line.says(kind.title)):
                text = re.sub(r"\(?rev\b.*", "", line.text, flags=re.IGNORECASE)
                text = text.replace(" ", "") if len(text) < 8 else text
                lone |= {int(year) for year in re.findall(rf"(?<![\d/.-]){_YEAR}(?![\d/]|[.,-]\d)", text)}
    years = stated or lone
    return years.pop() if len(years) == 1 else None


def date(pages: list[Page]) -> tuple[str | None, int | None]:
    """As it is written, since 03/04 is two different days, and its year."""
    page = pages[0]
    for label in (line for line in page.lines if line.says(_ISSUED)):
        for line in (label, *page.right_of(label)[:1], *page.under(label, 1.2)[:1]):
            if found := _DATE.search(line.plain):
                return line.text[found.start() : found.end()], _year_of(found)
    dates = [found for line in lines_of(pages) for found in _DATE.finditer(line.plain)]
    years = Counter(map(_year_of, dates))
    return (dates[0][0], _year_of(dates[0])) if len(years) == 1 else (None, None)


def _year_of(found: re.Match[str]) -> int:
    year = int(found["a"] or found["b"] or found["c"] or found["d"])
    return year if year > 99 else year + (2000 if year < 70 else 1900)


def number(pages: list[Page]) -> str | None:
    for page in pages:
        for line in page.lines:
            if found := compiled(_NUMBER).search(line.plain):
                beside = [other.text for other in page.right_of(line)[:1] if _REFERENCE.fullmatch(other.text)]
                if written := found["number"] or next(iter(beside), None):
                    return written
    return None


def account(pages: list[Page]) -> str | None:
    """Two accounts at one bank can earn the same interest."""
    for page in pages:
        for label in (line for line in page.lines if len(line.text) < 45 and line.says(r"^account n(umber|o)\b")):
            for line in page.under(label, 2.5)[:1]:
                if _REFERENCE.fullmatch(line.text):
                    return line.text
    return None


def currency(pages: list[Page], total_row: str) -> str | None:
    """None unless the page settles it."""
    text = "\n".join(line.text for line in lines_of(pages))
    for scope in (total_row, text):
        named = currencies_in(scope)
        dollars = any(mark[0] == "$" for mark in CURRENCY.finditer(scope))
        if len(named) == 1 and (not dollars or named <= {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"}):
            return named.pop()
    if named or "¥" in text or _OTHER_DOLLARS.search(text):
        return None
    return "USD" if dollars or (_US_TOWN.search(text) and not re.search(r"\d,\d\d\b", text)) else None


def is_marked(word: str, pages: list[Page]) -> bool | None:
    """Whether the form is marked CORRECTED or VOID, or None if that is unclear. Most print both by empty boxes."""
    states = {_mark_by(word, line, page) for page in pages for line in page.lines if line.says(word)}
    return True if True in states else None if None in states else False


def _mark_by(word: str, line: Line, page: Page) -> bool | None:
    if word in line.ticked:
        return line.ticked[word]
    if line.says(rf"(^|\s)(\[?x\]?|[☒☑✓✔✗✘■]) {word}"):
        return True
    if not line.says(rf"^\W*{word}\b.{{0,30}}$") or line.text[0].islower():
        return False
    near = [other for other in page.left_of(line) if line.left - other.right < 3 * line.height]
    if any(other.says(r"^\W*[x☒☑✓✔✗✘■]\W*$") for other in near):
        return True
    if line.says(r"if checked|^[□☐]|\[ \]") or word == "void":
        before = (line.left - 3 * line.height, line.top, line.left, line.bottom)
        return None if any(inside(mark, before) for mark in page.marks) else False
    return True
