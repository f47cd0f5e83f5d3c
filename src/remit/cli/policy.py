"""`remit policy`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from remit.cli.options import By, Json, RunId
from remit.cli.output import STATUS_STYLES, one_line, print_json, print_table, say
from remit.cli.profiles import load_profile
from remit.core.errors import UsageError
from remit.core.text import counted

app = typer.Typer(name="policy", help="Check, explain, replay or set a Cedar policy.", no_args_is_help=True)
Tenant = Annotated[str | None, Option(metavar="NAME", help="The default is the whole home: every tenant.")]
PolicyFile = Annotated[Path, Argument(metavar="FILE", help="Cedar rules.")]


@app.command()
def check(
    file: PolicyFile,
    profile: Annotated[str | None, Option(metavar="REF", help="The profile that it is for.")] = None,
    tools: Annotated[Path | None, Option(metavar="FILE.py", help="The tools that it is for.")] = None,
    as_json: Json = False,
) -> None:
    """Check a policy against the tools' schemas."""
    from remit.core.threads import run_blocking
    from remit.engines.agent import AgentProgram
    from remit.gate.policy import PolicyError
    from remit.home.home import Home
    from remit.home.names import DEFAULT_TENANT
    from remit.profiles.permissions import WORKSPACE_TOOLS
    from remit.profiles.profile import amended, read_text_file
    from remit.runtime.program import Setup
    from remit.runtime.tool_sources import has_tool_sources, with_sourced_tools
    from remit.tools.files import load_tools

    authored, own = load_profile(profile), load_tools(tools.resolve()) if tools else []
    effective = amended(authored, policy=read_text_file(file, "policy"))
    setup = Setup(AgentProgram(), authored, effective, own, () if profile else WORKSPACE_TOOLS)
    if has_tool_sources(effective):
        setup = run_blocking(with_sourced_tools(Home(), setup, effective, DEFAULT_TENANT))
    mistakes: list[str] = []
    note = None
    try:
        if (policy := setup.authority_under(effective).policy) and not policy.has_permit:
            note = (
                "It has no `permit`, so it works only as a standing policy. As an agent's own, it would deny every "
                "call; for that, add `permit(principal, action, resource);`."
            )
    except PolicyError as error:
        mistakes = error.mistakes
        if tools is None and any("is not a tool" in each or "no tool has" in each for each in mistakes):
            note = "If it is about your own tools, name their file with --tools FILE.py."
    if as_json:
        print_json({"valid": not mistakes, "mistakes": mistakes})
    else:
        say("\n  ".join([f"{file} has mistakes:", *mistakes]) if mistakes else f"{file} fits the tools.")
    if note:
        say(note, "yellow", progress=as_json)
    raise typer.Exit(bool(mistakes))


@app.command()
def explain(
    run: RunId, call: Annotated[str | None, Argument(help="Only this call.")] = None, as_json: Json = False
) -> None:
    """Say why each call got its decision."""
    from remit.home.home import Home
    from remit.runtime import policy_replay

    decisions = policy_replay.explain(Home().journal, run, call)
    if as_json:
        print_json(decisions)
        return
    for decided in decisions:
        say(f"{decided['call']} {decided['tool']} {one_line(decided['arguments'])}", "bold")
        say(f"  {decided['decision']}, by {decided['rule']}", STATUS_STYLES.get(decided["decision"]))
        for name, verdict in decided["checks"].items():
            say(f"    {name:<10} {verdict['decision']:<5} {verdict['rule']}  {verdict['reason']}".rstrip())
        if not decided["checks"]:
            say(f"    {decided['reason']}")
    if not decisions:
        say(f"{run} made no calls.")


@app.command()
def replay(
    file: PolicyFile,
    runs: Annotated[list[str] | None, Argument(metavar="[RUN]...", help="The default is the newest runs.")] = None,
    limit: Annotated[int, Option(min=1, help="How many of the newest runs.")] = 100,
    as_json: Json = False,
) -> None:
    """List the recorded decisions that would change if this were each run's whole policy. Nothing runs."""
    from remit.gate.policy import PolicyError
    from remit.home.home import Home
    from remit.profiles.profile import read_text_file
    from remit.runtime import policy_replay

    journal, policy = Home().journal, read_text_file(file, "policy")
    chosen = runs or [row.id for row in journal.runs.newest(limit) if not row.erased]
    decided, skipped = 0, {}
    changes: list[dict[str, Any]] = []
    for run in chosen:
        try:
            count, changed = policy_replay.replay(journal, run, policy)
        except PolicyError as error:  # It was written for other tools than this run's.
            skipped[run] = error.mistakes[0]
            continue
        decided, changes = decided + count, changes + changed
    if skipped and not decided:
        raise UsageError(
            f"The policy fits none of these runs: {next(iter(skipped.values()))}. Try `remit policy check`."
        )
    if as_json:
        print_json({"decisions": decided, "changes": changes, "skipped": skipped})
        return
    if changes:
        rows = (
            [c["run"], c["was"], c["now"], f"{c['tool']} {one_line(c['arguments'])} · {c['rule']}"] for c in changes
        )
        print_table(["run", "was", "now", "call"], rows)
    left_out = f" Skipped {counted(len(skipped), 'run')} with other tools." if skipped else ""
    say(f"{len(changes)} of {counted(decided, 'decision')} would change.{left_out}")


