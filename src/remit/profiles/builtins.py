"""The profiles that come with Remit, and the names that a catalog takes."""

import re
from functools import cache
from pathlib import Path

from remit.profiles.profile import Profile, fields_of

# No dot or slash, so that a name is never mistaken for a path.
NAME = re.compile(r"(?P<name>[A-Za-z0-9][\w-]{0,63})(@(?P<version>[\w.+-]{1,64}))?", re.ASCII)


@cache
def built_ins() -> dict[str, Profile]:
    return {path.stem: Profile.load(path) for path in sorted(Path(__file__).with_name("builtin").glob("*.json"))}


def built_in(reference: str) -> Profile | None:
    name, _, version = reference.partition("@")
    profile = built_ins().get(name)
    return profile if profile and version in ("", fields_of(profile).version) else None
