"""Tools over plain HTTP and MCP, and turns over AG-UI."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ag_ui.core import RunAgentInput
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Request, Response
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from remit.app import ag_ui, dispatch
from remit.app.identity import Identity
from remit.app.service import Service
from remit.core.errors import RemitError
from remit.core.results import as_text
from remit.core.threads import in_thread
from remit.server.access import Access
from remit.server.problems import GuardedRoute
from remit.server.streams import EVENT_STREAM, event_stream


def add_routes(router: APIRouter, service: Service, access: Access) -> None:
    caller = access.needs("tools")

    @router.post("/v1/runs/{run}/token", status_code=201)
    async def turn_token(run: str, who: Identity = access.needs("chat")) -> Any:
        """A short-lived token that reaches this turn's side channel, and nothing else."""
        token = await in_thread(dispatch.turn_token, service, who, run)
        return {"token": token, "expires_in": dispatch.TURN_TOKEN_SECONDS}

    @router.get("/v1/tools")
    async def tools(who: Identity = caller) -> Any:
        return [spec.definition() for spec in dispatch.offered(service, who)]

    @router.post("/v1/tools/{tool}")
    async def call_tool(tool: str, arguments: dict[str, Any], who: Identity = caller) -> Any:
        return await dispatch.dispatch(service, who, tool, arguments)

    @router.post("/ag-ui", responses=EVENT_STREAM)
    async def run_agent(given: RunAgentInput, who: Identity = access.needs("chat")) -> Response:
        run, after = await ag_ui.begin(service, who, given)
        encoder = EventEncoder()
        return event_stream(encoder.encode(event) async for event in ag_ui.events(service, given, run, after))

    router.include_router(_mcp_router(service, caller))


class _Delegated(Response):
    """Hands the request to the MCP SDK, which writes the response itself."""

    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        super().__init__()
        self._manager = manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._manager.handle_request(scope, receive, send)


def _mcp_router(service: Service, caller: Any) -> APIRouter:
    async def list_tools(context: Any, params: object) -> types.ListToolsResult:
        specs = dispatch.offered(service, context.request.state.who)
        return types.ListToolsResult(
            tools=[types.Tool(name=spec.name, description=spec.description, input_schema=spec.schema) for spec in specs]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            outcome = await dispatch.dispatch(service, context.request.state.who, params.name, params.arguments or {})
        except RemitError as error:
            outcome = {"ok": False, "code": "invalid", "message": str(error)}
        text = as_text(outcome["result"] if outcome["ok"] else outcome["message"])
        content: list[Any] = [types.TextContent(type="text", text=text)]
        return types.CallToolResult(content=content, structured_content=outcome, is_error=not outcome["ok"])

    server = Server("remit", on_list_tools=list_tools, on_call_tool=call_tool)
    managers: list[StreamableHTTPSessionManager] = []

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        managers[:] = [StreamableHTTPSessionManager(server, json_response=True, stateless=True)]  # One runs only once.
        async with managers[0].run():
            yield

    router = APIRouter(route_class=GuardedRoute, lifespan=lifespan)

    @router.post("/mcp", include_in_schema=False)
    async def mcp(request: Request, who: Identity = caller) -> Response:
        request.state.who = who
        return _Delegated(managers[0])

    return router
