"""Resolves a route such as `openai/gpt-5` to a model."""

import os
from urllib.parse import urlsplit

from remit.core.errors import UsageError
from remit.core.messages import Model
from remit.models.router import Router

KEY_SETTINGS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


def open_route(route: str) -> Model:
    """A model for one driver. Nothing is contacted or loaded yet."""
    provider, _, name = route.partition("/")
    if provider == "local":
        from remit.models.embedded import EmbeddedModel

        return Router(EmbeddedModel(name))
    if provider == "openai" and name:
        return Router(_openai(route, name))
    raise UsageError(f"{route!r} is not a model route. Use local, local/<repo or GGUF file> or openai/<model>.")


def _openai(route: str, name: str) -> Model:
    from remit.models.http import Endpoint
    from remit.models.openai_chat import OpenAIChat

    base, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY", "").strip()
    if not base and not key:
        raise UsageError(f"{route} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.")
    base = (base or "https://api.openai.com/v1").rstrip("/")
    if urlsplit(base).scheme not in ("http", "https"):
        raise UsageError(f"OPENAI_BASE_URL is {base!r}. It should look like http://127.0.0.1:8080/v1.")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return OpenAIChat(route, name, Endpoint(f"{base}/chat/completions", headers, "OPENAI_BASE_URL", "OPENAI_API_KEY"))
