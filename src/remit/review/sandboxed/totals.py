"""Adds up accepted values. It runs in the sandbox, so that its inputs and exit status are on the record."""

from decimal import Decimal
from typing import Any

FORMULA = "sum of the accepted values of one field, for one recipient, year and currency (version 1)"


def run(values: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each value has the `total` that it belongs to, its `group` within that, its `input`, and `accepted`."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for value in values:
        total = value["total"]
        groups.setdefault((value["group"], str(total["year"]), str(total["currency"]), total["name"]), []).append(value)
    totals = []
    for _, members in sorted(groups.items(), key=lambda group: group[0][:3]):
        if inputs := [member["input"] for member in members if member["accepted"]]:
            amount = sum(Decimal(entry["value"]) for entry in inputs)
            left_out = [member["input"]["document"] for member in members if not member["accepted"]]
            result = {"value": str(amount), "formula": FORMULA, "inputs": inputs, "left_out": left_out}
            totals.append(members[0]["total"] | result)
    return totals
