"""A validated profile and its digest."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from remit.core.canonical import check_strict, digest, parse_strict
from remit.core.errors import UsageError
from remit.core.text import decode_file
from remit.profiles.format import AgentProfile, RemitFields
from remit.profiles.mistakes import ProfileError, list_mistakes

MAX_FILE_BYTES = 4 * 2**20


class Profile:
    """What an agent is and may do. Make one from a dict, or with `Profile.load`."""

    def __init__(self, document: Mapping[str, Any], *, source: str = "The profile") -> None:
        try:
            check_strict(document := dict(document) if isinstance(document, Mapping) else document)
            self._fields = AgentProfile.model_validate(document)
        except ValidationError as error:
            raise ProfileError(source, list_mistakes(error, document, AgentProfile)) from None
        except ValueError as error:
            raise ProfileError(source, [str(error)]) from None
        self._document = copy.deepcopy(document)
        self.digest = digest(document)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Profile":
        try:
            return cls(parse_strict(read_text_file(path, "profile")), source=str(path))
        except ValueError as error:
            raise ProfileError(str(path), [f"it is not JSON: {error}"]) from None

    @property
    def name(self) -> str:
        return self._fields.name or "default"

    def to_dict(self) -> dict[str, Any]:
        """The profile as written, with no defaults filled in."""
        return copy.deepcopy(self._document)

    def __repr__(self) -> str:
        return f"Profile({self.name!r}, {self.digest})"


ProfileRef = Profile | Mapping[str, Any] | str | os.PathLike[str] | None


def as_profile(reference: ProfileRef) -> Profile:
    if isinstance(reference, Profile):
        return reference
    if isinstance(reference, str | os.PathLike):
        return Profile.load(reference)
    return Profile({} if reference is None else reference)


def fields_of(profile: Profile) -> AgentProfile:
    return profile._fields


def remit_fields(profile: Profile) -> RemitFields:
    return profile._fields.extensions.remit


def amended(
    profile: Profile,
    *,
    instructions: str | None = None,
    policy: str | None = None,
    output: dict[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
) -> Profile:
    """The profile with what a caller's flags and arguments add to it."""
    if instructions is None and policy is None and output is None and not budget:
        return profile
    document = profile.to_dict()
    own = document.setdefault("extensions", {}).setdefault("remit", {})
    if instructions is not None:
        document.setdefault("prompt", {}).setdefault("instructions", []).append(instructions)
    if policy is not None:
        own["policy"] = f"{own['policy']}\n{policy}" if own.get("policy") else policy
    if output is not None:
        own["output"] = output
    if budget:
        own["budget"] = {**own.get("budget", {}), **budget}
    return Profile(document)


def read_text_file(path: str | os.PathLike[str], what: str) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"The {what} {path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Check the path.")
    try:
        return decode_file(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"The {what} {path} is not Unicode text (line {line}). Save it as UTF-8.") from None
