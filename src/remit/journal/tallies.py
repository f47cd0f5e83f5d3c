"""What calls have added up to, for a policy's `context.history`.

Each call that starts adds a tally, and one that turns out not to have happened adds the opposite. A capped call's
commit rolls its tenant's new tallies up into totals, so a check reads few rows however long the history is.

A run that is told of an earlier attempt's effects adds a tally of no calls for each tool, which outlasts its erasure.

A guarded turn that goes on inside another family of runs adds a copy of each tally there, and is held to the totals of
both families. So are the runs that its tools start.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Context, Decimal
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import BigInteger, Connection, Table, bindparam, false, func, literal, or_, select, true

from remit.core import events as ev
from remit.core.canonical import digest
from remit.core.event_fields import Root
from remit.core.quorums import person_key
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS
from remit.journal.prepared import Prepared, Query
from remit.journal.repository import Repository
from remit.journal.schema import period_totals, tallies, totals

DAY_MS = 86_400_000
MONTH_MS = 30 * DAY_MS
_PERIODS_MS = {"day": DAY_MS, "week": 7 * DAY_MS, "month": MONTH_MS}
# Each scope that is a stretch of time: whose calls it covers, and how far back.
WINDOWS = {
    prefix + period: (whose, ms)
    for prefix, whose in {"": "user", "tenant_": "tenant", "destination_": "destination"}.items()
    for period, ms in _PERIODS_MS.items()
}
SCOPES = ("run", "thread", *WINDOWS)
_SPANS_MS = (60_000, 3_600_000, DAY_MS)  # Totals are kept for each minute, hour and day.
_ROLL_UP_FROM = 16
_ROLL_UP_MOST = 5_000  # In one commit. A tenant's first cap may find a long history.
_SIMULATED = "simulated "  # Before a tally's destinations. It then counts only within its own family of runs.
# In place of a copy's destinations. It counts only where the original does not.
_FOR_RUN, _FOR_RUN_AND_THREAD = "copy for run", "copy for run and thread"
_END_OF_TIME = 2**62
_EXACT = Context(prec=200)


def _bound(*names: str) -> dict[str, Any]:
    return {name: bindparam(name) for name in names}


class Tally(NamedTuple):
    call: str
    user: str
    thread: str
    root: str
    tool: str
    at: int
    calls: int
    amounts: str
    destinations: str


_INSERT = Prepared(tallies.insert())
_COUNTED = tallies.c[Tally._fields]
_OF_TENANT = select(*_COUNTED).filter_by(**_bound("tenant"))
# Every time is in this range. Without it, SQLite reads all of the tenant's rows in place of the index.
_EVER = tallies.c.at.between(literal(0, BigInteger), literal(_END_OF_TIME, BigInteger))
_NOT_ROLLED = (tallies.c.rolled == false()) & _EVER
_UNROLLED = Query(_OF_TENANT.where(_NOT_ROLLED))
_OLDEST_FIRST = select(tallies.c.at).filter_by(**_bound("tenant")).where(_NOT_ROLLED).order_by(tallies.c.at)
_UNROLLED_TIMES = Query(_OLDEST_FIRST.limit(bindparam("most")))
_BETWEEN = tallies.c.at > bindparam("after"), tallies.c.at < bindparam("before")
_ROLLED_BETWEEN = Query(_OF_TENANT.where(tallies.c.rolled == true(), *_BETWEEN))
_TALLY = Query(select(tallies.c.call).filter_by(**_bound("tenant", "thread", "call")))
_TOTALS = Query(select(totals).filter_by(**_bound("tenant", "thread", "root")))
_SPANS = select(period_totals).filter_by(**_bound("tenant", "owner", "tool", "span"))
_PERIOD_TOTALS = Query(_SPANS.where(period_totals.c.at >= bindparam("first"), period_totals.c.at < bindparam("before")))


class Total(NamedTuple):
    calls: int = 0
    amounts: dict[str, Decimal] = {}  # noqa: RUF012

    def plus(self, calls: int, amounts: dict[str, Any]) -> "Total":
        added = {name: _EXACT.add(self.amounts.get(name, 0), Decimal(amount)) for name, amount in amounts.items()}
        return Total(self.calls + calls, self.amounts | added)


class Counter(NamedTuple):
    """One total that a rule reads."""

    scope: str
    tool: str  # In lower case.
    destination: str = ""  # Its digest, in a scope that is about one.


History = dict[Counter, Total]


class _Adder:
    """Adds to the rows of a table of totals."""

    def __init__(self, table: Table) -> None:
        self._key = list(table.primary_key.columns.keys())
        self._find = Query(select(table).filter_by(**_bound(*self._key)))
        self._delete, self._insert = Prepared(table.delete().filter_by(**_bound(*self._key))), Prepared(table.insert())

    def add(self, connection: Connection, added: dict[tuple[Any, ...], list[Any]], **further: int) -> None:
        for key, rows in added.items():
            this = dict(zip(self._key, key, strict=True))
            if stored := self._find.rows(connection, **this):
                self._delete.run(connection, this)
            total = _sum([*stored, *rows])
            sums = {"calls": total.calls, "amounts": to_json(total.amounts).decode()}
            self._insert.run(connection, this | sums | further)


_THREAD_ADDER, _PERIOD_ADDER = _Adder(totals), _Adder(period_totals)


def counts(call: Call) -> bool:
    """Completed, running and in-doubt calls count. Only one that is known to have failed does not."""
    return call.started is not None and call.status != "failed"


def is_action(call: Call) -> bool:
    return counts(call) and call.started is not None and call.started.effect in OUTSIDE_EFFECTS


def tallies_of(state: RunState, records: Iterable[ev.Record]) -> list[dict[str, Any]]:
    """The rows that these events, already folded into the state, add."""
    rows = []
    for _, _, event in records:
        if type(event) is ev.CallStarted and (call := state.calls[event.call]).attempts == 1:
            rows += _rows(state, call, 1)
        elif type(event) is ev.CallFinished or type(event) is ev.WaitClosed:
            name = event.call if isinstance(event, ev.CallFinished) else state.waits[event.wait].opened.call
            if (call := state.calls[name]).status == "failed":
                rows += _rows(state, call, -1)
        elif type(event) is ev.RunStarted:
            rows += (told_row(state, effect.tool) for effect in event.earlier_effects)
    return list({row["call"]: row for row in rows}.values())


def insert_tallies(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        _INSERT.run(connection, *rows)


def read_history(
    connection: Connection, state: RunState, wanted: Collection[Counter], now: int, unwritten: Sequence[dict[str, Any]]
) -> History:
    """With the run's own tallies that are on their way, each counted once whether or not it has just arrived."""
    coming = [_tally(row) for row in unwritten if not _TALLY.rows(connection, **row)]
    recent = [*_UNROLLED.rows(connection, tenant=state.started.tenant), *coming]
    return {
        counter: _most(
            _sum([*_rolled(connection, state, root, counter, now), *_within(recent, state, root, counter, now)])
            for root in _roots(state, counter)
        )
        for counter in wanted
    }


