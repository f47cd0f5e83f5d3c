"""A profile's receipt, with the fates that its harness decides."""

from collections.abc import Collection

from remit.profiles.profile import Profile
from remit.profiles.receipt import receipt


def receipt_for(
    authored: Profile, effective: Profile, route: str | None = None, tools: Collection[str] | None = None
) -> list[dict[str, str]]:
    return receipt(authored, effective, route=route, tools=tools)
