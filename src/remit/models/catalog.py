"""A model's list price and window, from the data that genai-prices ships. Nothing is fetched."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remit.core.money import Price
from remit.models.saved_listings import Listing, save_listing, saved_listing

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Some prices depend on the time of day, so a look-up is reused for this long and no longer.
_FRESH_SECONDS = 900
_SEES_IMAGES = re.compile(r"(^|/)(claude-|gemini-|gpt-4o|gpt-4\.|gpt-[5-9]|o3(?!-mini)|o4)")


def look_up(model: str, url: str, vendor: str | None = None, saved: Path | None = None) -> Listing:
    """The seller is found by `url`. `vendor` stands in for an unknown one, such as a proxy."""
    return _look_up(model, url, vendor, saved, int(time.time()) // _FRESH_SECONDS)


def sees_images(model: str) -> bool:
    return _SEES_IMAGES.search(model.lower()) is not None


@lru_cache(maxsize=256)
def _look_up(model: str, url: str, vendor: str | None, saved: Path | None, period: int) -> Listing:
    query = (model, url, vendor)
    if saved is not None and (listing := saved_listing(saved, query)):
        return listing
    listing, listed = Listing(), _find(*query)
    if listed is not None:
        prices = listed.get_prices(datetime.fromtimestamp(period * _FRESH_SECONDS, UTC))
        listing = Listing(_price(vars(prices)), listed.context_window)
    varies_with_time = listed is not None and isinstance(listed.prices, list)
    if saved is not None and not varies_with_time:
        save_listing(saved, query, listing)
    return listing


def _find(model: str, url: str, vendor: str | None) -> "ModelInfo | None":
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    seller = next((known.id for known in providers if re.match(known.api_pattern, url)), vendor)
    if seller is None:
        return None
    try:
        return DataSnapshot(providers, from_auto_update=False).find_provider_model(model, None, seller, None)[1]
    except LookupError:
        return None


def _price(listed: dict[str, Any]) -> Price | None:
    if listed.get("input_mtok") is None or listed.get("output_mtok") is None:
        return None  # Sold by another unit, or not listed. Neither is the same as free.
    starts = sorted({tier.start for rate in listed.values() for tier in getattr(rate, "tiers", ())})
    return replace(_rates(listed, 0), tiers=tuple((start, _rates(listed, start + 1)) for start in starts))


def _rates(listed: dict[str, Any], prompt_tokens: int) -> Price:
    def rate(name: str, otherwise: Decimal = Decimal(0)) -> Decimal:
        found = listed.get(name)
        if found is None or isinstance(found, Decimal):
            return otherwise if found is None else found
        return Decimal(next((tier.price for tier in reversed(found.tiers) if prompt_tokens > tier.start), found.base))

    fresh = rate("input_mtok")
    write = rate("cache_write_mtok", fresh)
    read, long_write = rate("cache_read_mtok", fresh), rate("cache_write_1h_mtok", write)
    return Price(fresh, rate("output_mtok"), read, write, long_write, request=rate("requests_kcount") / 1000)
