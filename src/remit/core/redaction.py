"""Keeps known secret values out of what is recorded or sent to a model."""

import json
from collections.abc import Mapping
from typing import Any

# Shorter values, such as a local server's placeholder key, would match ordinary words.
MIN_SECRET_LENGTH = 12


class Masker:
    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        self._names: dict[str, str] = {}
        for name, value in (secrets or {}).items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        if len(value) >= MIN_SECRET_LENGTH:
            escaped = json.dumps(value, ensure_ascii=False)[1:-1]
            found = {**self._names, value: name, escaped: name}
            self._names = dict(sorted(found.items(), key=lambda entry: -len(entry[0])))

    def finds(self, text: str) -> bool:
        return any(map(text.__contains__, self._names))

    def mask(self, value: Any) -> Any:
        """Mask every string in a JSON value."""
        if isinstance(value, str):
            for secret, name in self._names.items():
                value = value.replace(secret, f"[secret:{name}]")
            return value
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        return value
