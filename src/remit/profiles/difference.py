"""How one profile differs from another."""

from typing import Any


def differences(before: Any, after: Any, path: str = "") -> list[dict[str, Any]]:
    """Each changed field by its dotted path. None stands for a field that is not set."""
    if before == after:
        return []
    if not all(side is None or isinstance(side, dict) for side in (before, after)):
        return [{"path": path, "before": before, "after": after}]
    old, new = before or {}, after or {}
    names = sorted(old.keys() | new.keys())
    return [each for name in names for each in differences(old.get(name), new.get(name), f"{path}.{name}".lstrip("."))]
