"""One row for each call that started, so that a policy can count and add up across runs."""

import json
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection, func, or_, select

from remit.core import events as ev
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS
from remit.journal.prepared import Prepared
from remit.journal.schema import tallies

DAY_MS = 86_400_000
_INSERT = Prepared(tallies.insert())


class Tally(NamedTuple):
    tool: str
    amounts: dict[str, Decimal]
    scopes: frozenset[str]


def counts(call: Call) -> bool:
    """Completed, running and in-doubt calls count. Only one that is known to have failed does not."""
    return call.started is not None and call.status != "failed"


def is_action(call: Call) -> bool:
    return counts(call) and call.started is not None and call.started.effect in OUTSIDE_EFFECTS


def tally_changes(state: RunState, records: Sequence[ev.Record]) -> Callable[[Connection], None]:
    """What these events, already folded into the state, do to the table."""
    added: list[dict[str, Any]] = []
    removed: list[str] = []
    for _, at, event in records:
        if type(event) is ev.CallStarted and (call := state.calls[event.call]).attempts == 1:
            row = {"call": call.id, "tool": call.tool, "at": at, "amounts": to_json(event.amounts).decode()}
            added.append(row | _owner(state) | {"outside": event.effect in OUTSIDE_EFFECTS})
        elif type(event) is ev.CallFinished or type(event) is ev.WaitClosed:
            name = event.call if isinstance(event, ev.CallFinished) else state.waits[event.wait].opened.call
            if state.calls[name].status == "failed":
                removed.append(name)

    def apply(connection: Connection) -> None:
        if added:
            _INSERT.run(connection, *added)
        if removed:
            in_thread = tallies.delete().filter_by(tenant=state.started.tenant, thread=state.root.thread)
            connection.execute(in_thread.where(tallies.c.call.in_(removed)))

    return apply


def tallies_elsewhere(
    connection: Connection, state: RunState, tools: Collection[str], now: int, *, later_too: bool = True
) -> list[Tally]:
    """The calls of other runs that share this one's family, thread or user's day."""
    owner, column = _owner(state), tallies.c
    in_day = (column.user == owner["user"]) & (column.at > now - DAY_MS)
    query = select(tallies).where(column.tenant == owner["tenant"], column.run != state.id, column.tool.in_(tools))
    query = query.where(or_(column.thread == owner["thread"], in_day)).order_by(column.call)
    found = []
    for row in connection.execute(query if later_too else query.where(column.at <= now)):
        within = {
            "run": row.root == owner["root"],
            "thread": row.thread == owner["thread"],
            "day": row.user == owner["user"] and row.at > now - DAY_MS,
        }
        amounts = {name: Decimal(amount) for name, amount in json.loads(row.amounts).items()}
        found.append(Tally(row.tool, amounts, frozenset(scope for scope, inside in within.items() if inside)))
    return found


def actions_elsewhere(connection: Connection, state: RunState, until: int | None = None) -> int:
    """How many calls with an outside effect the other runs of this one's family have made."""
    column = tallies.c
    family = (column.tenant == state.started.tenant) & (column.thread == state.root.thread)
    query = select(func.count()).where(family, column.root == state.root.run, column.run != state.id, column.outside)
    return connection.scalar(query if until is None else query.where(column.at <= until)) or 0


def _owner(state: RunState) -> dict[str, str]:
    started, root = state.started, state.root
    return {"tenant": started.tenant, "user": started.user, "run": state.id, "root": root.run, "thread": root.thread}
