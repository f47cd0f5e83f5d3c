"""How one profile differs from another."""

from collections.abc import Iterator
from typing import Any

Place = tuple[str, ...]


def differences(before: Any, after: Any) -> list[dict[str, Any]]:
    """Each changed field by its dotted path. None stands for a field that is not set."""
    return [{"path": ".".join(place), "before": old, "after": new} for place, old, new in changes(before, after)]


def changes(before: Any, after: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    if before == after:
        return
    if not all(side is None or isinstance(side, dict) for side in (before, after)) or not (before or after):
        yield place, before, after
        return
    old, new = before or {}, after or {}
    for name in sorted(old.keys() | new.keys()):
        yield from changes(old.get(name), new.get(name), (*place, name))
