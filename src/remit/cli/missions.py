"""`remit mission`."""

from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from remit.cli.mission_report import exit_status, print_mission
from remit.cli.options import By, Json, Model
from remit.cli.output import print_json, print_table, say
from remit.core.errors import UsageError

app = typer.Typer(name="mission", help="Run plans of several steps, now or on a schedule.", no_args_is_help=True)
File = Annotated[Path, Argument(metavar="FILE", help="The plan, as JSON.")]
MissionId = Annotated[str, Argument(metavar="ID", help="From `remit mission list`.")]
Extra = Annotated[str | None, Option(metavar="JSON", help="Your own fields, kept with the mission.")]
OwnId = Annotated[str | None, Option("--id", metavar="ID", help="Your own id. Using it twice is refused.")]


@app.command()
def run(file: File, model: Model = None, name: OwnId = None, extra: Extra = None, as_json: Json = False) -> None:
    """Start a mission, and drive it here until it ends or waits."""
    from remit.home.home import Home
    from remit.missions.plan import load_plan

    if load_plan(file, Home).schedule is not None:
        raise UsageError(f"{file} has a schedule. Use `remit mission start`, and leave it to `remit worker`.")
    _drive(_place(file, model, name, extra)["run"], as_json)


@app.command()
def start(file: File, model: Model = None, name: OwnId = None, extra: Extra = None, as_json: Json = False) -> None:
    """Record a mission or its schedule, for `remit worker` or `remit serve` to drive."""
    placed = _place(file, model, name, extra)
    if as_json:
        print_json(placed)
        return
    say(placed["id"])
    when = f"from {placed['next']}" if "next" in placed else "now"
    say(f"Recorded. `remit worker` or `remit serve` drives it {when}.", "dim", progress=True)


@app.command("list")
def list_all(limit: Annotated[int, Option(min=1, help="At most this many.")] = 20, as_json: Json = False) -> None:
    """List schedules, and the newest missions."""
    from remit.home.home import Home
    from remit.missions.progress import describe_mission
    from remit.missions.schedules import describe_schedule

    journal = Home().journal
    found = [describe_schedule(row) for row in journal.schedules.matching(kind="mission")]
    found += [describe_mission(journal, row.id) for row in journal.missions.newest(limit, None, None)]
    if as_json:
        print_json(found)
    elif found:
        rows = ([m["id"], m["status"], (m.get("next") or m["started_at"])[:16] + "Z", m["name"]] for m in found)
        print_table(["id", "status", "starts", "name"], rows)
    else:
        say("There are no missions. `remit mission run FILE` starts one.")


@app.command()
def show(mission: MissionId, as_json: Json = False) -> None:
    """Show a mission's steps, and what it waits for."""
    _show(_run_of(mission), as_json)


@app.command()
def pause(mission: MissionId, by: By = None, as_json: Json = False) -> None:
    """Start no further step. Those under way go on."""
    _show(_hold(mission, by, held=True), as_json)


@app.command()
def resume(mission: MissionId, by: By = None, as_json: Json = False) -> None:
    """Lift a pause, and drive the mission here unless something else does. This approves nothing."""
    _drive(_hold(mission, by, held=False), as_json)


@app.command()
def cancel(mission: MissionId, by: By = None, as_json: Json = False) -> None:
    """Stop a mission and its steps for good, or delete a schedule."""
    from remit.api.runtime import Runtime, home_of
    from remit.missions.schedules import describe_schedule

    journal = home_of(None).journal
    if found := journal.schedules.matching(id=mission, kind="mission"):
        journal.schedules.remove(mission)
        print_json(describe_schedule(found[0]) | {"status": "cancelled"}) if as_json else say(f"Deleted {mission}.")
    else:
        _show(Runtime().cancel(_run_of(mission), by=by).id, as_json)


def _place(file: Path, model: str | None, name: str | None, extra: str | None) -> dict[str, Any]:
    from remit.api.mission import Mission
    from remit.core.canonical import parse_object

    mission = Mission(file, model=model, new_id=None if name is None else lambda: name)
    return mission.start(extra=None if extra is None else parse_object(extra, "--extra"))


def _run_of(mission: str) -> str:
    from remit.api.runtime import home_of

    return str(home_of(None).journal.missions.find(mission).id)


def _hold(mission: str, by: str | None, *, held: bool) -> str:
    from remit.api.runtime import home_of
    from remit.missions.orders import hold
    from remit.runtime.decisions import person

    journal, mission_run = home_of(None).journal, _run_of(mission)
    if held or journal.state(mission_run).held_by is not None:
        hold(journal, mission_run, person(by), held=held)
    return mission_run


def _drive(mission_run: str, as_json: bool) -> NoReturn:
    from remit.api.runtime import home_of
    from remit.cli.driving import drive_mission

    print_mission(mission := drive_mission(home_of(None), mission_run), as_json)
    raise typer.Exit(exit_status(mission))


def _show(mission_run: str, as_json: bool) -> None:
    from remit.api.runtime import home_of
    from remit.missions.progress import describe_mission

    print_mission(describe_mission(home_of(None).journal, mission_run), as_json)
