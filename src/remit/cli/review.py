"""`remit review`."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from remit.cli.options import Json, Model, SandboxName
from remit.cli.output import print_json, print_table, say
from remit.core.errors import UsageError, needs_extra


def review(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Documents, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the packet goes.")],
    model: Model = None,
    sandbox: SandboxName = "auto",
    as_json: Json = False,
) -> None:
    """Turn tax forms, invoices and receipts into a review packet. Exits 0 once it waits for sign-off."""
    with needs_extra("documents", "remit review"):
        import jinja2  # noqa: F401
        import pypdfium2  # noqa: F401
    from remit.api.program import setup_of
    from remit.cli.driving import drive, exit_with
    from remit.cli.live import LiveView
    from remit.review.workflow import review_documents
    from remit.runtime import runs
    from remit.runtime.home import Home
    from remit.runtime.start import Order

    _check_writable(out := out.absolute())
    setup = setup_of(review_documents.using(model=model, sandbox=sandbox))
    order = Order({"out": str(out)}, inputs=paths)
    summary = drive(lambda observer: runs.start(Home(), setup, order, observer), LiveView(stream_text=False))
    if [approval["kind"] for approval in summary["approvals"]] != ["sign_off"]:
        exit_with(summary, as_json)
    if as_json:
        print_json(summary)
        return
    _print_packet(json.loads((out / "packet.json").read_bytes()))
    say(f"\nPacket:   {out / 'packet.html'}")
    say(f"Sign off: remit approve {summary['approvals'][0]['id']}", "bold")


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write the packet to {folder}: {nearest} is not a writable folder. Change --out.")


def _print_packet(packet: dict[str, Any]) -> None:
    say(f"\nTotals from {len(packet['documents'])} documents", "bold")
    rows = (
        [
            total["name"],
            f"{Decimal(total['value']):,}",
            total["currency"],
            str(total["year"] or ""),
            total["recipient"] or "",
        ]
        for total in packet["totals"]
    )
    print_table(["total", "amount", "currency", "year", "recipient"], rows, right=["amount"])
    say(f"\nOpen questions: {len(packet['questions'])}", "bold")
    for question in packet["questions"]:
        say(f"  {', '.join(filter(None, (question['file'], question['field'])))}: {question['text']}.")
