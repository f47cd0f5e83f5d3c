"""The Claude Agent SDK. Its program runs the tools, so each call is gated between two of its hooks."""

import asyncio
import dataclasses
import re
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher
from mcp import Client

from remit.core.errors import OutcomeUnknownError, RemitError, ToolError, UsageError
from remit.core.results import as_text
from remit.core.schemas import covers
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Go, Proposal, Told, WaitingError
from remit.engines.guard.session import Session
from remit.engines.guard.turns import Turns, await_
from remit.gate.execute import AbandonedError
from remit.integrations.claude_servers import Allowed, within_calls
from remit.integrations.claude_transcripts import Transcripts, is_from_a_person
from remit.profiles.profile import remit_fields

# Under this name and schema, a profile's rules for commands apply, as they do to Remit's own shell.
_BASH = Offer("bash", schema={"type": "object", "required": ["command"]})
_MENTION = re.compile(r"(^|\s)@\S")  # The program reads such a file into the prompt.
Hook = dict[str, Any]


def guarded(turns: Turns, options: Any) -> Any:
    if not isinstance(options, ClaudeAgentOptions):
        raise UsageError(f"{options!r:.80} is not a ClaudeAgentOptions. Pass the options that you give to the SDK.")
    own, hooks = _Hooks(turns, options.mcp_servers), dict(options.hooks or {})
    for event, hook in {
        "UserPromptSubmit": own.prompt,
        "PreToolUse": own.before_tool,
        "PostToolUse": own.after_tool,
        "PostToolUseFailure": own.after_tool,
        "PostToolBatch": own.after_batch,
        "SubagentStop": own.after_subagent,
        "Stop": own.stop,
    }.items():
        on_failure = "continue" if turns.rules.watch else "block"
        hooks[event] = [*hooks.get(event, ()), HookMatcher(hooks=[hook], timeout=120, on_failure=on_failure)]
    if isinstance(servers := options.mcp_servers, dict):
        servers = {name: within_calls(each, own.allowed) for name, each in servers.items()}
    return dataclasses.replace(options, hooks=hooks, mcp_servers=servers)


