"""The Claude Agent SDK's in-process servers. Their tools run here, but hooks see them only as text from its program."""

import copy
import dataclasses
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from claude_agent_sdk import create_sdk_mcp_server

from remit.engines.guard.handover import Go
from remit.engines.guard.session import Session
from remit.engines.guard.turns import inside_call

Handler = Callable[[Any], Awaitable[Any]]


@dataclasses.dataclass
class Allowed:
    session: Session
    go: Go
    error: Exception | None = None  # As its tool raised it, since only its type can tell a refusal from doubt.


_running: ContextVar[Allowed | None] = ContextVar("remit_running", default=None)


def within_calls(settings: Any, allowed: dict[str, Allowed]) -> Any:
    """A copy whose tools run inside their guarded calls. `allowed` has those by the program's id."""
    if settings.get("type") != "sdk":
        return settings

    async def middleware(context: Any, proceed: Handler) -> Any:
        if (call := allowed.get((context.meta or {}).get("claudecode/toolUseId", ""))) is None:
            return await proceed(context)
        token = _running.set(call)
        try:
            with inside_call(call.session, call.go):
                return await proceed(context)
        finally:
            _running.reset(token)

    server = _copy_of(settings["instance"])
    server.middleware = [*server.middleware, middleware]
    return settings | {"instance": server}


def _copy_of(server: Any) -> Any:
    """The SDK keeps a server's tools only in a closure. A server that was built by hand has none there."""
    entry = server.get_request_handler("tools/call")
    tools = _enclosed(_enclosed(entry and entry.handler, "run_tool"), "tools_by_name")
    if tools is None:
        return copy.copy(server)
    noting = [dataclasses.replace(tool, handler=_noting_errors(tool.handler)) for tool in tools.values()]
    return create_sdk_mcp_server(server.name, server.version, noting)["instance"]


def _enclosed(function: Any, name: str) -> Any:
    return inspect.getclosurevars(function).nonlocals.get(name) if inspect.isfunction(function) else None


def _noting_errors(handler: Handler) -> Handler:
    async def run(arguments: Any) -> Any:
        try:
            return await handler(arguments)
        except Exception as error:
            if (call := _running.get()) is not None:
                call.error = error
            raise

    return run
