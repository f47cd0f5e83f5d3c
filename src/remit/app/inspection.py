"""All that a run's page shows, from one reading of its events."""

from collections import Counter
from pathlib import PurePosixPath
from typing import Any, get_args

from remit.app.approvals import RunWaits, request_of, step_of
from remit.app.identity import Identity
from remit.app.titles import is_review, title
from remit.core.errors import RemitError
from remit.core.event_fields import RelationType
from remit.core.ids import iso_time
from remit.core.state import RunState
from remit.journal.journal import Journal
from remit.runtime.retries import retryable
from remit.runtime.summary import current_summary
from remit.runtime.trace import trace_of

MAX_CHILDREN = 200


def inspect_run(journal: Journal, who: Identity, run: str) -> dict[str, Any]:
    state, spans = trace_of(run, records := journal.records(run))
    started, waits = state.started, RunWaits(journal, state, records)
    own = [name for name, wait in state.waits.items() if wait.opened.kind != "subagent"]
    children = journal.runs.related_to(run, *get_args(RelationType))
    # The profile's prompt is not for members.
    prompt = state.effective["profile"].get("prompt", {}) if who.has("approver") else {}
    return current_summary(journal, state) | {
        "spans": [vars(span) for span in spans],
        "title": title(journal, run),
        "request": request_of(journal, started),
        "instructions": "\n\n".join(filter(None, map(prompt.get, ("systemPrompt", "appendSystemPrompt")))) or None,
        "started_at": iso_time(state.started_at),
        "profile_name": started.profile_label,
        "cancelled_by": state.cancelled_by,
        "relation": started.relation and started.relation.model_dump() | {"step": step_of(journal, started)},
        "mission": started.input["id"] if started.traits.sleeps else None,
        "review": is_review(started),
        "children": [
            {"id": row.id, "relation": row.relation, "status": row.status, "title": title(journal, row.id)}
            for row in children[-MAX_CHILDREN:]
        ],
        "waits": [waits.whole(name) if name in state.open_waits else waits.decided(name) for name in own],
        "files": named_artifacts(state),
        "retry": _retry(journal, who, state),
    }


def named_artifacts(state: RunState) -> list[dict[str, Any]]:
    """Of those that share a name, the last keeps it, and the others are numbered."""
    distinct = list({(each.name, each.blob): each for each in reversed(state.artifacts)}.values())[::-1]
    totals, seen, named = Counter(each.name for each in distinct), Counter[str](), []
    for each in distinct:
        seen[each.name] += 1
        suffix = PurePosixPath(each.name).suffix
        numbered = f"{each.name.removesuffix(suffix)} ({seen[each.name]} of {totals[each.name]}){suffix}"
        is_last = seen[each.name] == totals[each.name]
        named.append({"name": each.name if is_last else numbered, "digest": each.blob, "size": each.size})
    return named


def _retry(journal: Journal, who: Identity, state: RunState) -> dict[str, str | None] | None:
    """The run that retried this one, or why this person cannot. With neither, they can."""
    if state.status not in ("failed", "cancelled"):
        return None
    started, refusal = state.started, None
    for row in journal.runs.newest(1, tenant=started.tenant, thread=started.thread, turn=started.turn + 1):
        if not row.erased and journal.started(row.id).retry_of == state.id:
            return {"run": row.id, "refusal": None}
    try:
        retryable(journal, state.id)
    except RemitError as error:
        refusal = str(error)
    if started.user != who.user and not who.has("admin"):
        refusal = refusal or f"Only {started.user} or an admin can retry this run."
    return {"run": None, "refusal": refusal}
