"""A model that says exactly what a test tells it to."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from remit.core.errors import RunError
from remit.core.messages import Progress, Proposal, Reply, Request
from remit.core.money import FREE, Price

__all__ = ["ScriptedModel", "call"]

Line = str | Proposal | Sequence[Proposal] | Exception


def call(tool: str, /, **arguments: Any) -> Proposal:
    """A reply that calls a tool. A list of these is one reply with parallel calls."""
    return Proposal(tool, json.dumps(arguments))


class ScriptedModel:
    """Gives its replies in order: text, calls, an exception to raise, or a function of the request.

    Being asked once too often fails the run. `requests` holds what it was asked, and `unused` what is left.
    """

    route = "scripted"
    window: int | None = None
    vision = False

    def __init__(self, *replies: Line | Callable[[Request], Line]) -> None:
        self.unused = list(replies)
        self.requests: list[Request] = []

    @property
    def prices(self) -> dict[str, Price | None]:
        return {self.route: FREE}

    def describe(self) -> list[dict[str, str]]:
        return [{"route": self.route, "host": "embedded"}]

    async def prepare(self) -> None:
        pass

    async def complete(self, request: Request, progress: Progress) -> Reply:
        self.requests.append(replace(request, messages=tuple(request.messages)))
        if not self.unused:
            raise RunError("model", "script_ended", f"The script has no reply for request {len(self.requests)}.")
        line = self.unused.pop(0)
        if callable(line):
            line = line(request)
        if isinstance(line, Exception):
            raise line
        if isinstance(line, str):
            progress.text(line)
            return Reply(line)
        return Reply(calls=(line,) if isinstance(line, Proposal) else tuple(line))

    async def aclose(self) -> None:
        pass
