"""A mission for a person: its steps, what it waits for, and the commands that continue it."""

from typing import Any

from remit.cli.output import STATUS_STYLES, one_line, print_json, print_table, say
from remit.cli.report import EXIT_STATUS, commands_for, print_wait


def print_mission(mission: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print_json(mission)
        return
    rows = (
        [step["id"], step["status"], (step["runs"] or [""])[-1], one_line(_result(step))] for step in mission["steps"]
    )
    print_table(["step", "status", "run", "result"], rows)
    for wait in mission["waits"]:
        print_wait(wait)
        for command in commands_for(wait):
            say(f"  {command}", "bold", progress=True)
    resume = f"go on with: remit mission resume {mission['id']}"
    if mission["stalled"]:
        say(mission["stalled"], "yellow", progress=True)
    elif mission["status"] == "paused":
        say(f"To lift the pause, {resume}", "dim", progress=True)
    elif mission["status"] == "waiting" and not any(map(commands_for, mission["waits"])):
        say(f"Once nothing holds it, and unless a worker is running, {resume}", "dim", progress=True)
    cost = "cost unknown" if mission["cost_usd"] is None else f"${mission['cost_usd']}"
    say(f"{mission['id']} {mission['status']} · {cost}", STATUS_STYLES.get(mission["status"], "dim"), progress=True)


def exit_status(mission: dict[str, Any]) -> int:
    """A stalled mission, as when a step waits for its retry, is not done."""
    return 3 if mission["stalled"] else EXIT_STATUS.get(mission["status"], 3)


def _result(step: dict[str, Any]) -> Any:
    return step["failure"]["message"] if step["failure"] else "" if step["output"] is None else step["output"]
