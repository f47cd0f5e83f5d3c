"""What the review knows of a kind of document, and what it finds in one."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel


class DocumentType(BaseModel):
    """Each string is a regular expression, matched without regard to case."""

    title: str
    cues: str | None = None  # Words that must be on the page before the model's choice of this type is accepted.
    recipient: str
    fields: dict[str, str]


class Line(BaseModel):
    text: str
    page: int
    box: tuple[int, int, int, int]  # Left, top, right and bottom, in pixels at 200 dpi.


class Value(BaseModel):
    value: Decimal | None = None
    status: Literal["accepted", "review"] = "review"
    page: int | None = None
    box: tuple[int, int, int, int] | None = None
    source: Literal["page", "model"] = "page"
    problem: str | None = None


class Document(BaseModel):
    file: str
    sha256: str
    type: str = "other"
    confidence: float = 0
    currency: str | None = None
    status: Literal["accepted", "review", "unreadable", "duplicate"] = "review"
    recipient: str | None = None
    year: int | None = None
    fields: dict[str, Value] = {}
    problem: str | None = None
    model_replies: list[dict[str, Any]] = []


TYPES = {
    name: DocumentType(**fields)
    for name, fields in json.loads(Path(__file__).with_name("types.json").read_text()).items()
}
