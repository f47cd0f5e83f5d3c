"""A review's packet, in the terminal."""

import shlex
from decimal import Decimal
from pathlib import Path
from typing import Any

from remit.app.packets import latest_packet
from remit.app.titles import is_review
from remit.cli.output import print_table, say
from remit.core.text import counted
from remit.home.home import Home


def awaits_sign_off(summary: dict[str, Any]) -> bool:
    return [approval["kind"] for approval in summary["approvals"]] == ["sign_off"]


def print_review(home: Home, summary: dict[str, Any]) -> bool:
    """False, with nothing printed, unless it is a review that is signed or waits to be."""
    is_signed = summary["status"] == "completed"
    if not (is_signed or awaits_sign_off(summary)) or not is_review(home.journal.state(summary["id"]).started):
        return False
    if is_signed:
        _print_signed(summary)
    else:
        print_draft(home, summary)
    return True


def _print_signed(summary: dict[str, Any]) -> None:
    say(f"Signed off by {summary['output']['signed_off_by']}.", "green")
    say(f"Packet: {_place(summary['output']['folder'])}")
    say(f"Record: remit export {summary['id']} -o review.zip")


def _place(folder: str | None) -> str:
    return str(Path(folder, "packet.html")) if folder else "in the console, under Review"


def print_draft(home: Home, summary: dict[str, Any]) -> None:
    (approval,) = summary["approvals"]
    packet = latest_packet(home.journal, home.journal.state(summary["id"]))
    _print_packet(packet)
    say(f"\nPacket:   {_place(approval['arguments']['folder'])}")
    asked = next((question for question in packet["questions"] if question["field"]), None)
    example = shlex.join([asked["document"], asked["field"]]) if asked else "FILE FIELD"
    if shared := next((question for question in packet["questions"] if question.get("also")), None):
        example = shlex.join([shared["document"], shared["rule"]])
    say(f"Correct:  remit correct {summary['id']} {example} VALUE")
    say(f"Sign off: remit approve {approval['id']}", "bold")


def _print_packet(packet: dict[str, Any]) -> None:
    say(f"\nTotals from {counted(len(packet['documents']), 'document')}", "bold")
    rows = (
        [
            total["name"],
            f"{Decimal(total['value']):,}",
            total["currency"],
            str(total["year"] or ""),
            total["recipient"] or "",
            f"{len(total['left_out'])} in question" if total["left_out"] else "",
        ]
        for total in packet["totals"]
    )
    print_table(["total", "amount", "currency", "year", "recipient", "left out"], rows, right=["amount"])
    for reason in packet.get("sent_back", [])[-1:]:
        say(f"\n{reason}")
    say(f"\nOpen questions: {len(packet['questions'])}", "bold")
    for question in packet["questions"]:
        about = ", ".join(filter(None, (question["document"], question["field"]))) or "expected"
        say(f"  {' '.join(about.splitlines())}: {question['text']}.")
