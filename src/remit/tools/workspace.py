"""The built-in tools that work inside the sandbox."""

import asyncio
from typing import Any

from remit.core.errors import ToolError
from remit.core.tool import Effect, Invocation, Tool, ToolSpec
from remit.sandbox.session import Sandbox
from remit.tools.schemas import COUNT, NAME, TEXT, parameters

WORKSPACE_TOOLS = ("read", "glob", "grep", "write", "edit", "bash")
_FILE_TOOL_SECONDS = 60
_COMMAND_SECONDS = 120


def workspace_tools(*, confined: bool) -> list[Tool]:
    """Without confinement, a command or a write can reach anything, so it counts as an outside effect."""
    changes: Effect = "workspace" if confined else "write"
    seconds = {"type": "integer", "minimum": 1, "maximum": 3600, "description": f"Seconds; {_COMMAND_SECONDS} if unset"}
    specs = [
        ToolSpec("read", "Read a text file.", parameters({"path": NAME}, {"offset": COUNT, "limit": COUNT}), "read"),
        ToolSpec(
            "glob", "List the files that match a pattern, such as **/*.py.", parameters({"pattern": NAME}), "read"
        ),
        ToolSpec("grep", "Search files for a regex.", parameters({"pattern": NAME}, {"path": NAME}), "read"),
        ToolSpec("write", "Create or replace a file.", parameters({"path": NAME, "content": TEXT}), changes),
        ToolSpec(
            "edit",
            "Replace text that appears exactly once in a file.",
            parameters({"path": NAME, "old": NAME, "new": TEXT}),
            changes,
        ),
        ToolSpec("bash", "Run a shell command.", parameters({"command": NAME}, {"timeout": seconds}), changes),
    ]
    # Calls in one turn share the files, so they run in the order in which they were proposed.
    in_order = asyncio.Lock()

    def bind(spec: ToolSpec) -> Tool:
        async def invoke(arguments: dict[str, Any], invocation: Invocation) -> Any:
            async with in_order:
                sandbox: Sandbox = await invocation.services.sandbox()
                if spec.name == "bash":
                    return await _bash(sandbox, **arguments)
                try:
                    return await asyncio.wait_for(sandbox.request(spec.name, **arguments), _FILE_TOOL_SECONDS)
                except TimeoutError:
                    await sandbox.close()
                    raise ToolError(f"{spec.name} took more than {_FILE_TOOL_SECONDS} s, and was stopped.") from None

        return Tool(spec, invoke)

    return [bind(spec) for spec in specs]


async def _bash(sandbox: Sandbox, command: str, timeout: int = _COMMAND_SECONDS) -> dict[str, Any]:
    done = await sandbox.exec(["bash", "-c", command], timeout=timeout)
    late = {"timed_out": True} if done.timed_out else {}
    return {"exit_status": done.status, "stdout": done.stdout, "stderr": done.stderr, **late}