@app.command("set")
def set_standing(file: PolicyFile, tenant: Tenant = None, by: By = None, as_json: Json = False) -> None:
    """Set the standing policy, which binds every run on top of its own, from its next call."""
    from remit.profiles.profile import read_text_file

    _change_standing(tenant, read_text_file(file, "policy"), by, as_json)
    if not as_json:
        say(f"To check it against your tools, run `remit policy check {file} --tools FILE.py`.")


@app.command()
def unset(tenant: Tenant = None, by: By = None, as_json: Json = False) -> None:
    """End the standing policy. Its versions are kept."""
    _change_standing(tenant, None, by, as_json)


@app.command()
def show(tenant: Tenant = None, as_json: Json = False) -> None:
    """Print the standing policy, and who set each version."""
    from remit.home.home import Home
    from remit.runtime import directives

    versions = directives.versions(Home().journal, tenant, "policy")
    if as_json:
        print_json(versions)
        return
    for each in versions:
        said = f"Version {each['version']}: {'set' if each['text'] else 'ended'} by {each['by']} at {each['at']}"
        say(said, "dim", progress=True)
    in_force = ("\n".join(each["text"].splitlines()) for each in versions if each["in_force"])
    say(next(in_force, f"There is no standing policy for {_whose(tenant)}."))


def halt(
    tenant: Tenant = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Shown on each call that is held.")] = None,
    lift: Annotated[bool, Option("--lift", help="Let the calls go on.")] = False,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Hold every outside effect, until it is lifted. Runs wait, and do not fail."""
    from remit.home.home import Home
    from remit.runtime import directives
    from remit.runtime.decisions import person

    journal, released = Home().journal, []
    was_halted = bool(journal.directives.halted(tenant))
    if lift:
        released = directives.lift(journal, tenant, person(by))
    else:
        directives.halt(journal, tenant, reason, person(by))
    still = journal.directives.halted(tenant)
    if as_json:
        print_json({"tenant": tenant, "halted": bool(still), "released": released})
    elif not lift:
        say(f"Outside effects are held for {_whose(tenant)}. Add --lift to let them go on.")
        if tenant is not None:
            say("Its admins can lift this halt. They cannot lift one that is set without --tenant.")
        _warn_if_unknown(tenant)
    elif still:
        say(f"A halt is still in force for {', '.join(_whose(each or None) for each in still)}. Lift that too.")
    elif was_halted:
        say(f"Outside effects go on for {_whose(tenant)}.")
    else:
        say(f"There was no halt to lift for {_whose(tenant)}.")
        _warn_if_unknown(tenant)
    if released and not as_json:
        say("A server or worker resumes its own runs. Resume any other of these: " + " ".join(released))


def _change_standing(tenant: str | None, text: str | None, by: str | None, as_json: bool) -> None:
    from remit.home.home import Home
    from remit.runtime import directives
    from remit.runtime.decisions import person

    version = directives.set_policy(Home().journal, tenant, text, person(by))
    if as_json:
        print_json({"tenant": tenant, "version": version, "in_force": text is not None})
    elif text is None:
        say(f"There is now no standing policy for {_whose(tenant)}.")
    else:
        say(f"Version {version} of the standing policy now binds {_whose(tenant)}.")
        if tenant is not None:
            say("Its admins can replace or end it. They cannot change one that is set without --tenant.")
        _warn_if_unknown(tenant)


def _warn_if_unknown(tenant: str | None) -> None:
    from remit.home.home import Home

    if tenant is not None and not Home().journal.runs.newest(1, tenant=tenant):
        say(f"{tenant} has never had a run. Check its spelling.", "yellow", progress=True)


def _whose(tenant: str | None) -> str:
    return "the whole home" if tenant is None else f"the tenant {tenant}"
