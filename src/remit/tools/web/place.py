"""Where a browser was. A run may wait for days, and another process then has to find its way back."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from remit.sandbox.files import read_record, write_record


@dataclass
class Place:
    """It holds cookies, so it is kept beside the workspace, out of the sandbox's sight and out of the record."""

    url: str | None = None
    page: str | None = None  # The answer to a POST, which must not be asked for again.
    steps: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # What was done there. None of it sent.
    storage: Any = None
    shown: dict[str, str] = field(default_factory=dict)  # For each call that waits, the digest of the form previewed.

    @classmethod
    def load(cls, path: Path) -> "Place":
        return cls(**read_record(path)) if path.exists() else cls()

    def save(self, path: Path) -> None:
        write_record(path, asdict(self))
