"""Runs the programs of `sandboxed` in the run's sandbox."""

import json
import sys
from pathlib import Path
from typing import Any

import remit
from remit.review.limits import PARSER_SECONDS
from remit.review.sandboxed import WORK

_SOURCE = str(Path(__file__).parents[2])
# The parsers are installed beside Remit, so the sandbox may read this environment.
MOUNTS = [sys.prefix, _SOURCE]
_START = "import sys; sys.path.append(sys.argv[1]); from remit.review.sandboxed.main import main; main(sys.argv[2])"


async def run_job(context: remit.Context, program: str, **arguments: Any) -> Any:
    """The job and its result travel in a file, because either may be large."""
    sandbox, file = await context.sandbox(), str(WORK / f"{context.call}.json")
    await sandbox.upload(file, json.dumps({"program": program, "arguments": arguments}).encode())
    done = await sandbox.exec([sys.executable, "-I", "-B", "-c", _START, _SOURCE, file], timeout=PARSER_SECONDS)
    if done.timed_out:
        raise remit.ToolError(f"it took more than {PARSER_SECONDS} seconds, which is past the limit")
    if done.status:
        raise remit.ToolError(
            done.stderr.strip().rpartition("\n")[2] or f"the parser stopped with status {done.status}"
        )
    return json.loads(await sandbox.download(file))
