"""Responses that are not JSON: event streams and files."""

import json
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

EVENT_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


def frame(data: Any, *, event: str | None = None, id: int | None = None) -> str:
    fields = (f"id: {id}\n" if id is not None else "") + (f"event: {event}\n" if event else "")
    return f"{fields}data: {json.dumps(data)}\n\n"


def event_stream(frames: AsyncIterator[str]) -> StreamingResponse:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(frames, media_type="text/event-stream", headers=headers)


def download(name: str, data: bytes) -> Response:
    """Whatever the file holds, a browser saves it and never runs it in this origin."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(data, media_type="application/octet-stream", headers=headers)
