"""The home's `config.toml`."""

import tomllib
from pathlib import Path

from pydantic import PositiveFloat, ValidationError

from remit.core.errors import UsageError
from remit.models.config import RoutingSettings
from remit.profiles.mistakes import list_mistakes
from remit.profiles.profile import read_text_file


class Settings(RoutingSettings):
    model: str | None = None
    retention_days: PositiveFloat | None = None
    otel: bool = False


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings.model_construct()
    try:
        document = tomllib.loads(read_text_file(path, "settings file"))
        return Settings.model_validate(document)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct it and try again.") from None
    except ValidationError as error:
        mistakes = list_mistakes(error, document, Settings)
        raise UsageError("\n  ".join([f"{path} has mistakes. Correct the following:", *mistakes])) from None
