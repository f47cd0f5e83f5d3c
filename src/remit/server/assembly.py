"""Puts the routes together, as a router or as a whole application."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.api.agent import Agent
from remit.api.program import home_of_program, setup_of
from remit.app.service import Service
from remit.app.side_channel import SideChannel
from remit.app.tokens import TokenStore
from remit.app.upkeep import kept_up
from remit.server import metrics
from remit.server.access import Access, Authorize
from remit.server.console.pages import SignInLinks, add_console
from remit.server.problems import GuardedRoute, problem_for
from remit.server.routes import (
    admin,
    catalog,
    chat,
    evals,
    gateway,
    inbox,
    jobs,
    missions,
    protocols,
    reviews,
    runs,
    sandboxes,
)
from remit.services.blueprint import Service as Hosted
from remit.services.runner import Runner

_SECURITY_HEADERS = {
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cross-origin-opener-policy": b"same-origin",
    b"cache-control": b"no-store",
}


def router(
    agent: Agent,
    authorize: Authorize | None = None,
    *,
    side_channel: SideChannel | None = None,
    tokens: TokenStore | None = None,
    new_mission_id: Callable[[], str] | None = None,
    services: Sequence[Hosted] = (),
) -> APIRouter:
    """Remit's routes for one agent, to include in your own app. Its lifespan resumes runs and fires timers."""
    service = Service(home_of_program(agent), setup_of(agent), side_channel, tokens, new_mission_id=new_mission_id)
    service.jobs = Runner(service, services)
    return routes_of(service, Access(service, authorize))


def application(
    agent: Agent,
    authorize: Authorize | None = None,
    *,
    side_channel: SideChannel | None = None,
    tokens: TokenStore | None = None,
    new_mission_id: Callable[[], str] | None = None,
    services: Sequence[Hosted] = (),
) -> FastAPI:
    """The routes, with the console, `/health`, CORS and security headers."""
    service = Service(home_of_program(agent), setup_of(agent), side_channel, tokens, new_mission_id=new_mission_id)
    service.jobs = Runner(service, services)
    return application_of(service, authorize)


def routes_of(service: Service, access: Access) -> APIRouter:
    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        async with kept_up(service):
            yield

    routes = APIRouter(route_class=GuardedRoute, lifespan=lifespan)
    products = (chat, runs, inbox, reviews, missions, jobs, evals)
    for part in (*products, protocols, gateway, catalog, sandboxes, admin, metrics):
        part.add_routes(routes, service, access)
    return routes


def application_of(service: Service, authorize: Authorize | None = None, links: SignInLinks | None = None) -> FastAPI:
    app = FastAPI(title="Remit", version=version("remit"), docs_url=None, redoc_url=None)
    access = Access(service, authorize)
    app.include_router(routes_of(service, access))
    add_console(app, service, access, links or SignInLinks())
    app.add_exception_handler(HTTPException, lambda request, error: problem_for(error))
    if origins := service.settings.cors_origins:
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    app.add_middleware(_SecurityHeaders)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


class _SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(h for h in _SECURITY_HEADERS.items() if h[0] not in own)]
            await send(message)

        await self._app(scope, receive, send_with_headers)
