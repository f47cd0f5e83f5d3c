"""`remit sandbox`."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from remit.cli.options import AllowHosts, DownloadHosts, Harness, Json, Mounts, SandboxName, Server
from remit.cli.output import one_line, print_json, print_table, say, write
from remit.core.errors import UsageError
from remit.core.text import counted, visible

if TYPE_CHECKING:
    from remit.api.sandbox import Sandbox
    from remit.client.client import Client
    from remit.client.sandboxes import RemoteSandbox
    from remit.sandbox.changes import Change

app = typer.Typer(
    name="sandbox", help="Keep workspaces, and run commands in them.", no_args_is_help=True, rich_markup_mode=None
)
Id = Annotated[str, Argument(metavar="ID", help="A sandbox's id or name, or the id of a run that worked in it.")]
SnapshotId = Annotated[str, Argument(metavar="SNAPSHOT", help="A snapshot's id or name.")]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="A name to use instead of the id.")]
ProfileFile = Annotated[str | None, Option("--profile", metavar="REF", help="Gives its network, limits and secrets.")]
Paths = Annotated[list[str] | None, Argument(help="Only these files or folders of the workspace.")]
To = Annotated[Path | None, Option(metavar="DIR", help="A folder to use instead of the one that was copied.")]
_remote: "Client | None" = None


@app.callback()
def choose_machine(context: typer.Context, server: Server = None) -> None:
    global _remote
    _remote = None
    if server is not None:
        from remit.client.client import Client

        if context.invoked_subcommand in ("apply", "collect"):
            raise UsageError(f"{context.invoked_subcommand} works only on this machine. Leave out --server.")
        _remote = Client(server)


@app.command()
def create(
    name: Name = None,
    profile: ProfileFile = None,
    harness: Harness = None,
    files: Annotated[Path | None, Option("--from", metavar="PATH", help="Copy this, but not what git ignores.")] = None,
    git: Annotated[str | None, Option(metavar="URL", help="Start from this repository.")] = None,
    ref: Annotated[str | None, Option("--ref", metavar="REF", help="A branch, a tag or a whole commit id.")] = None,
    mounts: Mounts = None,
    allow_hosts: AllowHosts = None,
    download_hosts: DownloadHosts = None,
    setup: Annotated[str | None, Option(metavar="COMMAND", help="Run this once. Its result is cached.")] = None,
    setup_input: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these files renew the cache.")] = None,
    secrets: Annotated[
        list[str] | None, Option("--secret", metavar="NAME", help="With --server: for its sessions.")
    ] = None,
    sandbox: SandboxName = "auto",
    as_json: Json = False,
) -> None:
    """Make a sandbox, and print its id."""
    if _remote is not None:
        from remit.cli.remote import refuse_local_options

        refuse_local_options(**{"from": files}, mount=mounts, setup=setup, setup_input=setup_input)
        refuse_local_options(sandbox=sandbox != "auto", allow_host=allow_hosts, download_host=download_hosts)
        box = _remote.sandboxes.create(name, profile=profile, harness=harness, git=git, ref=ref, secrets=secrets or ())
        return print_json(box.info()) if as_json else say(box.id)
    if secrets:
        raise UsageError("--secret is for a server. Here, list it in the profile's extensions.remit.workspace.secrets.")
    from remit.api.sandbox import Sandbox

    made = Sandbox.create(
        name,
        profile=profile,
        harness=harness,
        files=files,
        git=git,
        ref=ref,
        mounts=mounts or (),
        allow_hosts=allow_hosts or (),
        download_hosts=download_hosts or (),
        setup=setup,
        setup_inputs=setup_input or (),
        on_output=lambda stream, piece: _pass_on("stderr", piece),
        tier=sandbox,
    )
    return print_json(made.info()) if as_json else say(made.id)


@app.command("exec")
def execute(
    sandbox: Id,
    command: Annotated[list[str], Argument(metavar="-- CMD...", help="The program and its arguments.")],
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="End all its processes after this.")] = None,
    cwd: Annotated[str, Option(metavar="DIR", help="Start in this folder of the workspace.")] = ".",
    stdin: Annotated[bool, Option("--stdin", "-i", help="Pass standard input on.")] = False,
    as_json: Json = False,
) -> None:
    """Run a command, and pass on its output and exit status."""
    given = open(0, "rb", buffering=0, closefd=False) if stdin else None  # noqa: SIM115
    if _remote is None:
        with _local(sandbox) as box:
            done = box.exec(command, timeout=timeout, cwd=cwd, input=given, on_output=None if as_json else _pass_on)
    elif stdin:
        raise UsageError("--stdin cannot be used with --server. Upload the file first.")
    else:
        done = _remote.sandboxes.get(sandbox).exec(command, timeout=timeout or 3600, cwd=cwd)
        for stream in () if as_json else ("stdout", "stderr"):
            _pass_on(stream, getattr(done, stream).encode())
    if as_json:
        print_json(vars(done))
    elif done.stopped_by:
        say(f"remit: the command was stopped ({done.stopped_by}).", "red", progress=True)
    raise typer.Exit(done.status)


@app.command()
def upload(
    sandbox: Id,
    file: Annotated[Path, Argument(help="The file to copy in.")],
    path: Annotated[str | None, Argument(help="Its name inside.")] = None,
) -> None:
    """Copy a file in."""
    from remit.sandbox.channel import MAX_DATA_BYTES

    try:
        with file.open("rb") as source:
            data = source.read(MAX_DATA_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Name one ordinary file.") from None
    with _opened(sandbox) as box:
        box.upload(path or file.name, data)


@app.command()
def download(
    sandbox: Id,
    path: Annotated[str, Argument(help="Its name inside.")],
    file: Annotated[Path | None, Argument(help="Or else stdout.")] = None,
) -> None:
    """Copy a file out."""
    with _opened(sandbox) as box:
        data = box.download(path)
    try:
        file.write_bytes(data) if file else _pass_on("stdout", data)
    except OSError as error:
        raise UsageError(f"Cannot write {file or 'the output'}: {error.strerror}. Check the path.") from None


@app.command()
def snapshot(sandbox: Id, name: Name = None, as_json: Json = False) -> None:
    """Keep the files as they are now, with a signed receipt, and print the snapshot's id."""
    taken = _find(sandbox).snapshot(name)
    print_json(vars(taken)) if as_json else say(taken.id)