def roll_up(connection: Connection, tenant: str, now: int) -> None:
    """Under the tenant's lock. Tallies that others add meanwhile wait for the next time."""
    if len(times := _UNROLLED_TIMES.rows(connection, tenant=tenant, most=_ROLL_UP_MOST)) < _ROLL_UP_FROM:
        return
    batch = tallies.c.rolled == false(), tallies.c.at.between(times[0].at, times[-1].at)
    rolling = tallies.update().filter_by(tenant=tenant).where(*batch).values(rolled=True)
    oldest = now - MONTH_MS - DAY_MS
    by_thread: dict[tuple[Any, ...], list[Any]] = {}
    by_period: dict[tuple[Any, ...], list[Any]] = {}
    for row in connection.execute(rolling.returning(*_COUNTED)).all():
        for root in [row.root] if row.destinations == _FOR_RUN else [row.root, ""]:
            by_thread.setdefault((tenant, row.thread, root, row.tool.lower()), []).append(row)
        for owner in _owners(row) if row.at > oldest else ():
            for span in _SPANS_MS:
                by_period.setdefault((tenant, owner, row.tool.lower(), span, row.at - row.at % span), []).append(row)
    _THREAD_ADDER.add(connection, by_thread, at=now)
    _PERIOD_ADDER.add(connection, by_period)
    connection.execute(period_totals.delete().where(period_totals.c.at < oldest))


