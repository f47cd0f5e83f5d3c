"""Adds up accepted values. It runs in the sandbox, so that its inputs and exit status are on the record."""

import json
import sys
from decimal import Decimal
from typing import Any

FORMULA = "sum of accepted values for one field, recipient, year and currency (version 1)"


def totals(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for document in documents:
        for field, found in document["fields"].items():
            if document["status"] == found["status"] == "accepted":
                name = f"{document['type']}_total" if field == "total" else field
                key = (name, document["recipient"], document["year"], document["currency"])
                groups.setdefault(key, []).append({"file": document["file"], "field": field, "value": found["value"]})
    return [
        dict(zip(("name", "recipient", "year", "currency"), key, strict=True))
        | {"value": str(sum(Decimal(entry["value"]) for entry in inputs)), "formula": FORMULA, "inputs": inputs}
        for key, inputs in sorted(groups.items(), key=lambda group: str(group[0]))
    ]


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        json.dump(totals(json.load(file)), sys.stdout)
