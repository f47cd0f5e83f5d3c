"""The value of one box on a form."""

import re
from decimal import Decimal

from remit.review.amounts import amounts_in, is_figures
from remit.review.documents import Value
from remit.review.kinds import FieldRule
from remit.review.labels import Label, Reading, above, beside, doubt, find_labels, flaw, room_under, under
from remit.review.layout import Page, inside


def box_labels(rule: FieldRule, pages: list[Page]) -> list[Label]:
    """A form's title may repeat a box's words, so numbered labels come first."""
    labels = [label for page in pages for label in find_labels(rule.label, page)]
    return [label for label in labels if label.numbered or readings(label)] or labels


def readings(label: Label) -> list[Reading]:
    """More than one means that the layout leaves it open."""
    row, below = beside(label), under(label)
    if row and not label.rest:
        _, _, wall, floor = label.page.cell(label.place)
        has_room = floor is None or floor - label.place.bottom > 0.9 * label.last_row.height
        if wall is not None and wall < row.amounts[0].place.x and has_room and (below or floor is not None):
            row = None  # It is in the next box.
    return [reading for reading in (row, below) if reading] or [reading for reading in [above(label)] if reading]


def box_value(rule: FieldRule, pages: list[Page]) -> Value:
    labels = box_labels(rule, pages)
    if not labels:
        return Value().flag("not_found", "its label was not found")
    found = [reading for label in labels for reading in readings(label)]
    if not found:
        return _empty(labels[0])
    reading = max(found, key=lambda reading: reading.amounts[0].line.sure)
    amount, page, value = reading.amounts[0], reading.label.page, reading.value()
    others = {other.value: other.place.text for each in found for other in each.amounts}
    if len(others) > 1:
        return value.flag("conflict", f"several amounts stand by its label: {', '.join(list(others.values())[:4])}")
    if problem := flaw(amount, page) or doubt(amount, page) or _misplaced(reading):
        return value.flag(*problem)
    if amount.value is not None and amount.value < 0:
        return value.flag("negative", "the amount is negative, which is unusual here")
    value.accept(f"it stands {reading.where} its label")
    return value.accept("two readings of the print agree") if page.scanned else value


def _misplaced(reading: Reading) -> tuple[str, str] | None:
    label, place = reading.label, reading.amounts[0].place
    page = label.page
    amount, ruled = reading.amounts[0], None not in page.cell(label.place) and reading.where == "under"
    if amount.value and not amount.is_money and "," not in place.text and not (ruled and amount.value > 99):
        return "no_cents", f"{place.text} has no cents or currency mark, so it may not be an amount"
    near = (place.left - place.height, place.top, place.right + place.height, place.bottom)
    if page.scanned and any(inside(mark, near) for mark in page.marks if not _is_currency_sign(mark, reading)):
        return "unclear_print", "there is a mark next to the amount that could not be read"
    if reading.where == "under" and page.cell(label.place)[1] is None:
        # With no ruled lines, a column that opens with an amount has its labels below their values.
        column = [line for line in page.lines if line.left < place.right and line.right > label.place.left]
        over = [line for line in column if 0 < label.place.y - line.y < 8 * line.height]
        if over and is_figures(over[0]) and any(amount.is_money for amount in amounts_in(over[0])) and len(over) < 3:
            return "conflict", "amounts stand both above and below its label"
    return None


def _is_currency_sign(mark: tuple[int, int, int, int], reading: Reading) -> bool:
    """A printed `$` sits at the left wall of its box, and OCR often passes over it."""
    left = reading.label.page.cell(reading.label.place)[0]
    height = reading.label.last_row.height
    return mark[2] < (reading.label.place.left if left is None else left) + 1.4 * height


def _empty(label: Label) -> Value:
    """A blank box counts as zero, if it is a ruled box and holds no ink."""
    page, area = label.page, room_under(label)
    left, top, right, bottom = page.cell(label.place)
    route = "ocr" if page.scanned else "text"
    value = Value(page=page.number, box=label.place.box, label_box=label.place.box, route=route)
    if left is None or top is None or right is None or bottom is None or bottom - area[1] < label.last_row.height:
        return value.flag("not_found", "no amount stands by its label")
    value.box = (left, area[1], right, bottom)
    cell, nothing = (left, top, right, bottom), Reading(label, [], "under")
    words = [
        line
        for line in page.within(cell).lines
        if not line.is_level_with(label.last_row) and line.y > label.place.bottom
    ]
    marks = [mark for mark in page.marks if inside(mark, cell) and not _is_currency_sign(mark, nothing)]
    over = page.within((left, top, right, label.place.top)).lines
    if marks or over or any(not re.fullmatch(r"[$S\s]*", line.text) for line in words):
        return value.flag("not_found", "its box holds something that could not be read as an amount")
    value.value, value.written = Decimal("0.00"), ""
    return value.accept("its box is blank")
