"""`context.history`: counts and sums for each tool, over a run, a thread or a stretch of time.

The proposed call is included, because Cedar cannot add decimals.
"""

import hashlib
import unicodedata
from collections.abc import Collection, Iterator
from decimal import ROUND_UP, Context, Decimal
from typing import Any, NamedTuple

from remit.core.schemas import alternatives, as_number, destination_values, item_schema, member_schema, types_of
from remit.core.state import Call
from remit.core.tool import ToolSpec
from remit.gate.cedar_values import decimal
from remit.gate.mentions import normal
from remit.journal.tallies import Counter, History, Total, counts

Path = tuple[str, ...]

MAX_DESTINATIONS = 200
_WIDE = Context(prec=200)


class Reading(NamedTuple):
    """One thing that a rule reads from the history."""

    scope: str
    tool: str  # As the rule writes it.
    field: Path = ()  # What it sums, if it does.
    kind: str = "integer"

    @property
    def by_destination(self) -> bool:
        return self.scope.startswith("destination_")


def numeric_type(spec: ToolSpec, field: Path) -> str | None:
    """The JSON type of a field that can be summed. A list's items add up, as a map's values do."""
    options = _through_lists(spec.schema, spec.schema)
    for name in field:
        options = _through_lists({"anyOf": [each.get("properties", {}).get(name) for each in options]}, spec.schema)
    values = alternatives({"anyOf": [each.get("additionalProperties") for each in options]}, spec.schema)
    types = types_of(options + values) if field else set()
    return "number" if "number" in types else "integer" if "integer" in types else None


def _through_lists(schema: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    options = alternatives(schema, root)
    items = alternatives(item_schema(options), root)
    return [*options, *items, *alternatives(item_schema(items), root)]


def _numbers_in(value: Any, schema: Any, root: dict[str, Any], path: Path) -> Iterator[tuple[Path, Decimal]]:
    """A key that the schema does not name is content, so it is no part of a path."""
    if isinstance(value, dict):
        options = alternatives(schema, root)
        for key, item in value.items():
            member = None if type(item) in (int, float) else member_schema(options, key)  # A number needs none.
            if not path or any(key in each.get("properties", ()) for each in options):
                yield from _numbers_in(item, member, root, (*path, key))
            elif not isinstance(item, dict):
                yield from _numbers_in(item, member, root, path)
    elif isinstance(value, list):
        items = item_schema(alternatives(schema, root))
        for item in value:
            yield from _numbers_in(item, items, root, path)
    elif (number := as_number(value)) is not None and (
        type(value) is not str or types_of(alternatives(schema, root)) & {"integer", "number"}
    ):
        yield path, number


def _values_at(value: Any, path: Path) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif isinstance(value, dict):
        yield from _values_at(value.get(path[0]), path[1:]) if path else _values_at(list(value.values()), ())
    elif value is not None and not path:
        yield value


def _is_left_out(value: Any, path: Path) -> bool:
    """To many services, no amount means all of it. A list's items are not looked at, since no rule could test them."""
    if path and isinstance(value, dict):
        return _is_left_out(value.get(path[0]), path[1:])
    return value is None


def amounts_of(call: Call, spec: ToolSpec) -> dict[str, Decimal]:
    """A negative amount adds nothing, or a model could make room under a cap by proposing one."""
    amounts: dict[str, Decimal] = {}
    for path, number in _numbers_in(call.arguments, spec.schema, spec.schema, ()):
        if number > 0:
            name = ".".join(path)
            amounts[name] = _WIDE.add(amounts[name], number) if name in amounts else number
    return amounts


def destinations_of(call: Call, spec: ToolSpec) -> tuple[str, ...]:
    """As digests, since totals outlive erasure. Case, spacing and hyphens do not make another destination."""
    if not spec.destinations:
        return ()
    values = (normal(unicodedata.normalize("NFKC", value)) for _, value in destination_values(spec, call.arguments))
    plain = {"".join(char for char in value if char.isprintable() and char not in " -") for value in values}
    return tuple(sorted(hashlib.sha256(value.encode()).hexdigest()[:24] for value in plain))


def counters_for(readings: Collection[Reading], call: Call, spec: ToolSpec) -> set[Counter]:
    destinations = destinations_of(call, spec)[:MAX_DESTINATIONS] if readings else ()
    return {counter for each in readings for counter in _counters(each, destinations)}


def _counters(reading: Reading, destinations: Collection[str]) -> list[Counter]:
    return [
        Counter(reading.scope, reading.tool.lower(), to) for to in (destinations if reading.by_destination else [""])
    ]


def history_for_policy(
    proposed: Call, spec: ToolSpec, history: History, readings: Collection[Reading]
) -> dict[str, Any]:
    """What cannot be known is left out, so that a rule which reads it errors, and denies."""
    destinations, amounts = destinations_of(proposed, spec), amounts_of(proposed, spec)
    tree: dict[str, Any] = {}
    for reading in readings:
        is_proposed = reading.tool.lower() == spec.name.lower()
        node = tree.setdefault(reading.scope, {})
        if reading.by_destination and (len(destinations) > MAX_DESTINATIONS or (is_proposed and not destinations)):
            continue
        totals = [history.get(counter, Total()) for counter in _counters(reading, destinations)]
        if is_proposed and not counts(proposed):  # One that runs again is in there already.
            totals = [total.plus(1, amounts) for total in totals]
        # Of several destinations, the one that has had the most.
        node = node.setdefault(reading.tool, {"count": max((total.calls for total in totals), default=0), "sum": {}})
        values = _values_at(proposed.arguments, reading.field) if is_proposed else ()
        # What the call holds there must all be numbers, and must be what it has added.
        numbers = [as_number(value) for value in values]
        is_counted = ".".join(reading.field) in amounts or not any(each and each > 0 for each in numbers)
        is_given = not (is_proposed and _is_left_out(proposed.arguments, reading.field))
        if reading.field and None not in numbers and is_counted and is_given:
            most = max((total.amounts.get(".".join(reading.field), Decimal(0)) for total in totals), default=Decimal(0))
            _place(node["sum"], reading.field, _as_cedar(most, reading.kind))
    return tree


def _place(node: Any, path: Path, value: Any) -> None:
    for name in path[:-1]:
        node = node.setdefault(name, {})
    node[path[-1]] = value


def _as_cedar(amount: Decimal, kind: str) -> Any:
    if kind == "integer":
        return int(amount.to_integral_value(ROUND_UP))
    return decimal(amount.quantize(Decimal("0.0001"), ROUND_UP, _WIDE))
