"""Document reviews of uploaded files. Sign-off is an approval like any other."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from remit.app import inbox
from remit.app.app import App
from remit.app.idempotency import KeyReusedError, RequestKey, start_once
from remit.app.identity import Identity, visible_run
from remit.app.packets import (
    correction,
    latest_packet,
    most_files,
    packet_digest,
    require_documents_extra,
    review_setup,
)
from remit.app.titles import is_review, review_name
from remit.core.canonical import digest
from remit.core.errors import ConflictError, NotFoundError
from remit.core.events import RunStarted
from remit.core.ids import iso_time
from remit.core.state import RunState
from remit.core.threads import in_thread
from remit.journal.repository import Row
from remit.review.crosschecks import currency_named
from remit.review.kinds import Kind, load_kinds
from remit.runtime.metadata import checked_metadata
from remit.runtime.start import Order
from remit.runtime.summary import current_summary

_ADDS_TO = "adds_to"  # In a review's metadata: the review whose documents and corrections it has taken over.


async def begin(
    app: App,
    who: Identity,
    uploads: Sequence[str],
    idempotency_key: str | None,
    *,
    name: str | None,
    year: int | None,
    currency: str | None,
) -> str:
    require_documents_extra()
    arguments = {"year": year, "currency": currency_named(currency.strip()) if currency else None}
    order = app.order(who, arguments, metadata=checked_metadata({"name": name} if name else None))
    key = RequestKey.of(who, "reviews", idempotency_key, [uploads, arguments, name])
    return await start_once(app.journal, key, order, partial(_start, app, who, uploads))


async def add_documents(app: App, who: Identity, run: str, uploads: Sequence[str]) -> str:
    """A new review takes over the documents and corrections of this one, whose sign-off is withdrawn."""
    earlier = _review(app, who, run)
    if earlier.status == "running" or packet_digest(earlier) is None:
        raise ConflictError("This review has no finished packet to add to. Wait for it, or start a new review.")
    kept = {name: earlier.started.input.get(name) for name in ("year", "currency", "types", "expect")}
    metadata = earlier.started.metadata | {"name": review_name(earlier.started), _ADDS_TO: run}
    order = app.order(who, {}, metadata=checked_metadata(metadata))

    async def start(order: Order) -> str:
        for upload in uploads:
            app.uploads.find(who, upload)
        if earlier.ended is None:  # First, so that no correction can come after the packet that is taken over.
            await inbox.cancel(app, who, run)
        arguments = {name: value for name, value in kept.items() if value is not None}
        arguments |= {"earlier": packet_digest(app.journal.state(run)), "add": True}
        return await _start(app, who, uploads, replace(order, input=arguments))

    # The key is the review's own, so that two people cannot each make a successor that lacks the other's documents.
    failures = [row.id for row in _additions(app, who.tenant, run) if not _takes_over(app, row)]
    key = RequestKey(digest([who.tenant, run, failures])[-32:], digest(list(uploads)))
    try:
        return await start_once(app.journal, key, order, start)
    except KeyReusedError:
        raise ConflictError("Documents have been added to this review already. Add to its newest version.") from None


async def _start(app: App, who: Identity, uploads: Sequence[str], order: Order) -> str:
    with app.uploads.as_files(who, uploads, numbered=True) as paths:
        setup = review_setup(most_files(paths), app.setup.model or app.setups.models[0], app.setup.placement.backend)
        run = await app.dispatcher.start(setup, replace(order, inputs=paths))
    await in_thread(app.uploads.attach, who, uploads, run)
    return run


def search(app: App, who: Identity, limit: int, before: str | None, text: str | None) -> list[dict[str, Any]]:
    """Newest first, each in its newest version. `text` is looked for in names, users and the names of files."""
    journal, user = app.journal, None if who.has("approver") else who.user
    equal_to = {"tenant": who.tenant, "user": user, "kind": "workflow"}

    def is_wanted(row: Row) -> bool:
        if row.id == before or row.erased or (row.profile or "").partition("@")[0] != "document-review":
            return False
        if (successor := _successor(app, who.tenant, row.id)) and user in (None, successor.user):
            return False
        return not text or any(text.casefold() in each.casefold() for each in _names(app, journal.started(row.id)))

    rows = journal.search.candidates(equal_to, metadata={}, mentions=(), active=(None, None), up_to=before)
    states = (journal.state(row.id) for row in rows if is_wanted(row))
    return [_listed(app, state) for state in islice((each for each in states if is_review(each.started)), limit)]


def read(app: App, who: Identity, run: str) -> dict[str, Any]:
    """The run's summary, with its latest packet once there is one."""
    state, successor = _review(app, who, run), _successor(app, who.tenant, run)
    about = {"name": review_name(state.started), "seq": state.seq, "step": next(reversed(state.step_calls), None)}
    about |= {"replaced_by": successor and successor.id, "adds_to": state.started.metadata.get(_ADDS_TO)}
    packet = latest_packet(app.journal, state)
    return current_summary(app.journal, state) | about | {"packet": packet, "boxes": _boxes(state, packet)}


