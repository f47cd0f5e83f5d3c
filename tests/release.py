"""Freezes what this version promises, in tests/released/VERSION. Run it once for each release, and commit the result.

The keys and the secret in that home were made for it, and protect nothing.
"""

import json
import os
import shutil
import socket
import tempfile
from importlib.metadata import version
from pathlib import Path

import surface
from support import ROOT, Ledger, Shell

import remit
from remit.testing import call

RELEASED = ROOT / "tests/released"
SECRET = "a secret that protects nothing"
PROFILE = {
    "name": "clerk",
    "tools": {"remember": True},
    "permissions": {"remember": "allow"},
    "extensions": {
        "remit": {
            "policy": 'permit(principal, action, resource); forbid(principal, action == Action::"pay", resource) '
            "when { context.history.thread.pay.sum.cents > 1000 };",
            "approvals": {"expirySeconds": 3650 * 86_400},
            "memory": {"days": 3650},
        }
    },
}


@remit.tool(effect="read", trusted=True)
async def receipt(context: remit.Context) -> str:
    """Keep a receipt."""
    return await context.save_artifact("receipt.txt", b"Paid in full.\n")


@remit.tool
def wire() -> str:
    """Send a wire."""
    raise remit.OutcomeUnknownError("the bank did not answer")


def clerk(ledger, *replies):
    return ledger.agent(*replies, profile=PROFILE, tools=[receipt, wire])


def record_runs():
    def approved(*replies):
        agent = clerk(Ledger(), *replies)
        run = agent.run("Pay acme.", user="ana")
        run.approvals[0].approve(by="bo")
        return agent.resume(run.id)

    steps = call("remember", text="Acme is paid monthly."), call("pay", to="acme", cents=600), call("receipt")
    runs = {"completed": approved(*steps, "Paid."), "in doubt": approved(call("wire"))}
    runs["waiting"] = clerk(Ledger(), call("pay", to="acme", cents=5)).run("Pay acme.", user="ana")
    runs["asking"] = clerk(Ledger(), call("ask_user", question="Whom?")).run("Pay.", user="ana")
    runs["failed"] = clerk(Ledger()).run("Pay.", user="ana")
    runs["erased"] = remit.Runtime().erase(clerk(Ledger(), "Hello.").run("Hello.", user="ana").id, by="bo")
    return runs


def fill_home(shell, folder):
    runs = record_runs()
    shell("export", runs["completed"].id, "-o", folder / "bundle.zip")
    (folder / "key.pem").write_text(shell("key").stdout)
    shell("profile", "add", shell.file("clerk.json", PROFILE))
    with shell.file("secret", SECRET).open() as given:
        shell.finish(shell.start("secret", "set", "BANK", stdin=given))
    with remit.Sandbox.create("books", tier="landlock") as box:
        box.upload("ledger.txt", b"acme 600\n")
        box.snapshot("closing")
    steps = [{"id": "check", "prompt": "Check the books.", "approval": True}]
    mission = remit.Mission({"name": "month-end", "model": "openai/m", "steps": steps}).start(user="ana")
    token = shell.json("token", "create", "--tenant", "default", "--user", "ana", "--days", 3650)["id"]
    return {"runs": {name: run.summary() for name, run in runs.items()}, "mission": mission["id"], "token": token}


if __name__ == "__main__":
    (folder := RELEASED / version("remit")).mkdir(parents=True)
    socket.gethostname = lambda: "example"  # A run records who drove it.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(REMIT_HOME=f"{scratch}/home", LOGNAME="ana", USER="ana", OPENAI_API_KEY="unused")
        facts = fill_home(Shell(Path(scratch)), folder)
        shutil.make_archive(str(folder / "home"), "zip", f"{scratch}/home")
    (folder / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
    lines = (f" {json.dumps(name)}: {json.dumps(promise)}" for name, promise in surface.snapshot().items())
    (folder / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
