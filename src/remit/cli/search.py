"""Commands that find runs and calls."""

import sys
from typing import Annotated, Any

from typer import Option

from remit.cli.options import Json, Metadata
from remit.cli.output import one_line, print_json, print_table, say, write
from remit.core.errors import UsageError

Status = Annotated[str | None, Option(help="Only those with this status.")]
Tenant = Annotated[str | None, Option(metavar="NAME", help="Only this tenant's.")]
User = Annotated[str | None, Option(metavar="NAME", help="Only this user's.")]
Since = Annotated[str | None, Option(metavar="WHEN", help="A date, a time, or how long ago, such as 7d.")]
Until = Annotated[str | None, Option(metavar="WHEN", help="The same. A date includes its day.")]
ToolName = Annotated[str | None, Option(metavar="NAME", help="With a call of this tool.")]
Destination = Annotated[str | None, Option(metavar="VALUE", help="With a call to this payee, address or URL.")]
Text = Annotated[str | None, Option(metavar="WORDS", help="Holding these words, in either case.")]
Before = Annotated[str | None, Option(metavar="LAST", help="The next page.")]
Limit = Annotated[int | None, Option(min=1, max=1_000_000, help="At most this many: 50, or all with --csv.")]
Csv = Annotated[bool, Option("--csv", help="Print CSV on stdout.")]


def runs(
    status: Status = None,
    tenant: Tenant = None,
    user: User = None,
    since: Since = None,
    until: Until = None,
    tool: ToolName = None,
    destination: Destination = None,
    text: Text = None,
    metadata: Metadata = None,
    before: Before = None,
    limit: Limit = None,
    as_csv: Csv = False,
    as_json: Json = False,
) -> None:
    """List or find runs, newest first."""
    from remit.app.titles import title
    from remit.home.home import Home
    from remit.runtime.search import list_runs
    from remit.runtime.summary import summary_of

    _check_format(as_csv, as_json)
    filters = _filters(metadata, status=status, tenant=tenant, user=user, since=since, until=until)
    filters |= _filters(None, tool=tool, destination=destination, text=text)
    found = list_runs(journal := Home().journal, (most := _most(limit, as_csv)) + 1, before, **filters)
    found = [run | {"title": title(journal, run["id"])} for run in _page(found, most, "id")]
    if as_json:
        print_json(found)
    elif as_csv:
        _print_csv(["id", "started_at", "status", "tenant", "user", "thread", "parent", "title", "erased"], found)
    elif found:
        rows = (
            [run["id"], run["status"], run["started_at"][:16], one_line(run["title"] or "erased", 40)] for run in found
        )
        print_table(["run", "status", "started (UTC)", "what"], rows)
        for run in found:
            if run["status"] == "running" and (stalled := summary_of(journal, run["id"])["stalled"]):
                say(f"{run['id']}: {stalled}", "yellow", progress=True)
    else:
        say("No run matches." if filters or before else 'There are no runs. Start one with: remit run "..."')


def calls(
    status: Status = None,
    tenant: Tenant = None,
    user: User = None,
    since: Since = None,
    until: Until = None,
    tool: ToolName = None,
    destination: Destination = None,
    text: Text = None,
    metadata: Metadata = None,
    before: Before = None,
    limit: Limit = None,
    as_csv: Csv = False,
    as_json: Json = False,
) -> None:
    """Find calls in every run and child: who made each, and who approved it."""
    from remit.home.home import Home
    from remit.runtime.search import CALL_COLUMNS, Filters, find_calls

    _check_format(as_csv, as_json)
    filters = _filters(metadata, status=status, tenant=tenant, user=user, since=since, until=until)
    filters |= _filters(None, tool=tool, destination=destination, text=text)
    found = find_calls(Home().journal, Filters(**filters), (most := _most(limit, as_csv)) + 1, before)
    found = _page(found, most, "cursor")
    if as_json:
        print_json(found)
    elif as_csv:
        _print_csv(CALL_COLUMNS, found)
    elif found:
        for call in found:
            decided = f", decided by {' and '.join(call['decided_by'])}" * bool(call["decided_by"])
            say(f"{call['tool']} {one_line(call['arguments'], 200)}", "bold")
            say(f"  {call['status']} for {call['user']}{decided} · {call['at'][:16]} UTC · {call['run']}")
    else:
        say("No call matches.")


def _check_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise UsageError("A listing has one format. Pass --csv or --json, and not both.")


def _filters(metadata: list[str] | None, **given: Any) -> dict[str, Any]:
    from remit.runtime.metadata import pairs_in

    return {
        name: value for name, value in (given | {"metadata": pairs_in(metadata) or None}).items() if value is not None
    }


def _most(limit: int | None, as_csv: bool) -> int:
    """An auditor's file must not stop short."""
    return limit or (2**62 if as_csv else 50)


def _page(found: list[dict[str, Any]], most: int, cursor: str) -> list[dict[str, Any]]:
    if len(found) > most:
        say(f"There are more than these {most}. For the next, add: --before {found[most - 1][cursor]}", progress=True)
    return found[:most]


def _print_csv(columns: list[str], rows: list[dict[str, Any]]) -> None:
    from remit.core.text import visible
    from remit.runtime.search import as_csv

    text = as_csv(columns, rows)
    write(visible(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text)
