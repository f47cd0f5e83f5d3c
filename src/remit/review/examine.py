"""Classifies one document and extracts its values: evidence first, then the model for what stays uncertain."""

import json
from typing import Any

import remit
from remit.review import evidence
from remit.review.documents import TYPES, Document, Line, Value

_MODEL_SEES_CHARS = 1200
_WHICH_TYPE = "Is this an invoice (payment is requested), a receipt (payment was made) or other?"
_TYPE_EXAMPLES = [
    ("Oak Plumbing\nDrain repair 90.00\nKindly send payment within 14 days.", "invoice"),
    ("Corner Shop\nMilk 2.10\nVisa approved. Thanks for your visit!", "receipt"),
    ("Dear neighbour,\nThe street will be closed on Friday.", "other"),
]


class Examiner:
    def __init__(self, flow: remit.Flow, document: Document, lines: list[Line]) -> None:
        self._flow = flow
        self._document = document
        self._lines = lines

    async def examine(self) -> None:
        document, lines = self._document, self._lines
        await self._classify()
        if document.type not in TYPES:
            document.problem = document.problem or "its type is not one that the review knows"
            return
        kind = TYPES[document.type]
        document.recipient = evidence.labelled_text(kind.recipient, lines)
        document.currency, document.year = evidence.currency(lines), evidence.year(lines)
        for name, label in kind.fields.items():
            document.fields[name] = evidence.labelled_amount(label, lines) or await self._ask_for_amount(name)
        if document.currency is None:
            document.problem = document.problem or "its currency is unclear"
        document.status = "review" if document.problem else "accepted"

    async def _classify(self) -> None:
        document = self._document
        if titled := evidence.titled_type(self._lines):
            document.type, document.confidence = titled, 0.97
            return
        examples = [(text, json.dumps({"type": answer})) for text, answer in _TYPE_EXAMPLES]
        document.type = await self._ask("type", _WHICH_TYPE, ["invoice", "receipt", "other"], examples) or "other"
        cues = TYPES[document.type].cues if document.type in TYPES else None
        supported = cues is not None and evidence.matching(cues, self._lines)
        document.confidence = 0.8 if supported else 0.4
        if cues and not supported:
            document.problem = f"the model says “{document.type}”, and nothing on the page agrees"
        if document.model_replies:
            document.model_replies[-1]["confidence"] = document.confidence

    async def _ask_for_amount(self, name: str) -> Value:
        """The model chooses among the amounts on the page, and only the page's arithmetic can confirm its choice."""
        printed = {written: line for written, line in evidence.amounts(self._lines) if evidence.parse_amount(written)}
        question = f"Which amount is the {name.replace('_', ' ')}?"
        chosen = await self._ask(name, question, list(printed), []) if printed else None
        if chosen is None:
            return Value(problem="no amount was found")
        amount, line = evidence.parse_amount(chosen), printed[chosen]
        value = Value(value=amount, page=line.page, box=line.box, source="model")
        if name == "total" and amount is not None and evidence.is_sum_of_the_rest(amount, self._lines):
            value.status = "accepted"
        else:
            value.problem = f"the model chose {chosen}, and nothing on the page confirms it"
        return value

    async def _ask(self, key: str, question: str, choices: list[str], examples: list[tuple[str, str]]) -> Any:
        schema = {
            "type": "object",
            "properties": {key: {"enum": choices}},
            "required": [key],
            "additionalProperties": False,
        }
        text = "\n".join(line.text for line in self._lines)[:_MODEL_SEES_CHARS]
        try:
            answer = await self._flow.ask_model(
                f"{key} of {self._document.file}", question, data=text, schema=schema, examples=examples, max_tokens=40
            )
        except remit.StepError as error:
            self._document.problem = f"the model gave no answer ({error.detail.rstrip('.')})"
            return None
        record = {"question": key, "raw": answer.raw, "label": answer.value[key], "route": answer.route}
        self._document.model_replies.append(record)
        return answer.value[key]