def actions_elsewhere(connection: Connection, state: RunState, until: int | None = None) -> int:
    """How many calls with an outside effect the other runs of this one's family have made."""
    column = tallies.c

    def made_in(root: Root) -> int:
        family = column.tenant == state.started.tenant, column.thread == root.thread, column.root == root.run
        query = select(func.sum(column.calls)).where(*family, column.run != state.id, column.outside)
        return int(connection.scalar(query if until is None else query.where(column.at <= until)) or 0)

    return max(map(made_in, _roots(state)))


class Tallies(Repository):
    """A live decision reads its history through its log instead, whose commit checks the totals again."""

    def history_at(self, state: RunState, wanted: Collection[Counter], then: int) -> History:
        """`state` is the run as it was then."""
        column = tallies.c
        longest = max((WINDOWS[each.scope][1] for each in wanted if each.scope in WINDOWS), default=0)
        near = or_(column.thread.in_([root.thread for root in _roots(state)]), column.at > then - longest)
        of_tools = func.lower(column.tool).in_({each.tool for each in wanted})
        query = select(*_COUNTED).filter_by(tenant=state.started.tenant)
        others = self._rows(query.where(near, column.run != state.id, column.at <= then, of_tools)) if wanted else []
        rows = [
            *others,
            *(_tally(row) for call in filter(counts, state.calls.values()) for row in _rows(state, call, 1)),
        ]
        return {
            counter: _most(_sum(_within(rows, state, root, counter, then)) for root in _roots(state, counter))
            for counter in wanted
        }

    def outside_tools(self, tenant: str, runs: Collection[str]) -> list[str]:
        """Those with which these runs have had an effect, or were told of one.

        It reads all of the tenant's tallies, since a run's are filed under its root's thread and not its own.
        """
        column = tallies.c
        query = select(column.tool).filter_by(tenant=tenant).where(column.outside, column.run.in_(runs))
        acted, was_told = func.sum(column.calls) > 0, func.min(func.abs(column.calls)) == 0
        return self._column(query.group_by(column.tool).having(acted | was_told).order_by(column.tool))

    def actions_at(self, state: RunState, then: int) -> int:
        with self._database.read() as connection:
            return actions_elsewhere(connection, state, then)


def _roots(state: RunState, counter: Counter | None = None) -> list[Root]:
    return (
        [state.root]
        if state.host_root is None or (counter and counter.scope in WINDOWS)
        else [state.root, state.host_root]
    )


def _most(totals: Iterable[Total]) -> Total:
    most, *others = totals
    for total in others:
        amounts = {name: max(amount, most.amounts.get(name, amount)) for name, amount in total.amounts.items()}
        most = Total(max(most.calls, total.calls), most.amounts | amounts)
    return most