@app.command()
def restore(sandbox: Id, snapshot: SnapshotId, as_json: Json = False) -> None:
    """Replace the files with a snapshot's."""
    (box := _find(sandbox)).restore(snapshot)
    print_json(box.info()) if as_json else say(f"Restored {snapshot}.", progress=True)


@app.command()
def fork(snapshot: SnapshotId, name: Name = None, profile: ProfileFile = None, as_json: Json = False) -> None:
    """Make a sandbox from a snapshot, and show how its profile differs."""
    from remit.api.sandbox import Sandbox

    info = (_remote.sandboxes.fork if _remote else Sandbox.fork)(snapshot, name, profile=profile).info()
    if as_json:
        return print_json(info)
    for change in info["source"]["profile_changes"]:
        before, after = ("unset" if change[side] is None else json.dumps(change[side]) for side in ("before", "after"))
        say(f"{change['path']}: {before} → {after}", "yellow", progress=True)
    return say(info["id"])


@app.command()
def get(
    sandbox: Annotated[str, Argument(metavar="ID", help="A sandbox, a run or a snapshot's id.")],
    profile: Annotated[bool, Option("--profile", help="Show its profile, and its snapshots' receipts.")] = False,
    as_json: Json = False,
) -> None:
    """Show a sandbox's state, history and sessions."""
    from remit.home.home import Home
    from remit.home.names import DEFAULT_TENANT
    from remit.workspaces.snapshots import find_snapshot

    if not sandbox.startswith("snap_"):
        facts = _find(sandbox).provenance() if profile else _find(sandbox).info()
    else:
        facts = (
            _ask("GET", "/v1/snapshots", sandbox) if _remote else vars(find_snapshot(Home(), DEFAULT_TENANT, sandbox))
        )
    print_json(facts) if as_json else _print_facts(facts)


@app.command("list")
def list_sandboxes(
    snapshots: Annotated[bool, Option("--snapshots", help="List snapshots instead.")] = False, as_json: Json = False
) -> None:
    """List the sandboxes."""
    from remit.home.home import Home
    from remit.home.names import DEFAULT_TENANT
    from remit.workspaces import lifecycle, registry
    from remit.workspaces.snapshots import list_snapshots

    if _remote is not None:
        found = _ask("GET", "/v1/snapshots" if snapshots else "/v1/sandboxes")
    elif snapshots:
        found = [vars(each) for each in list_snapshots(Home(), DEFAULT_TENANT)]
    else:
        found = [lifecycle.describe(box) for box in registry.list_boxes(Home(), DEFAULT_TENANT)]
    columns = ["id", "name", "sandbox", "files", "taken_at"] if snapshots else ["id", "name", "state", "source"]
    rows = ([_cell(each[column]) for column in columns] for each in found)
    print_json(found) if as_json else print_table(columns, rows)


@app.command()
def diff(sandbox: Id, paths: Paths = None, to: To = None, as_json: Json = False) -> None:
    """Show how the workspace differs from your files."""
    from remit.sandbox.changes import describe_change

    if _remote is not None and to is not None:
        raise UsageError("--to cannot be used with --server. Leave it out.")
    changes = _local(sandbox).diff(paths or (), to=to) if to else _find(sandbox).diff(paths or ())
    if as_json:
        return print_json(list(map(describe_change, changes)))
    print_changes(changes)
    step = f" To take them: remit sandbox apply {sandbox}" * bool(changes and _remote is None)
    return say(f"{counted(len(changes), 'change')}.{step}", progress=True)


