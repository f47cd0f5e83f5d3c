"""Remit over HTTP: `router` to mount in your own FastAPI app, or `application` for the whole server."""

from remit.core.errors import needs_extra

with needs_extra("server", "Serving over HTTP"):
    from remit.app.identity import Identity
    from remit.app.side_channel import SideChannel
    from remit.app.tokens import StoredToken, TokenStore
    from remit.server.access import Authorize
    from remit.server.assembly import application, router

__all__ = [
    "Authorize",
    "Identity",
    "SideChannel",
    "StoredToken",
    "TokenStore",
    "application",
    "router",
]
