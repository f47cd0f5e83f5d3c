"""Threads and their turns. The server owns the history: a client only ever sends its new words."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Row, select

from remit.app.catalog import setup_for_turn
from remit.app.identity import Identity, order_of
from remit.app.service import Choices, Service
from remit.core import events as ev
from remit.core.canonical import clean_text
from remit.core.errors import ConflictError, NotFoundError
from remit.core.ids import iso_time, new_id, now_ms
from remit.core.results import as_text
from remit.core.state import Call, RunState
from remit.core.threads import in_thread
from remit.journal.append import INSERT_THREAD
from remit.journal.journal import ErasedError
from remit.journal.schema import runs, threads
from remit.runtime.summary import summarize, title_of

# The system prompt, the tools' definitions, paths on the server and intents are not a client's business.
_PRIVATE = {"profile", "effective", "launch", "inputs", "account", "intent", "key", "driver", "opaque"}


async def create_thread(service: Service, who: Identity) -> str:
    row = {"tenant": who.tenant, "id": new_id("thr"), "user": who.user, "created_at": now_ms(), "turns": 0}
    await service.journal.database.awrite(lambda connection: INSERT_THREAD.run(connection, row | {"active_run": None}))
    return str(row["id"])


def find_thread(service: Service, who: Identity, thread: str) -> Row[Any]:
    row = service.journal.thread(who.tenant, thread)
    if row is None or row.user != who.user:
        raise NotFoundError(f"There is no thread {thread}. Create one with POST /v1/threads.")
    return row


def list_threads(service: Service, who: Identity, limit: int) -> list[dict[str, Any]]:
    """The user's conversations, newest first, each with the run that is active in it."""
    first = (runs.c.tenant == threads.c.tenant) & (runs.c.thread == threads.c.id) & (runs.c.turn == 1)
    query = select(threads, runs.c.id.label("first_run")).outerjoin(runs, first)
    chats = runs.c.id.is_(None) | ((runs.c.kind == "agent") & runs.c.parent.is_(None))
    query = query.where(threads.c.tenant == who.tenant, threads.c.user == who.user, chats)
    with service.journal.database.read() as connection:
        rows = connection.execute(query.order_by(threads.c.created_at.desc()).limit(limit)).all()
    return [_about(row) | {"title": title_of(service.journal, row.first_run)} for row in rows]


def read_thread(service: Service, who: Identity, thread: str) -> dict[str, Any]:
    row = find_thread(service, who, thread)
    states = service.journal.turns_before(who.tenant, thread, row.turns + 1)
    turns = [summarize(state) | {"seq": state.seq, "messages": messages(state)} for state in states]
    return _about(row) | {"runs": turns}


async def send(
    service: Service,
    who: Identity,
    thread: str,
    content: str,
    request: str | None = None,
    attachments: Sequence[str] = (),
    choices: Choices | None = None,
    profile: str | None = None,
) -> str:
    """Start a turn and return its run. The same `request` key again gives the same run."""
    if repeated := _repeated(service, who, thread, content, request):
        return repeated
    setup = setup_for_turn(service, who, profile, choices or Choices())
    with service.uploads.as_files(who, attachments) as paths:
        try:
            run = await service.start(setup, order_of(who, content, thread=thread, inputs=paths, request=request))
        except ConflictError:
            if repeated := _repeated(service, who, thread, content, request):
                return repeated
            raise
    if attachments:
        await in_thread(service.uploads.attach, who, attachments, run)
    return run


def public_event(record: ev.Record) -> dict[str, Any]:
    body = record.event.model_dump(mode="json", exclude=_PRIVATE)
    return {**body, "type": record.event.type, "seq": record.seq, "at": iso_time(record.at)}


def messages(state: RunState) -> list[dict[str, Any]]:
    started = state.started
    found: list[dict[str, Any]] = []
    if started.input is not None:
        role = "user" if started.parent is None else "reminder"
        found.append({"role": role, "text": as_text(started.input), "files": [each.name for each in started.inputs]})
    for turn in state.turns:
        found.append({"role": "assistant", "text": turn.reply.text, "calls": [_call(call) for call in turn.calls]})
    return found


def _call(proposed: Call) -> dict[str, Any]:
    call = proposed.final
    facts = {"id": call.id, "tool": call.tool, "arguments": call.arguments, "status": call.status}
    return facts | {"result": call.result, "rule": call.rule, "edited": call is not proposed}


def _about(row: Row[Any]) -> dict[str, Any]:
    return {"id": row.id, "created_at": iso_time(row.created_at), "turns": row.turns, "active_run": row.active_run}


def _repeated(service: Service, who: Identity, thread: str, content: str, request: str | None) -> str | None:
    if request is None:
        return None
    for row in service.journal.runs(1, tenant=who.tenant, thread=thread, user=who.user, request=request):
        with suppress(ErasedError):
            if service.journal.state(row.id).started.input != service.journal.masker.mask(clean_text(content)):
                raise ConflictError("This idempotency key was used for other words. Use a new key for a new turn.")
        return str(row.id)
    return None
