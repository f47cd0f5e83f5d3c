"""Commands for the record itself: exporting, verifying and erasing it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from remit.cli.options import By, Json, RunId
from remit.cli.output import print_json, say
from remit.core.errors import UsageError
from remit.core.text import counted

if TYPE_CHECKING:
    from remit.runtime.erase_user import Erasure


def key(
    every: Annotated[bool, Option("--all", help="Every key that has ever sealed a run here.")] = False,
    intents: Annotated[bool, Option("--intents", help="The key that signs intents instead.")] = False,
    rotate: Annotated[bool, Option("--rotate", help="First replace the signing keys.")] = False,
    as_json: Json = False,
) -> None:
    """Print the public key that verifies this home's bundles, as PEM."""
    from remit.home.home import Home
    from remit.journal.field_keys import field_cipher
    from remit.journal.keys import Purpose, to_pem

    keys = (home := Home()).journal.keys
    # Every key is made now, so that the folder is whole when it is copied to other machines.
    keys.rotate() if rotate else keys.require()
    keys.signing_key("intent")
    field_cipher(home.key_folder, create=True)
    purpose: Purpose = "intent" if intents else "seal"
    current = keys.signing_key(purpose)
    pem = "".join(map(to_pem, keys.public_keys(purpose).values() if every else [current.public]))
    print_json({"id": current.id, "pem": pem}) if as_json else say(pem, end="")


def export(
    run: RunId,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The zip file to write.")],
    as_json: Json = False,
) -> None:
    """Write a run's bundle, which anyone with the public key can verify."""
    from remit.home.home import Home
    from remit.journal.bundle import export_bundle

    journal = Home().journal
    events = export_bundle(journal, run, output)
    if as_json:
        print_json({"id": run, "file": str(output), "events": events})
    else:
        say(f"Wrote {output}, with the {events} sealed events of {journal.runs.find(run).head_seq}.")


def verify(
    target: Annotated[str, Argument(metavar="FILE|RUN", help="A bundle, or a run in this home.")],
    key: Annotated[Path | None, Option(metavar="PEM_FILE", help="Trust this, and not this home's keys.")] = None,
    as_json: Json = False,
) -> None:
    """Check a record offline: its seal, chain and blobs, and the authority behind every call."""
    from remit.api import verify as checking

    found = checking.verify(target, key=key)
    if as_json:
        print_json(asdict(found))
    elif not found:
        say(f"Not valid: {found.problem}.", "red")
    else:
        how = "each with authority" if found.enforced else "watched and unenforced"
        content = "its content was erased" if found.erased else f"{counted(found.calls, 'call')} ran, {how}"
        say(
            f"Valid: {found.run} is {found.status}; {found.events} events sealed by key {found.key}; {content}.",
            "green",
        )
        if found.citations:
            say(f"Checked {counted(found.citations, 'citation')} against the generation that the run read.", "green")
        if found.unsealed:
            say(f"It has gone on since, with {counted(found.unsealed, 'later event')} not yet sealed.", "yellow")
    raise typer.Exit(not found)


def erase(
    run: Annotated[str | None, Argument(metavar="RUN", help="A run that has ended.")] = None,
    expired: Annotated[bool, Option("--expired", help="Every run past retention_days in config.toml.")] = False,
    user: Annotated[str | None, Option(metavar="NAME", help="Everything of this user.")] = None,
    tenant: Annotated[str, Option(metavar="NAME", help="That user's tenant.")] = "default",
    by: By = None,
    as_json: Json = False,
) -> None:
    """Remove a run's content and files for good. Its chain still verifies, and shows the erasure."""
    from remit.api.runtime import Runtime, home_of
    from remit.runtime.erase import erase_expired
    from remit.runtime.erase_user import is_unfinished

    runtime = Runtime()
    if (run is not None) + expired + (user is not None) != 1:
        raise UsageError("Name one run, or pass either --user or --expired.")
    if user is not None:
        done = runtime.erase_user(user, tenant=tenant, by=by)
        print_json(asdict(done)) if as_json else _tell_of(done, f"{user} in the tenant {tenant}")
        if others := {row.tenant for row in home_of(runtime).journal.runs.newest(1000, user=user)} - {tenant}:
            say(f"These tenants also have a user of that name: {', '.join(sorted(others))}.", "yellow", progress=True)
        if is_unfinished(home_of(runtime), tenant, user):
            say("The erasure is not complete. Take the steps that are listed, and erase again.", "red", progress=True)
            raise typer.Exit(1)
        return
    if run is not None:
        summary = runtime.erase(run, by=by).summary()
        print_json(summary) if as_json else say(f"Erased {run}.")
        if others := summary["other_turns"]:
            say(f"The thread's files stay until its other turns are erased too: {', '.join(others)}", progress=True)
        return
    if home_of(runtime).settings.retention_days is None:
        raise UsageError("No retention period is set. Add retention_days to config.toml in Remit's home.")
    erased = erase_expired(home_of(runtime))
    print_json(erased) if as_json else say(f"Erased {counted(len(erased), 'run')}.")


def _tell_of(done: "Erasure", whom: str) -> None:
    say(f"Erased {counted(len(done.erased), 'run')} of {whom}.")
    say("The name remains here:" if done.remains else "The name remains nowhere in that tenant's records.")
    for place, why in done.remains.items():
        say(f"  {place}: {why}")