@app.command()
def apply(
    sandbox: Id,
    paths: Paths = None,
    to: To = None,
    allow_risky: Annotated[bool, Option("--allow-risky", help="Also take files that may run later.")] = False,
    as_json: Json = False,
) -> None:
    """Write the workspace's changes to your files."""
    from remit.sandbox.changes import describe_change

    changes = _local(sandbox).apply(paths or (), to=to, allow_risky=allow_risky)
    if as_json:
        return print_json(list(map(describe_change, changes)))
    for change in changes:
        say(f"{change.kind} {change.path!r}")
    return say(f"Applied {counted(len(changes), 'change')}.", progress=True)


@app.command()
def delete(
    sandbox: Annotated[str, Argument(metavar="ID", help="A sandbox, a run's workspace or a snapshot's id.")],
    discard: Annotated[bool, Option("--discard", help="Even if it holds changes to your files.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a sandbox's files, or a snapshot."""
    from remit.home.home import Home
    from remit.home.names import DEFAULT_TENANT
    from remit.workspaces.snapshots import delete_snapshot

    deleted = sandbox
    if _remote is not None:
        _ask("DELETE", "/v1/snapshots" if sandbox.startswith("snap_") else "/v1/sandboxes", sandbox)
    elif sandbox.startswith("snap_"):
        delete_snapshot(Home(), DEFAULT_TENANT, sandbox)
    else:
        (box := _local(sandbox)).delete(discard=discard)
        deleted = box.id
    print_json({"id": deleted, "state": "deleted"}) if as_json else say(f"Deleted {deleted}.", progress=True)


@app.command()
def collect(as_json: Json = False) -> None:
    """Remove what crashes left, and idle workspaces. Remit also does this by itself."""
    from remit.home.home import Home
    from remit.workspaces import cleanup

    counts = cleanup.collect(Home())
    words = ", ".join(f"{what}: {count}" for what, count in counts.items())
    print_json(counts) if as_json else say(f"Collected {words or 'nothing'}.")


def print_changes(changes: "list[Change]") -> None:
    for change in changes:
        say(f"{change.kind} {change.path!r}", "bold")
        _print_patch(change.patch)
    for change in changes:
        for note, style in ((change.refusal, "red"), (change.warning, "yellow")):
            if note:
                say(f"! {change.path!r}: {note}", style)


def _print_patch(patch: str) -> None:
    """Away from a terminal it may go to `git apply`, which needs the line ends as they are."""
    from remit.sandbox.patches import inexact

    if not sys.stdout.isatty():
        if visible(plain := patch.replace("\r\n", "\n")) == plain:
            write(patch)
            return
        patch = inexact(patch, "hidden characters are spelt out; --json has the exact patch")
    for line in patch.split("\n")[:-1]:
        say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


def _find(reference: str) -> "Sandbox | RemoteSandbox":
    return _local(reference) if _remote is None else _remote.sandboxes.get(reference)


def _opened(reference: str) -> "AbstractContextManager[Sandbox | RemoteSandbox]":
    return _local(reference) if _remote is None else nullcontext(_remote.sandboxes.get(reference))


def _local(reference: str) -> "Sandbox":
    from remit.api.sandbox import Sandbox

    return Sandbox.get(reference)


def _ask(method: str, route: str, *name: str) -> Any:
    from remit.cli.remote import request
    from remit.client.connection import path_of

    assert _remote is not None
    return request(_remote, method, path_of(route + "/{}" * len(name), *name))


def _pass_on(stream: str, piece: bytes) -> None:
    output = getattr(sys, stream).buffer
    output.write(piece)
    output.flush()


def _cell(value: Any) -> str:
    return one_line(next(iter(value.values()), "empty") if isinstance(value, dict) else "" if value is None else value)


def _print_facts(facts: dict[str, Any], indent: str = "") -> None:
    for name, value in facts.items():
        if name == "receipt":  # Reading it has checked it, and --json prints it whole.
            say(f"{indent}receipt: verified, signed by key {value['signatures'][0]['keyid']}")
        elif value and isinstance(value, dict):
            say(f"{indent}{name}:")
            _print_facts(value, f"{indent}  ")
        elif name == "snapshots":
            _print_facts({each["id"]: each | {"id": None} for each in value}, indent)
        elif value and isinstance(value, list):
            say(f"{indent}{name}:")
            for each in value:
                words = (f"{key}={item}" for key, item in each.items()) if isinstance(each, dict) else [str(each)]
                say(f"{indent}  {' '.join(words)}")
        elif value not in (None, [], {}):
            say(f"{indent}{name}: {value}")
