"""Decisions made over HTTP. Who decides comes from their identity, and never from what they send."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from remit.app.identity import Identity, visible_run
from remit.app.service import Service
from remit.core.errors import ConflictError, NotFoundError, UsageError
from remit.core.threads import in_thread
from remit.gate.validate import Validator
from remit.runtime import decisions, runs
from remit.runtime.summary import pending_waits
from remit.tools.people import form_schema


def pending(service: Service, who: Identity) -> list[dict[str, Any]]:
    waits = pending_waits(service.journal, who.tenant)
    owners = {run: service.journal.run(run).user for run in {wait["run"] for wait in waits}}
    return [wait | {"user": owners[wait["run"]]} for wait in waits if who.sees(owners[wait["run"]])]


async def approve(service: Service, who: Identity, wait: str, edit: Mapping[str, Any] | None, for_run: bool) -> str:
    def record() -> str:
        return decisions.approve(service.journal, wait, who.user, edit, roles=who.roles, for_run=for_run)

    _require_approver(service, who, wait)
    return await _decide(service, record)


async def reject(service: Service, who: Identity, wait: str, reason: str | None) -> str:
    _require_approver(service, who, wait)
    return await _decide(service, lambda: decisions.reject(service.journal, wait, who.user, reason))


async def answer(service: Service, who: Identity, wait: str, given: str | Mapping[str, Any]) -> str:
    """An answer counts as the user's own words, so only the run's user gives it."""
    run = service.journal.run_of_wait(wait, who.tenant)
    if service.journal.run(run).user != who.user:
        raise NotFoundError(f"There is no question {wait} for {who.user}.")
    state = service.journal.state(run)
    fields = state.calls[state.waits[wait].opened.call].arguments.get("fields")
    if fields and (problems := Validator(form_schema(fields), "the question").problems(given)):
        raise UsageError(f"The answer does not fit the question's fields: {problems}.")
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    return await _decide(service, lambda: decisions.answer(service.journal, wait, who.user, text))


async def resolve(service: Service, who: Identity, run: str, call: str, done: bool, force: bool) -> str:
    def record() -> str:
        return decisions.resolve(service.journal, run, call, who.user, done=done, force=force, roles=who.roles)

    visible_run(who, service.journal, run)
    return await _decide(service, record)


async def cancel(service: Service, who: Identity, run: str) -> None:
    visible_run(who, service.journal, run)
    await runs.cancel(service.home, run, who.user)


def _require_approver(service: Service, who: Identity, wait: str) -> None:
    """A plan authorizes nothing, so the person who asked for it may judge it."""
    run = service.journal.run_of_wait(wait, who.tenant)
    state = service.journal.state(run)
    if not (state.waits[wait].opened.kind == "plan" and state.started.user == who.user and "chat" in who.scopes):
        who.require("approvals", "approver")


async def _decide(service: Service, record: Callable[[], str]) -> str:
    try:
        run = await in_thread(record)
    except decisions.ExpiredError as expired:  # Resuming asks afresh.
        await service.resume(expired.run)
        raise ConflictError("That request had expired, so it has been asked again. Decide the new one.") from None
    if service.journal.run(run).status == "running":
        await service.resume(run)
    return run
