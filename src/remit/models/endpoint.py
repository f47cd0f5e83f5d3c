"""Where a provider is and how to sign in there, from `config.toml` and the environment."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from remit.core.errors import UsageError
from remit.models.config import Api, ProviderSettings
from remit.models.errors import Blame

_PATHS: dict[Api, str] = {"chat": "/chat/completions", "responses": "/responses", "messages": "/v1/messages"}


@dataclass(frozen=True)
class BuiltIn:
    api: Api
    vendor: str
    base_url: str
    url_env: str
    key_env: str


BUILT_IN = {
    "openai": BuiltIn("chat", "openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "openai-responses": BuiltIn(
        "responses", "openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"
    ),
    "anthropic": BuiltIn(
        "messages", "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    ),
}


@dataclass(frozen=True)
class Endpoint:
    api: Api
    url: str
    headers: dict[str, str] = field(repr=False)
    blame: Blame
    idle_seconds: float = 300
    detect_truncation: bool = True
    # Whose list prices apply if the address is not a known seller's.
    vendor: str | None = None


def endpoint_of(provider: str, settings: ProviderSettings, *, keyless: bool = False) -> Endpoint:
    """`keyless` is for a caller that signs in by other means."""
    built_in = BUILT_IN.get(provider)
    api = settings.api or (built_in.api if built_in else "chat")
    base, url_setting = settings.base_url, f"providers.{provider}.base_url in config.toml"
    key_env = settings.key_env or (built_in.key_env if built_in else None)
    if base is None and built_in:
        base, url_setting = os.environ.get(built_in.url_env, "").strip(), built_in.url_env
    key = os.environ.get(key_env, "").strip() if key_env and not keyless else ""
    if not key and settings.key_env and not keyless:
        raise UsageError(f"The provider {provider} needs a key. Set {key_env}.")
    if not base and built_in:
        if not key and not keyless:
            raise UsageError(f"{provider} needs a key. Set {key_env}, or {url_setting} for a server of your own.")
        base = built_in.base_url
    parts = _address(base, url_setting)
    path = parts.path.rstrip("/")
    path = (path.removesuffix("/v1") if api == "messages" else path) + _PATHS[api]
    key_setting = key_env or f"providers.{provider}.key_env in config.toml"
    if not re.fullmatch(r"[ -~]*", key):
        raise UsageError(f"{key_setting} holds a line break or another character that no key has. Set it again.")
    if not all(re.fullmatch(r"[\w-]+", k, re.A) and re.fullmatch(r"[ -~]*", v) for k, v in settings.headers.items()):
        raise UsageError(f"providers.{provider}.headers in config.toml must be printable ASCII. Correct them.")
    return Endpoint(
        api,
        parts._replace(path=path).geturl(),
        _sign_in(api, key) | settings.headers,
        Blame(parts.netloc, url_setting, key_setting),
        settings.idle_seconds,
        settings.detect_truncation,
        built_in.vendor if built_in else None,
    )


def _address(base: str | None, setting: str) -> SplitResult:
    try:
        parts = urlsplit(base or "")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        usable = False
    if not usable:  # The value is not shown, because a key pasted into the wrong setting would be.
        raise UsageError(f"{setting} is not an address. It should look like http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc:
        raise UsageError(f"{setting} holds a user name or a password. Take it out, and give the provider a key.")
    return parts


def _sign_in(api: Api, key: str) -> dict[str, str]:
    if api == "messages":
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return {"Authorization": f"Bearer {key}"} if key else {}
