"""Listings that a home has looked up before, because loading genai-prices is an eighth of a command's start.

They hold for one release of genai-prices. Losing the file does no harm.
"""

import hashlib
import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from typing import Any

from remit.core.money import Price

VERSION = 1
_MOST = 64


@dataclass(frozen=True)
class Listing:
    price: Price | None = None
    window: int | None = None


def saved_listing(file: Path, query: object) -> Listing | None:
    try:
        saved = _read(file)[_key(query)]
        return Listing(saved["price"] and _price(**saved["price"]), saved["window"] and int(saved["window"]))
    except (ImportError, LookupError, TypeError, ValueError, ArithmeticError):
        return None


def save_listing(file: Path, query: object, listing: Listing) -> None:
    with suppress(OSError, ImportError):
        newest = list((_read(file) | {_key(query): asdict(listing)}).items())[-_MOST:]
        draft = file.with_suffix(f".{secrets.token_hex(8)}.tmp")
        draft.write_text(json.dumps({"version": VERSION, "listings": dict(newest)}, default=str))
        os.replace(draft, file)


def _key(query: object) -> str:
    """Hashed, because an address may hold a key."""
    return hashlib.sha256(json.dumps([version("genai-prices"), query]).encode()).hexdigest()


def _read(file: Path) -> dict[str, Any]:
    try:
        saved = json.loads(file.read_bytes())
        return dict(saved["listings"]) if saved["version"] == VERSION else {}
    except (OSError, LookupError, TypeError, ValueError):
        return {}


def _price(tiers: list[Any], **rates: str) -> Price:
    above = tuple((int(start), _price(**price)) for start, price in tiers)
    return Price(**{name: Decimal(rate) for name, rate in rates.items()}, tiers=above)
