"""Drives a run for a command: live output, decisions asked inline on a terminal, and the exit status."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

import typer

from remit.cli import evals
from remit.cli.live import LiveView
from remit.cli.mission_report import exit_status, print_mission
from remit.cli.output import print_json, say
from remit.cli.report import EXIT_STATUS, print_outcome, print_wait
from remit.core.canonical import parse_object
from remit.core.errors import ConflictError, UsageError
from remit.core.state import RunState
from remit.core.transitions import ENDED
from remit.home.home import Home
from remit.journal.leases import RunBusyError, is_driven
from remit.missions.progress import describe_mission
from remit.programs import restore
from remit.runtime import decisions, runs
from remit.runtime.program import Host, NotPortableError, Setup
from remit.runtime.relations import leader_of
from remit.runtime.retries import queue_retry
from remit.runtime.runs import Observer
from remit.runtime.summary import summarize, summary_of

_SERVER_SECONDS = 5

Work = Callable[[Observer], Coroutine[Any, Any, RunState]]


def drive(work: Work, view: LiveView) -> dict[str, Any]:
    try:
        return summarize(asyncio.run(work(view.observer)))
    except KeyboardInterrupt:
        say("\nInterrupted." + (f" To go on: remit resume {view.run}" if view.run else ""), "yellow", progress=True)
        raise typer.Exit(130) from None


def drive_mission(home: Home, run: str) -> dict[str, Any]:
    """Here, unless another process has it or its code. Returns the mission as it then stands."""
    try:
        setup = restore(home.journal.state(run), Host(home))
        drive(lambda observer: runs.resume(home, setup, run, observer), LiveView(stream_text=False))
    except (NotPortableError, RunBusyError) as elsewhere:
        if not describe_mission(home.journal, run)["stalled"]:  # That would say who goes on with it.
            say(str(elsewhere), progress=True)
    return describe_mission(home.journal, run)


def _drive_and_ask(home: Home, setup: Setup, work: Work, view: LiveView, as_json: bool) -> dict[str, Any]:
    summary = drive(work, view)
    run = summary["id"]
    interactive = not as_json and sys.stdin.isatty() and sys.stderr.isatty()
    with suppress(KeyboardInterrupt):  # At a question, that leaves it for later.
        while interactive and summary["status"] == "waiting" and ask_inline(home, summary):
            summary = drive(lambda observer: runs.resume(home, setup, run, observer), view)
    # Some decisions may have been made since.
    return summary_of(home.journal, run) if summary["status"] == "waiting" else summary


def drive_and_exit(home: Home, setup: Setup, work: Work, as_json: bool) -> NoReturn:
    summary = _drive_and_ask(home, setup, work, view := LiveView(stream_text=not as_json), as_json)
    run = summary["id"]
    if not as_json and home.journal.started(run).traits.input != "prompt":
        from remit.cli.review_report import print_review

        if print_review(home, summary):
            raise typer.Exit(EXIT_STATUS[summary["status"]])
    exit_with(summary, as_json, with_output=not view.has_shown(summary["output"]))


def resume_and_exit(home: Home, run: str, as_json: bool) -> NoReturn:
    run = leader_of(home.journal, run)
    row = home.journal.runs.find(run)
    if row.kind == "evaluation":
        evals.resume(home, run, as_json)
    if mission := _mission_of(home, run):
        _resume_in_mission_and_exit(home, run, mission, as_json)
    if row.status in ENDED:
        exit_with(summary_of(home.journal, run), as_json)
    setup = restore(home.journal.state(run), Host(home))
    drive_and_exit(home, setup, lambda observer: runs.resume(home, setup, run, observer), as_json)


def _mission_of(home: Home, run: str) -> str | None:
    """The run of the mission that this run is, or is a step of."""
    row = home.journal.runs.find(run)
    row = home.journal.runs.find(row.related) if row.relation == "step_of" else row
    return str(row.id) if row.kind == "mission" and not row.erased else None


def _resume_in_mission_and_exit(home: Home, run: str, mission_run: str, as_json: bool) -> NoReturn:
    """What comes next may be in any step, so it is the mission that goes on and is shown."""
    if home.journal.runs.find(run).status not in ENDED:
        setup, view = restore(home.journal.state(run), Host(home)), LiveView(stream_text=not as_json)
        summary = _drive_and_ask(home, setup, lambda observer: runs.resume(home, setup, run, observer), view, as_json)
        if run != mission_run and summary["status"] in ENDED and not as_json:
            print_outcome(summary, with_output=not view.has_shown(summary["output"]))
    has_gone_on = run == mission_run or home.journal.runs.find(mission_run).status in ENDED
    mission = describe_mission(home.journal, mission_run) if has_gone_on else drive_mission(home, mission_run)
    print_json(summary_of(home.journal, run)) if as_json else print_mission(mission)
    raise typer.Exit(exit_status(mission))


def go_on_after_decision(home: Home, run: str, as_json: bool) -> NoReturn:
    """Continue the run if nothing else is pending, and if no other process will. A mission's steps wait singly."""
    mission = _mission_of(home, leader_of(home.journal, run))
    if run != mission and home.journal.state(run).open_waits:
        exit_with(summary_of(home.journal, run), as_json)
    try:
        resume_and_exit(home, run, as_json)
    except (NotPortableError, RunBusyError) as elsewhere:
        say("The decision is recorded." + ("" if mission and not as_json else f" {elsewhere}"), progress=True)
    summary = summary_of(home.journal, run)
    if mission and not as_json:
        print_mission(describe_mission(home.journal, mission))
        raise typer.Exit(EXIT_STATUS[summary["status"]])
    exit_with(summary if as_json else summary | {"stalled": None}, as_json)  # Who goes on with it was just said.


