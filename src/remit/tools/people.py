"""Remit's own tools for waiting on a person. They pass the gate like any call, so there is one kind of wait."""

from typing import Any

from remit.core.tool import Invocation, Tool, ToolSpec
from remit.tools.schemas import NAME, parameters


async def _answer(arguments: dict[str, Any], invocation: Invocation) -> str | None:
    return invocation.note


async def _signature(arguments: dict[str, Any], invocation: Invocation) -> str:
    return f"Signed off by {invocation.decided_by}."


ASK_USER = Tool(
    ToolSpec(
        "ask_user",
        "Ask the user a question, only if you cannot go on without the answer.",
        parameters({"question": NAME}),
        "read",
        waits_for="question",
    ),
    _answer,
)

SIGN_OFF = Tool(
    ToolSpec("sign_off", "Have a person sign off a result.", {"type": "object"}, "read", waits_for="sign_off"),
    _signature,
)
