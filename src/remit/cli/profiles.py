"""`remit profile`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

from remit.cli.options import Harness, Json, Mode, Server
from remit.cli.output import one_line, print_json, print_table, say
from remit.core.text import counted

if TYPE_CHECKING:
    from remit.home.catalog import Catalog
    from remit.home.home import Home
    from remit.profiles.profile import Profile

app = typer.Typer(name="profile", help="Check, compare and keep profiles.", no_args_is_help=True, rich_markup_mode=None)
Ref = Annotated[str, Argument(metavar="REF", help="A path, -, an address or a catalog name.")]
_ROUTE = "/v1/agent-profiles"
_server: str | None = None


@app.callback()
def choose_catalog(server: Server = None) -> None:
    global _server
    _server = server


@app.command()
def validate(reference: Ref, server: Server = None, as_json: Json = False) -> None:
    """Name every mistake by its path."""
    from remit.profiles.misspellings import malformed, restrictions
    from remit.profiles.mistakes import ProfileError
    from remit.profiles.profile import fields_of
    from remit.profiles.resources import commands_of, subagents_of

    try:
        profile = _read(reference, server)
        subagents_of(fields := fields_of(profile))
        commands_of(fields)
        if mistakes := [mistake for kind, key in restrictions(fields) if (mistake := malformed(fields, kind, key))]:
            raise ProfileError(reference, mistakes)
    except ProfileError as error:
        print_json({"valid": False, "mistakes": error.mistakes}) if as_json else say(str(error))
        raise typer.Exit(1) from None
    found = {"valid": True, "mistakes": [], "digest": profile.digest}
    print_json(found) if as_json else say(f"{reference} is a valid profile: {profile.digest}")


@app.command()
def show(
    reference: Ref, mode: Mode = None, harness: Harness = None, server: Server = None, as_json: Json = False
) -> None:
    """Print the digest, and the authority in plain words. With --harness, also the fate of each field."""
    from remit.engines.harnesses.receipts import receipt_for
    from remit.profiles.description import authority_in_words
    from remit.profiles.profile import amended, fields_of

    profile = _read(reference, server)
    chosen = amended(profile, mode=mode, harness=harness)
    fields, sentences, fates = fields_of(profile), authority_in_words(chosen), receipt_for(profile, chosen)
    if as_json:
        about = {"name": profile.name, "version": fields.version, "digest": profile.digest}
        return print_json(about | {"authority": sentences, "receipt": fates, "profile": profile.to_dict()})
    say(one_line(f"{profile.name} {fields.version or ''}"), "bold")
    say(profile.digest, "dim")
    if fields.description:
        say(one_line(fields.description, 1000))
    say("\n" + "\n".join(f"- {' '.join(sentence.split())}" for sentence in sentences))
    if rows := [list(line.values()) for line in fates if harness or line["fate"] in ("unsupported", "overridden")]:
        say()
        print_table(["field", "fate", "how"], rows)
    return None


@app.command()
def diff(
    before: Annotated[str, Argument(metavar="OLD", help="A profile's file or reference.")],
    after: Annotated[str, Argument(metavar="NEW", help="The one to compare it with.")],
    server: Server = None,
    as_json: Json = False,
) -> None:
    """List what changes from one profile to another, and flag each widening of authority."""
    from remit.profiles.widening import compare

    found = compare(_read(before, server), _read(after, server))
    if as_json:
        return print_json(found)
    for change in found:
        old, new = ("unset" if change[side] is None else one_line(change[side], 200) for side in ("before", "after"))
        mark, style = ("WIDENS", "red") if change["widens"] else ("", None)
        say(f"{mark:6}  {one_line(change['path'])}: {old} -> {new}", style)
    return say(
        f"{counted(len(found), 'change')}, of which {sum(c['widens'] for c in found)} would widen authority.",
        progress=True,
    )


@app.command("list")
def list_profiles(server: Server = None, as_json: Json = False) -> None:
    """List Remit's own profiles, and yours."""
    found = remote("GET", _ROUTE) if (remote := _remote(server)) else _catalog().entries()
    rows = ([e["name"], e["version"] or "", e["source"], one_line(e["description"] or "")] for e in found)
    print_json(found) if as_json else print_table(["name", "version", "source", "description"], rows)


@app.command()
def add(reference: Ref, server: Server = None, as_json: Json = False) -> None:
    """Keep a profile in your catalog, under its name and version."""
    profile, remote = load_profile(reference), _remote(server)
    entry = remote("POST", _ROUTE, profile.to_dict()) if remote else _catalog().add(profile)
    print_json({"id": entry["name"], **entry}) if as_json else say(f"Added {entry['name']}: {entry['digest']}")


@app.command()
def remove(
    name: Annotated[str, Argument(metavar="NAME[@VERSION]", help="As the catalog lists it.")], server: Server = None
) -> None:
    """Take one of your profiles out of the catalog."""
    remote("DELETE", _route_of(name)) if (remote := _remote(server)) else _catalog().remove(name)
    say(f"Removed {name}.", progress=True)


@app.command()
def schema() -> None:
    """Print the format's JSON Schema, for editors."""
    from remit.profiles.format import json_schema

    print_json(json_schema())


def load_profile(reference: str | None) -> "Profile":
    """For a command that will act under it. On a terminal, a remote profile asks for its consent inline."""
    from remit.home.catalog import find_profile

    return find_profile(reference, _home, _ask_consent if sys.stdin.isatty() and sys.stderr.isatty() else None)


def _ask_consent(profile: "Profile", needs: list[str]) -> bool:
    from remit.profiles.description import authority_in_words

    say(f"{profile.origin} is {profile.digest}", "bold", progress=True)
    for sentence in authority_in_words(profile):
        say(f"- {' '.join(sentence.split())}", progress=True)
    return typer.confirm(f"It asks for: {', '.join(needs)}. Agree?", err=True)


def _read(reference: str, server: str | None) -> "Profile":
    """Reading a profile needs no consent."""
    from remit.profiles.builtins import NAME
    from remit.profiles.profile import Profile
    from remit.profiles.references import as_profile

    if (remote := _remote(server)) and NAME.fullmatch(reference):
        return Profile(remote("GET", _route_of(reference)))
    return as_profile(reference, lambda name: _catalog().find(name), lambda *asked: True)


def _route_of(name: str) -> str:
    from urllib.parse import quote

    return f"{_ROUTE}/{quote(name, safe='')}"


def _remote(server: str | None) -> Callable[..., Any] | None:
    if not (url := server or _server):
        return None
    from remit.cli.remote import request
    from remit.client.client import Client

    return partial(request, Client(url))


def _home() -> "Home":
    from remit.home.home import Home

    return Home()


def _catalog() -> "Catalog":
    from remit.home.catalog import local_catalog

    return local_catalog(_home())
