"""Pydantic AI. The gate wraps the toolset, which is reached after every hook that can change a call."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, DeferredToolRequests, capture_run_messages
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, TextContent, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.toolsets import WrapperToolset

from remit.core.ids import new_id
from remit.core.results import as_text
from remit.core.tool import Parsed
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Proposal, Told, WaitingError
from remit.engines.guard.session import Session
from remit.engines.guard.turns import GatedCall, Turns, await_
from remit.integrations.common import UNWRAPPED, about, usage
from remit.tools.frameworks.foreign import parser
from remit.tools.frameworks.pydantic_ai import aliases_in, content_of
from remit.tools.signatures import canonical_call

_proposed: ContextVar[Any] = ContextVar("remit_proposed", default=None)
_guarded_runs: ContextVar[set[str] | None] = ContextVar("remit_guarded_runs", default=None)  # Inside this call.


class RemitCapability(AbstractCapability):
    def __init__(self, turns: Turns) -> None:
        super().__init__()
        self._turns = turns

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return _GatedToolset(toolset, self._turns)

    async def wrap_run(self, ctx: Any, *, handler: Callable[[], Awaitable[Any]]) -> Any:
        if (guarded := _guarded_runs.get()) is not None:
            guarded.add(ctx.run_id)
        if self._turns.enclosing() is not None:
            return await handler()
        session = self._turns.begin(ctx.conversation_id, owner=ctx.usage, **_prompt(ctx))
        await await_(session, session.offer())
        try:
            result = await handler()
        except Exception as error:
            await await_(session, session.end(error=error))
            raise
        is_paused = isinstance(result.output, DeferredToolRequests)
        await await_(session, session.end(None if is_paused else result.output, abandon=not is_paused))
        return result

    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Callable[..., Any]) -> Any:
        session, given = _session(self._turns, ctx), request_context.model_request_parameters
        offers = [_offer(each) for each in given.function_tools if each.kind != "external"]
        external = [each.name for each in given.function_tools if each.kind == "external"]
        await await_(session, session.before_model(offers, [*external, *(each.kind for each in given.native_tools)]))
        try:
            reply = await handler(request_context)
        except BaseException:
            session.after_model("", None, None)
            raise
        counts, model = reply.usage, request_context.model
        used = usage(counts.input_tokens, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens)
        session.after_model(reply.model_name or model.model_name, reply.provider_name or model.system, used)
        return reply

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        token = _proposed.set(call)
        try:
            return await handler(args)
        finally:
            _proposed.reset(token)

    async def before_output_process(self, ctx: Any, *, output_context: Any, output: Any) -> Any:
        if output_context.has_function and not ctx.partial_output:
            session, reason = _session(self._turns, ctx), "An output function is run outside the gate."
            await await_(session, session.ungated(output_context.function_name or "output", output, reason))
        return output


@dataclass
class _GatedToolset(WrapperToolset):
    wrapped: Any
    turns: Turns

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        session, offer, call = _session(self.turns, ctx), _offer(tool.tool_def), _proposed.get()
        aliased = aliases_in(tool.args_validator)
        if call is not None and call.tool_name == name:
            written = call.args_as_dict()
        else:  # Another toolset has made this call, or renamed it.
            written = canonical_call(tool_args, {}, offer.schema or {}, aliased)

        def validate(arguments: dict[str, Any]) -> dict[str, Any]:
            """The framework has parsed the proposal already. A person's edit it has not seen."""
            if arguments == written:
                return tool_args
            return dict(tool.args_validator.validate_json(as_text(arguments), context=ctx.validation_context))

        def answered() -> list[str]:
            return [part.tool_call_id for part in _parts(ctx.messages, ToolReturnPart)]

        async def invoke(parsed: Parsed | None) -> Any:
            is_unasked = gated.held_by_gate and tool.tool_def.kind != "unapproved"  # That kind asks before the gate.
            context = replace(ctx, tool_call_approved=False) if is_unasked else ctx
            token = _guarded_runs.set(guarded := set[str]())
            with capture_run_messages() as inside:
                try:
                    return await self.wrapped.call_tool(name, parsed.value if parsed else tool_args, context, tool)
                finally:
                    _guarded_runs.reset(token)
                    await _record_escapes(session, inside, guarded)

        own_id, parse = ctx.tool_call_id or new_id("call"), parser(offer.schema or {}, aliased, validate)
        proposal = Proposal(own_id, offer, written, parse, answered, reuses_id=own_id in answered())
        gated = GatedCall(session, proposal, (ApprovalRequired, CallDeferred), content_of)
        try:
            result = await gated.arun(invoke)
        except WaitingError as waiting:
            raise ApprovalRequired(about(waiting)) from None
        if isinstance(result, Told) and result.failed:
            raise ToolFailed(result.result)
        return result.result if isinstance(result, Told) else result


def _session(turns: Turns, ctx: Any) -> Session:
    return turns.join(ctx.conversation_id, owner=ctx.usage)


def _offer(definition: Any) -> Offer:
    return Offer(definition.name, definition.description or "", definition.parameters_json_schema)


def _prompt(ctx: Any) -> dict[str, Any]:
    """A caller may also put the prompt at the end of the history."""
    prompt, messages = ctx.prompt, ctx.messages
    if prompt is None and messages and all(isinstance(part, UserPromptPart) for part in messages[-1].parts):
        prompt = messages[-1].parts[-1].content if messages[-1].parts else None
    items = [prompt] if isinstance(prompt, str) else prompt or []
    texts = [each if isinstance(each, str) else each.content for each in items if isinstance(each, str | TextContent)]
    return {
        "words": None if prompt is None else "\n".join(texts),
        "attachments": len(texts) < len(items),
        "history": any(isinstance(message, ModelResponse) for message in messages),
    }


async def _record_escapes(session: Session, messages: Sequence[Any], guarded: set[str]) -> None:
    """`messages` are those of the first agent that a tool has run."""
    if messages and (run := messages[-1].run_id) not in guarded:
        for part in _parts([each for each in messages if each.run_id == run], ToolCallPart):
            await await_(session, session.ungated(part.tool_name, part.args, UNWRAPPED))


def _parts(messages: Sequence[Any], kind: type) -> list[Any]:
    return [part for message in messages for part in message.parts if isinstance(part, kind)]
