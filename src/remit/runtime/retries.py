"""A retry is the next turn of its thread. It takes over what the attempts before it have finished."""

from collections.abc import Mapping
from typing import Any

from remit.core import events as ev
from remit.core.canonical import digest
from remit.core.errors import ConflictError, UsageError
from remit.core.event_fields import DELEGATED, EarlierEffect
from remit.core.ids import new_id
from remit.core.state import RunState
from remit.journal.journal import Journal
from remit.journal.log import RunLog
from remit.journal.repository import Row
from remit.profiles.profile import Profile, amended, remit_fields
from remit.runtime.relations import with_owned


def retryable(journal: Journal, run: str) -> RunState:
    state = journal.state(run)
    started = state.started
    if mission := run if started.traits.sleeps else started.related("step_of"):
        name = journal.started(mission).input["id"]
        raise UsageError(f"{run} is part of the mission {name}. Give its step `retries`, or start a new mission.")
    if state.status not in ("failed", "cancelled"):
        step = "Start a new run." if state.status == "completed" else f"Use `remit resume {run}`."
        raise ConflictError(f"{run} is {state.status}, and only a failed or cancelled run is retried. {step}")
    if started.subagent_of is not None:
        raise ConflictError(f"{run} is a subagent, which only its parent starts. Retry {started.parent}.")
    if not started.traits.retryable:
        raise UsageError(f"{run} is a kind of run ({started.kind}) that cannot be retried. Start it again.")
    if doubtful := next(iter(state.open_calls), None):
        resolve = f"remit resolve {run} {doubtful}"
        raise ConflictError(f"A call is in doubt. First say what happened: {resolve} --done, or {resolve} --not-done")
    thread = journal.threads.find(started.tenant, started.thread)
    if thread is not None and thread.turns != started.turn:
        raise ConflictError(f"The thread has gone on since {run}. Retry its last run, which `remit runs` shows.")
    if started.retry_of is not None and journal.runs.find(started.retry_of).erased:
        raise ConflictError(f"{started.retry_of} is erased, so what that attempt did is not known. Start a new run.")
    return state


def remembered_effects(journal: Journal, tenant: str, thread: str, turn: int) -> tuple[list[EarlierEffect], list[str]]:
    """What the attempts just before this turn were told of. An erased run leaves only the names of the tools.

    It also gives the runs that are not erased, whose own effects the turn will read from their records.
    """
    rows, told = list[Row](), list[EarlierEffect]()
    while turn > 1:
        row = journal.threads.turns(tenant, thread, turn - 1, turn)[0]
        if row.status == "completed":  # Any of its children may have been given up on, which only its record says.
            children = journal.runs.related_to(row.id, *DELEGATED)
            rows += (each for child in children for each in with_owned(journal, child))
            break
        if not row.erased:
            told += journal.started(row.id).earlier_effects
        rows += with_owned(journal, row)
        turn -= 1
    erased = [row.id for row in rows if row.erased]
    tools = journal.tallies.outside_tools(tenant, erased) if erased else []
    told += (EarlierEffect(tool=tool, description=f"{tool}, in an attempt that has been erased") for tool in tools)
    return list(dict.fromkeys(told)), [row.id for row in rows if not row.erased]


def with_budget(effective: dict[str, Any], budget: Mapping[str, Any] | None) -> dict[str, Any]:
    return effective | {"profile": amended(Profile(effective["profile"]), budget=budget).to_dict()}


async def queue_retry(
    journal: Journal, run: str, model: str | None, budget: Mapping[str, Any] | None, **changes: Any
) -> str:
    """Record the retry of a server's run, for a server to drive. It needs none of the run's code."""
    state = retryable(journal, run)
    started, effective = state.started, with_budget(state.effective, budget)
    if started.job is not None and started.job.payment is not None:
        raise UsageError(f"{run} was paid for, so its service's `on_failure` decides what follows.")
    if model not in (None, started.launch.model) and remit_fields(Profile(effective["profile"])).subscription:
        raise UsageError(f"{run} uses a subscription, whose token goes to one provider. Retry it with the same model.")
    remembered, kept = remembered_effects(journal, started.tenant, started.thread, started.turn + 1)
    following = {
        "turn": started.turn + 1,
        "retry_of": run,
        "root": state.root,
        "idempotency_key": None,
        "fingerprint": None,
        "start_key": None,
        "attachments": (),
        "history": (),
        "notes": (),
        "earlier_effects": tuple(remembered),
        "queued": True,
        "input": started.input if started.traits.input == "arguments" else None,
        "inputs": (),
        "inbox": None,
        "effective": effective,
        "effective_digest": digest(effective),
        "launch": started.launch.model_copy(update={"model": model or started.launch.model}),
    }
    labels = {"untrusted": state.untrusted, "confidential": state.confidential, "restored": state.restored}
    event: ev.RunStarted = started.model_copy(update=following | labels | changes)
    log = await RunLog.create(journal, new_id("run"), event, kept)
    await log.close()
    return log.run
