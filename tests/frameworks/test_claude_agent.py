"""What is particular to the Claude Agent SDK. Each test is a program, since its environment must be empty."""

import pytest
from support import statuses

import remit
from frameworks.office import Office

pytestmark = pytest.mark.frameworks
PROGRAM = """
import remit
from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool

guard = remit.Guard(tools={{"mcp__bank__pay": {{"refusals": [LookupError]}}}})

@tool("pay", "Pay.", {{"to": str}})
async def served(given):
    {body}
    return {{"content": [{{"type": "text", "text": str(guard.idempotency_key)}}]}}

options = guard.claude(ClaudeAgentOptions(mcp_servers={{"bank": create_sdk_mcp_server("bank", tools=[served])}}))
options.resume = [message async for message in query(prompt="Pay ACME", options=options)][-1].session_id
remit.Runtime().approvals()[0].approve()
[message async for message in query(prompt="", options=options)]
"""


# As with a real model, no two answers are the same.
VARIED = """
import uuid
from frameworks.clerk import Clerk

reply = Clerk.reply
Clerk.reply = lambda *given: uuid.uuid4().hex if isinstance(said := reply(*given), str) else said
"""


def runs_after(body, folder):
    office = Office("example", folder, {"Pay ACME": [[("pay", {"to": "ACME"})]]})
    office.guard = None
    office.start(VARIED + PROGRAM.format(body=body))
    return [remit.Runtime().get(each.id) for each in reversed(remit.Runtime().runs())]


def test_a_tool_knows_its_idempotency_key(tmp_path):
    (made,) = runs_after("pass", tmp_path)[0].calls
    assert made.id in str(made.result)


@pytest.mark.parametrize("error", ["LookupError", "remit.ToolError"])
def test_a_refusal_is_no_doubt(tmp_path, error):
    assert statuses(runs_after(f"raise {error}('No funds.')", tmp_path)[0]) == ["failed"]


def test_the_reply_to_an_empty_prompt_leaves_no_run_open(tmp_path):
    """The SDK finishes the deferred call's turn, and then answers the prompt too."""
    assert {run.status for run in runs_after("pass", tmp_path)} == {"completed"}


def test_a_guarded_agent_inside_a_tool_shares_its_run(tmp_path):
    run = runs_after("with guard.turn('Think.') as turn: turn.used('openai/gpt-4o-mini', 50_000, 0)", tmp_path)[0]
    assert run.usage.input_tokens > 50_000
