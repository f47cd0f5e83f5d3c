"""The review packet's three files."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from remit.review.documents import Document

VERSION = 1
_COLUMNS = ("file", "type", "document_status", "recipient", "year", "currency", "field", "value", "status", "page")


def questions_about(documents: list[Document]) -> list[dict[str, Any]]:
    questions: list[dict[str, Any]] = []
    for document in documents:
        problems = {None: document.problem} | {name: value.problem for name, value in document.fields.items()}
        questions += [{"file": document.file, "field": name, "text": text} for name, text in problems.items() if text]
    return questions


def render(packet: dict[str, Any]) -> dict[str, bytes]:
    from jinja2 import Environment

    template = Environment(autoescape=True).from_string(Path(__file__).with_name("packet.html.j2").read_text("utf-8"))
    return {
        "packet.json": json.dumps(packet, indent=2, ensure_ascii=False).encode(),
        "fields.csv": _as_csv(packet["documents"]).encode("utf-8-sig"),
        "packet.html": template.render(packet).encode(),
    }


def _as_csv(documents: list[dict[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for document in documents:
        texts = {name: _as_text(document[name]) for name in ("file", "recipient")}
        for name, found in (document["fields"] or {"": {"status": ""}}).items():
            writer.writerow(document | texts | {"document_status": document["status"], "field": name} | found)
    return table.getvalue()


def _as_text(cell: str | None) -> str | None:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