class _Hooks:
    def __init__(self, turns: Turns, servers: Any) -> None:
        self._turns, self._servers = turns, servers if isinstance(servers, dict) else {}
        self._offers: dict[str, Offer] | None = None
        self._transcripts = Transcripts()
        self.allowed: dict[str, Allowed] = {}
        self._scheduled: set[str] = set()  # Prompts that the model has left for later.

    async def prompt(self, event: Hook, *_: object) -> Hook:
        words, conversation = event["prompt"], event["session_id"]
        if is_from_a_person(words) and words not in self._scheduled and self._turns.enclosing() is None:
            await _give_up(self._turns.join(conversation))
            has_history = self._transcripts.has_replies(event["transcript_path"])
            session = self._turns.begin(
                conversation, words, attachments=bool(_MENTION.search(words)), history=has_history
            )
            await await_(session, session.offer(list((await self._listed()).values())))
        elif words.startswith("<"):
            session, reason = self._turns.join(conversation), "The program showed this to the model by itself."
            await await_(session, session.ungated("notification", words, reason))
        return {}

    async def before_tool(self, event: Hook, *_: object) -> Hook:
        session, call, name = self._turns.join(event["session_id"]), event["tool_use_id"], event["tool_name"]
        if (earlier := _taken(session, call)) is not None:  # Another hook had deferred it.
            await await_(session, earlier.raised(ToolError("The call did not run, because another hook held it back.")))
        listed = await self._listed()
        offer = _BASH if name == "Bash" else listed.get(name) or Offer(name, delegates=name in ("Agent", "Task"))
        budget = remit_fields(self._turns.rules.amended).budget
        try:
            awaited = call if (budget.tokens or budget.usd) and "agent_id" not in event else None
            await self._count(session, event["transcript_path"], awaited)
            await await_(session, session.before_model(list(listed.values())))
            proposal = Proposal(call, offer, event["tool_input"], keeps_id=False)
            step = await await_(session, answer := session.call(proposal, event.get("agent_id")))
        except RemitError as error:
            return _decision("deny", str(error)) | {"continue_": False, "stopReason": str(error)}
        if isinstance(step, Go):
            session.hold(call, answer)
            self.allowed[call] = Allowed(session, step)
        if not session.enforced:
            if not isinstance(step, Go):
                await await_(session, session.ungated(name, event["tool_input"], "The gate could not start this call."))
            return {}
        if isinstance(step, Go):
            return _decision("allow", "Remit allows it.", updatedInput=step.parsed.arguments)
        if isinstance(step, WaitingError):  # A subagent that is deferred can never be resumed.
            later = f"{step} It has not finished. Stop, and make the same call again when you are resumed."
            return _decision("deny", later) if "agent_id" in event else _decision("defer", str(step))
        assert isinstance(step, Told)
        said = as_text(step.result)
        return _decision("deny", said if step.failed else f"This very call has run already. Its result was: {said}")

    async def after_tool(self, event: Hook, *_: object) -> Hook:
        session = self._turns.join(event["session_id"])
        ran = self.allowed.pop(event["tool_use_id"], None)
        if (go := _taken(session, event["tool_use_id"])) is None:
            return {}
        if session.enforced and not covers(go.parsed.arguments, event["tool_input"]):
            reason = "Another hook changed the arguments after they were judged."
            await await_(session, session.ungated(event["tool_name"], event["tool_input"], reason))
        if "tool_response" in event:
            answer = go.returned(event["tool_response"])
        elif event.get("is_interrupt"):
            answer = go.raised(AbandonedError("it was interrupted"))
        else:
            answer = go.raised((ran and ran.error) or Exception(event["error"]))
        while isinstance(step := await await_(session, answer), Go):
            answer = step.raised(OutcomeUnknownError(event.get("error", "it gave no result")))
        note = None
        if isinstance(step, WaitingError):
            note = f"{step} Do not repeat it."
        elif isinstance(step, Told) and not step.as_proposed:
            note = as_text(step.result)
        if note is None or not session.enforced:
            return {}
        return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], "additionalContext": note}}

    async def after_batch(self, event: Hook, *_: object) -> Hook:
        """A call that neither of the hooks after a tool has told of was refused by the program itself."""
        session = self._turns.join(event["session_id"])
        for call in event["tool_calls"]:
            self.allowed.pop(call["tool_use_id"], None)
            if (go := _taken(session, call["tool_use_id"])) is not None:
                await await_(session, go.raised(ToolError(as_text(call.get("tool_response", "It was refused.")))))
        return {}

    async def after_subagent(self, event: Hook, *_: object) -> Hook:
        session = self._turns.join(event["session_id"])
        await self._count(session, event["agent_transcript_path"], event.get("last_assistant_message"))
        return {}

    async def stop(self, event: Hook, *_: object) -> Hook:
        session, answer = self._turns.join(event["session_id"]), event.get("last_assistant_message")
        self._scheduled |= {each.get("prompt") for each in event.get("session_crons", ())}
        await self._count(session, event["transcript_path"], answer)
        if self._turns.enclosing() is None and not event.get("background_tasks"):
            await await_(session, session.end(answer))
        return {}

    async def _count(self, session: Session, path: str, awaited: str | None) -> None:
        for reply, (model, used) in (await asyncio.to_thread(self._transcripts.new_replies, path, awaited)).items():
            session.after_model(model, "anthropic", used, reply)

    async def _listed(self) -> dict[str, Offer]:
        """Only the servers in this process can be asked for their schemas."""
        if self._offers is None:
            offers = []
            for server, settings in self._servers.items():
                if settings.get("type") == "sdk":
                    async with Client(settings["instance"]) as client:
                        tools = (await client.list_tools()).tools
                    offers += [Offer(f"mcp__{server}__{t.name}", t.description or "", t.input_schema) for t in tools]
            self._offers = {offer.name: offer for offer in offers}
        return self._offers


def _taken(session: Session, call: str) -> Go | None:
    go = answer.result() if (answer := session.take(call)) else None
    return go if isinstance(go, Go) else None


async def _give_up(session: Session) -> None:
    """The program that was running these calls has gone."""
    while session.held:
        step: object = session.held.popitem()[1].result()
        while isinstance(step, Go):
            step = await await_(session, step.raised(AbandonedError("its program stopped")))


def _decision(decision: str, reason: str, **more: Any) -> Hook:
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output | more}