def _rolled(connection: Connection, state: RunState, root: Root, counter: Counter, now: int) -> Iterator[Any]:
    """A window is single tallies up to a whole minute, minutes up to a whole hour, hours, and then days."""
    tenant = state.started.tenant
    if counter.scope not in WINDOWS:
        rows = _TOTALS.rows(connection, tenant=tenant, thread=root.thread, root=root.run * (counter.scope == "run"))
        yield from (row for row in rows if row.tool == counter.tool)
        return
    since = now - WINDOWS[counter.scope][1]
    edges = [since - since % span + span for span in _SPANS_MS]
    singles = _ROLLED_BETWEEN.rows(connection, tenant=tenant, after=since, before=edges[0])
    yield from _within(singles, state, root, counter, now)
    which = {"tenant": tenant, "owner": _owner_of(counter, state), "tool": counter.tool}
    for span, first, before in zip(_SPANS_MS, edges, [*edges[1:], _END_OF_TIME], strict=True):
        yield from _PERIOD_TOTALS.rows(connection, **which, span=span, first=first, before=before)


def _within(rows: Iterable[Any], state: RunState, root: Root, counter: Counter, now: int) -> list[Any]:
    of_tool = (row for row in rows if row.tool.lower() == counter.tool)
    if counter.scope == "run":
        return [row for row in of_tool if row.root == root.run]
    if counter.scope == "thread":
        return [row for row in of_tool if row.thread == root.thread and row.destinations != _FOR_RUN]
    owner, since = _owner_of(counter, state), now - WINDOWS[counter.scope][1]
    return [row for row in of_tool if row.at > since and owner in _owners(row)]


def user_as_owner(user: str) -> str:
    return f"user {person_key(user)}"


def _owner_of(counter: Counter, state: RunState) -> str:
    whose = WINDOWS[counter.scope][0]
    owner = {"user": user_as_owner(state.started.user), "tenant": "tenant"}.get(whose, counter.destination)
    return _apart(owner, state.root.run) if state.started.simulated else owner


def _owners(row: Any) -> list[str]:
    if row.destinations in (_FOR_RUN, _FOR_RUN_AND_THREAD):
        return []
    owners = ["tenant", user_as_owner(row.user), *row.destinations.removeprefix(_SIMULATED).split()]
    return [_apart(owner, row.root) for owner in owners] if row.destinations.startswith(_SIMULATED) else owners


def _apart(owner: str, root: str) -> str:
    return digest([owner, root])


def _sum(rows: Iterable[Any]) -> Total:
    total = Total()
    for row in rows:
        total = total.plus(row.calls, json.loads(row.amounts))
    return total


def _tally(row: dict[str, Any]) -> Tally:
    return Tally._make(row[name] for name in Tally._fields)


def _place(state: RunState) -> dict[str, Any]:
    started, root = state.started, state.root
    return {"tenant": started.tenant, "user": started.user, "run": state.id, "root": root.run, "thread": root.thread}


def told_row(state: RunState, tool: str) -> dict[str, Any]:
    nothing = {"calls": 0, "amounts": "{}", "destinations": "", "outside": True, "rolled": False}
    return _place(state) | {"call": f"{state.id} told of {tool}", "tool": tool, "at": state.started_at} | nothing


def _rows(state: RunState, call: Call, sign: int) -> list[dict[str, Any]]:
    row = _row(state, call, sign)
    if (host := call.host_root) is None:
        return [row]
    scope = _FOR_RUN if host.thread == state.root.thread else _FOR_RUN_AND_THREAD
    return [
        row,
        row | {"call": f"{row['call']} copied", "root": host.run, "thread": host.thread, "destinations": scope},
    ]


def _row(state: RunState, call: Call, sign: int) -> dict[str, Any]:
    assert call.started is not None
    started, amounts = state.started, call.started.amounts
    return _place(state) | {
        "call": call.id if sign > 0 else f"{call.id} undone",
        "tool": call.tool,
        "at": call.started_at,
        "calls": sign,
        "amounts": to_json(amounts if sign > 0 else {n: a.copy_negate() for n, a in amounts.items()}).decode(),
        "destinations": _SIMULATED * started.simulated + " ".join(call.started.destinations),
        "outside": call.started.effect in OUTSIDE_EFFECTS,
        "rolled": False,
    }
