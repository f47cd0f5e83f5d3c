"""Hides taxpayer ids, and any other number that is long enough to be one."""

import re

_GROUPED = r"\d{3}[ .]\d{2}[ .]\d{4}|\d{2} \d{7}|(?:\d ){8}\d"
_DASHED = r"[\dOl]{3} ?[-\u2013] ?[\dOl]{2} ?[-\u2013] ?\d{4}|\d{2} ?[-\u2013] ?\d{7}|\d{3}-\d{6}"
LONG_NUMBER = re.compile(rf"(?<![\d.,])(?:{_DASHED}|{_GROUPED}|\d{{9,}})(?!\d|[.,]\d\d(?!\d))")


def mask_ids(text: str) -> str:
    """The last four digits stay, to tell two people of one name apart. So does the text's length."""
    return LONG_NUMBER.sub(lambda found: re.sub(r"\w", "•", found[0][:-4]) + found[0][-4:], text)
