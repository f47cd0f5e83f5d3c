"""The one dispatcher for calls that arrive from outside the loop, over HTTP or MCP."""

from dataclasses import replace
from typing import Any

from sqlalchemy import select

from remit.app.identity import Identity
from remit.app.service import Service
from remit.app.side_channel import SIDE_TOOLS
from remit.core.canonical import check_strict, digest
from remit.core.errors import ConflictError, NotFoundError, UsageError
from remit.core.ids import now_ms
from remit.core.tool import ToolSpec
from remit.journal.schema import runs
from remit.runtime.one_call import as_one_call, outcome_of

TURN_TOKEN_SECONDS = 900
_LABELS_LAST_MS = 86_400_000


def offered(service: Service, who: Identity) -> list[ToolSpec]:
    """A turn's token reaches only the side channel. Tools that need a conversation's files are not offered."""
    own = {tool.spec.name for tool in service.setup.tools}
    specs = [tool.spec for tool in service.plan.authority.offered if tool.spec.waits_for is None]
    return [spec for spec in specs if spec.name in own and (spec.name in SIDE_TOOLS) == (who.run is not None)]


def turn_token(service: Service, who: Identity, run: str) -> str:
    row = who.find_run(service.journal, run)
    if row.user != who.user or row.kind != "agent":
        raise NotFoundError(f"{run} is not a turn of {who.user}'s.")
    narrow = Identity(who.tenant, who.user, scopes=("tools",), key=who.key, run=run)
    return service.keys.issue(narrow, TURN_TOKEN_SECONDS / 86_400)[1]


async def dispatch(service: Service, who: Identity, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A call that had to wait is not proposed again: sending it again collects its outcome, once."""
    if tool not in {spec.name for spec in offered(service, who)}:
        raise NotFoundError(f"There is no tool {tool!r:.100} for this token. GET /v1/tools lists them.")
    try:
        check_strict(wanted := {"tool": tool, "arguments": arguments})
    except ValueError as error:
        raise UsageError(f"The arguments are not I-JSON: {error}.") from None
    journal, key = service.journal, digest([who.run, wanted])
    waited = journal.runs(1, tenant=who.tenant, user=who.user, kind="call", request=key)
    if waited:
        run = waited[0].id
        await service.resume(run)
    else:
        order = replace(who.order(wanted, parent=who.run, request=key), labels_from=_last_call(service, who))
        run = await service.start(as_one_call(service.setup), order)
    state = await service.hub.at_rest(run)
    if state.status != "waiting":
        collected = runs.update().where(runs.c.id == run).values(request=None)
        await journal.database.awrite(lambda connection: connection.execute(collected))
    if state.status == "running":
        raise ConflictError(f"{run} is still going. Send the call again for its outcome.")
    return outcome_of(state)


def _last_call(service: Service, who: Identity) -> str | None:
    """Remit cannot see the caller's context, so what it returned to this user in the last day counts as in it."""
    mine = (runs.c.tenant == who.tenant) & (runs.c.user == who.user) & (runs.c.kind == "call") & ~runs.c.erased
    query = (
        select(runs.c.id).where(mine, runs.c.created_at > now_ms() - _LABELS_LAST_MS).order_by(runs.c.updated_at.desc())
    )
    with service.journal.database.read() as connection:
        found = connection.scalar(query.limit(1))
    return None if found is None else str(found)
