"""Google ADK. The gate sits in the tool's `run_async`, since an agent's own callbacks run after a plugin's."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import AgentTool

from remit.core.tool import Parsed
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Proposal, Told, WaitingError
from remit.engines.guard.session import Session
from remit.engines.guard.turns import GatedCall, Turns, await_
from remit.integrations.common import about, usage
from remit.tools.frameworks.adk import given, parser_of, schema_of

# These only steer the run, and whatever agent they lead to has the same plugin.
_STEERING = ("transfer_to_agent", "exit_loop", "set_model_response")
_GATE = "_remit_gate"


class _OwnPauseError(Exception):
    """The tool has asked for a confirmation or a credential of its own."""


class RemitPlugin(BasePlugin):
    def __init__(self, turns: Turns) -> None:
        super().__init__("remit")
        self._turns = turns

    async def on_user_message_callback(self, *, invocation_context: Any, user_message: Any) -> None:
        if self._turns.enclosing() is not None:
            return
        parts, conversation = user_message.parts or [], invocation_context.session
        is_answer = any(part.function_response for part in parts)
        session = self._turns.begin(
            conversation.id,
            None if is_answer else "\n".join(part.text for part in parts if part.text),
            user=conversation.user_id,
            owner=conversation,  # Each run loads a copy of its own.
            attachments=not all(part.text or part.function_response for part in parts),
            history=any(event.author != "user" and event.content for event in conversation.events),
        )
        await await_(session, session.offer())

    async def after_run_callback(self, *, invocation_context: Any) -> None:
        if self._turns.enclosing() is None:
            last = next((event for event in reversed(invocation_context.session.events) if event.content), None)
            said = last and last.author != "user" and "".join(part.text or "" for part in last.content.parts or ())
            session = self._session(invocation_context)
            await await_(session, session.end(said or None, abandon=bool(said)))

    async def on_run_error_callback(self, *, invocation_context: Any, error: Exception) -> None:
        if self._turns.enclosing() is None:
            await await_(session := self._session(invocation_context), session.end(error=error))

    async def before_agent_callback(self, *, agent: Any, callback_context: Any) -> None:
        if not (isinstance(agent, LlmAgent) or agent.sub_agents):
            session, reason = self._session(callback_context), "This agent is remote, or has a loop of its own."
            await await_(session, session.ungated(agent.name, None, reason))

    async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> None:
        session = self._session(callback_context)
        offers = [_offer(tool) for name, tool in llm_request.tools_dict.items() if name not in _STEERING]
        kinds = [name for tool in llm_request.config.tools or () for name in tool.model_dump(exclude_none=True)]
        if getattr(callback_context._invocation_context.agent, "code_executor", None):
            kinds.append("code_execution")
        await await_(session, session.before_model(offers, [each for each in kinds if each != "function_declarations"]))

    async def after_model_callback(self, *, callback_context: Any, llm_response: Any) -> None:
        if not llm_response.partial:
            counts = llm_response.usage_metadata.model_dump() if llm_response.usage_metadata else {}
            output = (counts.get("candidates_token_count") or 0) + (counts.get("thoughts_token_count") or 0)
            used = usage(counts.get("prompt_token_count"), output, counts.get("cached_content_token_count"))
            model = llm_response.model_version or callback_context._invocation_context.agent.canonical_model.model
            self._session(callback_context).after_model(model, None, used)

    async def before_tool_callback(self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any) -> None:
        if tool.name in _STEERING and getattr(tool, "func", tool).__module__.startswith("google.adk."):
            return
        own = vars(tool).get("run_async")
        if getattr(own, _GATE, None) is not tool:  # A copy of a tool has its original's.
            tool.run_async = _gated_where_marked(tool, None if hasattr(own, _GATE) else own)
        vars(tool_context)[_GATE] = tool, self._session(tool_context)

    def _session(self, context: Any) -> Session:
        return self._turns.join(context.session.id, context.session.user_id, owner=context.session)


def _gated_where_marked(tool: Any, own: Callable[..., Awaitable[Any]] | None) -> Callable[..., Awaitable[Any]]:
    """The tool may also serve an app that has no guard, and is unchanged there."""

    async def run(twin: Any, args: dict[str, Any], context: Any) -> Any:
        if own is not None:
            return await own(args=args, tool_context=context)
        return await type(tool).run_async(twin, args=args, tool_context=context)

    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        marked, session = vars(tool_context).get(_GATE, (None, None))
        if marked is not tool:
            return await run(tool, args, tool_context)
        del vars(tool_context)[_GATE]
        return await _through_the_gate(session, tool, args, tool_context, run)

    setattr(run_async, _GATE, tool)
    return run_async


async def _through_the_gate(session: Session, tool: Any, args: dict[str, Any], context: Any, run: Any) -> Any:
    if session.enforced and context.tool_confirmation is not None and not context.tool_confirmation.confirmed:
        return {"error": "This tool call is rejected."}
    offer = _offer(tool)

    def answered() -> list[str]:
        return [reply.id for event in context.session.events for reply in event.get_function_responses()]

    async def invoke(parsed: Parsed | None) -> Any:
        if isinstance(tool, AgentTool) and not offer.delegates:
            reason = "This runs an agent without the app's plugins, so its own calls are not seen."
            await await_(session, session.ungated(tool.name, args, reason))
        result = await (
            run(tool, args, context) if parsed is None else run(given(tool, parsed), parsed.arguments, context)
        )
        asked = (*context.actions.requested_tool_confirmations, *context.actions.requested_auth_configs)
        if context.function_call_id in asked:
            raise _OwnPauseError(result)
        return result

    proposal = Proposal(context.function_call_id, offer, args, parser_of(tool, offer.schema), answered)
    try:
        result = await GatedCall(session, proposal, (_OwnPauseError,)).arun(invoke)
    except _OwnPauseError as pause:
        return pause.args[0]
    except WaitingError as waiting:
        if context.tool_confirmation is not None:  # ADK pauses a call only once. An error leaves that answer unspent.
            raise
        context.request_confirmation(hint=waiting.reason, payload=about(waiting))
        context.actions.skip_summarization = True
        return {"error": "This call waits for a person."}
    if isinstance(result, Told):
        return {"error": result.result} if result.failed else result.result
    return result


def _offer(tool: Any) -> Offer:
    delegates = isinstance(tool, AgentTool) and tool.include_plugins
    return Offer(tool.name, tool.description or "", schema_of(tool), delegates)