async def correct(app: App, who: Identity, run: str, request: dict[str, str]) -> None:
    wait, edit = correction(app.journal, app.journal.state(visible_run(who, app.journal, run).id), request)
    await inbox.approve(app, who, wait, edit, for_run=False)


def _review(app: App, who: Identity, run: str) -> RunState:
    state = app.journal.state(visible_run(who, app.journal, run).id)
    if not is_review(state.started):
        raise NotFoundError(f"{run} is not a review.")
    return state


def _boxes(state: RunState, packet: Any) -> dict[str, list[dict[str, Any]]]:
    """For each type in the packet, the boxes that a reviewer may add. `each` is what tells their lines apart."""
    present = {document["type"] for document in packet["documents"]} if packet else set()
    kinds = load_kinds(state.started.input.get("types"))
    return {name: _boxes_of(kind) for name, kind in kinds.items() if name in present}


def _boxes_of(kind: Kind) -> list[dict[str, Any]]:
    boxes: dict[str, dict[str, Any]] = {
        name: {"each": rule.each} for name, rule in kind.fields.items() if rule.optional or rule.each
    }
    boxes |= {name: {"each": None, "tick": rule.text is None} for name, rule in kind.details.items()}
    return [{"name": name, "label": kind.label_of(name), **about} for name, about in boxes.items()]


def _additions(app: App, tenant: str, run: str) -> list[Row]:
    equal_to = {"tenant": tenant, "kind": "workflow"}
    return list(app.journal.search.candidates(equal_to, metadata={_ADDS_TO: run}, mentions=(), active=(None, None)))


def _takes_over(app: App, addition: Row) -> bool:
    """One that ended before it had a packet leaves the earlier review as the newest."""
    return addition.status not in ("failed", "cancelled") or bool(packet_digest(app.journal.state(addition.id)))


def _successor(app: App, tenant: str, run: str) -> Row | None:
    return next((row for row in _additions(app, tenant, run) if _takes_over(app, row)), None)


def _names(app: App, started: RunStarted) -> list[str]:
    names = [started.metadata.get("name", ""), started.user, *(each.name for each in started.inputs)]
    earlier = started.metadata.get(_ADDS_TO)
    rows = app.journal.runs.newest(1, tenant=started.tenant, id=earlier, erased=False) if earlier else []
    return names + [name for row in rows for name in _names(app, app.journal.started(row.id))]


def _listed(app: App, state: RunState) -> dict[str, Any]:
    packet, output = latest_packet(app.journal, state), state.ended and state.ended.output
    return {
        "id": state.id,
        "name": review_name(state.started),
        "status": state.status,
        "user": state.started.user,
        "started_at": iso_time(state.started_at),
        "documents": packet and len(packet["documents"]),
        "questions": packet and len(packet["questions"]),
        "signed_off_by": output["signed_off_by"] if output else None,
    }
