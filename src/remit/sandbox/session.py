"""A running sandbox, seen from the host."""

import asyncio
import base64
import itertools
import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remit.core.errors import RunError, ToolError
from remit.sandbox.backends import PYTHON, Layout, launch_command
from remit.sandbox.files import remove_tree

_MAX_REPLY_BYTES = 2**28


@dataclass(frozen=True)
class CommandResult:
    status: int
    stdout: str
    stderr: str
    timed_out: bool


class Sandbox:
    """Runs commands and file operations in one folder, with no network and no sight of the rest of the host."""

    def __init__(self, process: asyncio.subprocess.Process, scratch: Path) -> None:
        self._process = process
        self._scratch = scratch
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._reader = asyncio.create_task(self._read_replies())

    @classmethod
    async def start(cls, backend: str, workspace: Path, mounts: Sequence[str] = ()) -> "Sandbox":
        workspace.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="remit-"))
        guest = [PYTHON, "-I", "-S", "-c", Path(__file__).with_name("guest.py").read_text()]
        command, environment = launch_command(backend, Layout(workspace, scratch, mounts), guest)
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=workspace,
            env=environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
            limit=_MAX_REPLY_BYTES,
        )
        assert process.stdout is not None
        if await process.stdout.readline() != b"ready\n":
            cause = (await process.communicate())[1].decode(errors="replace").strip().rpartition("\n")[2]
            remove_tree(scratch)
            raise RunError("provisioning", "sandbox_failed", f"The sandbox did not start: {cause}. Run `remit doctor`.")
        return cls(process, scratch)

    @property
    def alive(self) -> bool:
        return not self._reader.done()

    async def exec(self, argv: Sequence[str], *, timeout: float = 120) -> CommandResult:
        return CommandResult(**await self.request("execute", argv=list(argv), timeout=timeout))

    async def download(self, path: str) -> bytes:
        return base64.b64decode(await self.request("download", path=path))

    async def upload(self, path: str, data: bytes) -> None:
        await self.request("upload", path=path, data=base64.b64encode(data).decode())

    async def request(self, operation: str, /, **arguments: Any) -> Any:
        assert self._process.stdin is not None
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            line = json.dumps({"id": number, "operation": operation, "arguments": arguments})
            self._process.stdin.write(line.encode() + b"\n")
            either: list[asyncio.Future[Any]] = [self._waiting[number], self._reader]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply = self._waiting.pop(number)
        if not reply.done():
            raise ToolError("The sandbox stopped before this finished. Its files are kept.")
        if "error" in reply.result():
            raise ToolError(str(reply.result()["error"]))
        return reply.result().get("value")

    async def close(self) -> None:
        """End every process in the sandbox. The workspace stays."""
        with suppress(ProcessLookupError):
            self._process.terminate()
        assert self._process.stdin is not None
        self._process.stdin.close()
        await self._process.wait()
        self._reader.cancel()
        remove_tree(self._scratch)

    async def _read_replies(self) -> None:
        assert self._process.stdout is not None
        # A command can reach the guest, so anything but a well-formed reply ends the session.
        with suppress(ValueError, KeyError, TypeError, RecursionError, asyncio.InvalidStateError):
            async for line in self._process.stdout:
                reply = json.loads(line)
                if waiting := self._waiting.get(reply["id"]):
                    waiting.set_result(reply)
