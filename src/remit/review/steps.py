"""The review's tools. Whatever parses a document runs in the sandbox."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import remit
from remit.review.packet import render

MAX_DOCUMENTS = 1000
# The parsers are installed beside Remit, so the sandbox may read this environment.
MOUNTS = [sys.prefix]


async def _run_script(context: remit.Context, script: str, argument: str) -> Any:
    source = Path(__file__).with_name(script).read_text("utf-8")
    done = await (await context.sandbox()).exec([sys.executable, "-I", "-c", source, f"./{argument}"], timeout=300)
    if done.status:
        cause = "it took too long" if done.timed_out else done.stderr.strip().rpartition("\n")[2].split(": ", 1)[-1]
        raise remit.ToolError(cause or f"exit status {done.status}")
    return json.loads(done.stdout)


@remit.tool(effect="read")
async def intake(context: remit.Context) -> list[dict[str, str]]:
    """List the copied documents with their hashes, and keep that manifest."""
    sandbox = await context.sandbox()
    listing = await sandbox.exec(["find", ".", "-type", "f", "!", "-name", ".*", "-exec", "sha256sum", "-z", "{}", "+"])
    entries = [entry.split("  ./", 1) for entry in listing.stdout.split("\0") if entry]
    if not 0 < len(entries) <= MAX_DOCUMENTS:
        raise remit.ToolError(f"There are {len(entries)} files. A review takes 1 to {MAX_DOCUMENTS}.")
    manifest = [{"file": file, "sha256": digest} for digest, file in sorted(entries, key=lambda entry: entry[1])]
    await context.save_artifact("manifest.json", json.dumps(manifest, indent=2).encode())
    return manifest


@remit.tool(effect="read")
async def read_document(context: remit.Context, file: str) -> Any:
    """Return a document's lines of text, from its text layer or by OCR."""
    return await _run_script(context, "reader.py", file)


@remit.tool(effect="read")
async def calculate(context: remit.Context, documents: list[dict[str, Any]]) -> dict[str, Any]:
    """Add up the accepted values."""
    inputs = json.dumps(documents).encode()
    await (await context.sandbox()).upload(".calculation.json", inputs)
    totals = await _run_script(context, "totals.py", ".calculation.json")
    # `_run_script` raises on any other exit status.
    return {"totals": totals, "inputs_sha256": hashlib.sha256(inputs).hexdigest(), "exit_status": 0}


@remit.tool(idempotent=True, destinations=["folder"])
async def write_packet(context: remit.Context, folder: str, packet: dict[str, Any]) -> dict[str, str]:
    """Write the packet's files into a folder, and return their digests."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    digests = {}
    for name, data in render(packet).items():
        digests[name] = await context.save_artifact(name, data)
        partial = Path(folder, f".{name}.part")
        partial.write_bytes(data)
        os.replace(partial, Path(folder, name))
    return digests


@remit.tool(idempotent=True)
async def clean_up(context: remit.Context) -> str:
    """Delete the working copies of the documents."""
    done = await (await context.sandbox()).exec(["find", ".", "-mindepth", "1", "-delete"])
    if done.status:
        raise remit.ToolError(done.stderr)
    return "The working copies are deleted."