def retry_on_server_and_exit(
    home: Home, run: str, model: str | None, budget: dict[str, Any] | None, as_json: bool
) -> NoReturn:
    """The server has the run's code and today's rules. If none takes the retry up, it stays queued."""
    again = asyncio.run(queue_retry(home.journal, run, model, budget))
    say(f"{again} is queued for the server.", "dim", progress=True)
    patience = time.monotonic() + _SERVER_SECONDS
    while (row := home.journal.runs.find(again)).status == "running" and (
        is_driven(row) or time.monotonic() < patience
    ):
        time.sleep(0.1)
    exit_with(summary_of(home.journal, again), as_json)


def exit_with(summary: dict[str, Any], as_json: bool, *, with_output: bool = True) -> NoReturn:
    if as_json:
        print_json(summary)
    else:
        print_outcome(summary, with_output=with_output)
    raise typer.Exit(EXIT_STATUS[summary["status"]])


def ask_inline(home: Home, summary: dict[str, Any]) -> bool:
    """Returns whether everything pending was decided."""
    waits = [*summary["approvals"], *summary["questions"]]
    for wait in waits:
        print_wait(wait)
        while True:
            try:
                if not _decide_inline(home, wait):
                    return False
                break
            except UsageError as error:
                say(str(error), "red", progress=True)
            except ConflictError as error:
                say(str(error), "yellow", progress=True)
                break
            except EOFError:
                return False
    return bool(waits)


def _decide_inline(home: Home, wait: dict[str, Any]) -> bool:
    if wait["kind"] == "question":
        if text := read_answer("Your answer (empty for later): "):
            decisions.answer(home.journal, wait["id"], None, text)
        return bool(text)
    choice = read_answer("Approve? [y]es, [a]lways in this run, [n]o, [e]dit, [l]ater: ").lower()
    if choice in ("y", "yes", "a", "always"):
        decisions.approve(home.journal, wait["id"], None, for_run=choice[0] == "a")
    elif choice in ("n", "no"):
        decisions.reject(home.journal, wait["id"], None, read_answer("Reason (optional): ") or None)
    elif choice in ("e", "edit"):
        decisions.approve(
            home.journal, wait["id"], None, parse_object(read_answer("Whole arguments, as JSON: "), "That")
        )
    elif choice not in ("l", "later"):
        raise UsageError("Type y, a, n, e or l.")
    return choice not in ("l", "later")


def read_answer(prompt: str) -> str:
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the call was shown is no answer to it.
    say(prompt, "bold", progress=True, end="")
    return input().strip()
