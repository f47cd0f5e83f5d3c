"""OpenAI Agents. A tool's `needs_approval` proposes its call, since nothing later can pause a run."""

import asyncio
import copy
import dataclasses
import weakref
from itertools import takewhile
from typing import Any

from agents import Agent, AgentHooks, AgentsException, FunctionTool, Handoff
from agents.models import get_default_model
from agents.tool import maybe_invoke_function_tool_failure_error_function as failure_text
from agents.util._approvals import evaluate_needs_approval_setting

from remit.core.errors import UsageError
from remit.core.results import as_text
from remit.core.tool import Parsed
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Proposal, Told, WaitingError, walk_away
from remit.engines.guard.metering import UNNAMED
from remit.engines.guard.session import Session
from remit.engines.guard.turns import GatedCall, Turns, await_, current_scope, propose
from remit.integrations.common import usage, words_in
from remit.tools.frameworks.openai_agents import invoke, parser_of, schema_of, without_failure_text

_INVOKE_SECONDS = 5  # A guardrail may refuse a call that the gate has allowed, and no hook tells of that.


class _StillWaitingError(WaitingError, AgentsException):
    """The SDK lets only its own exceptions out of a tool."""

    run_data = None


class Adapter:
    def __init__(self, turns: Turns, thread: str | None) -> None:
        self.turns, self._thread = turns, thread
        self._copies: dict[int, tuple[Any, Any]] = {}

    def guarded(self, agent: Any) -> Any:
        if not isinstance(agent, Agent):
            raise UsageError(f"{agent!r:.80} is not an OpenAI Agents agent. Pass the Agent that you give to Runner.")
        if isinstance(agent.hooks, _Hooks):
            return agent
        if id(agent) not in self._copies:
            twin = agent.clone(hooks=(hooks := _Hooks(self, agent.hooks)))
            self._copies[id(agent)] = agent, twin

            async def get_all_tools(context: Any) -> list[Any]:
                hooks.tools = tools = await type(twin).get_all_tools(twin, context)
                return [
                    _GatedTool(self, each, hooks).twin if isinstance(each, FunctionTool) else each for each in tools
                ]

            twin.get_all_tools = get_all_tools
            twin.handoffs = [self._handoff(each) for each in agent.handoffs]
        return self._copies[id(agent)][1]

    def session(self, context: Any, **prompt: Any) -> Session:
        """A run has many contexts, which share its `usage`."""
        if (session := self.turns.enclosing()) is not None:
            return session
        if self._thread is None:
            raise UsageError("Name the conversation with guard.openai(agent, thread=...), or run it in guard.turn().")
        find = self.turns.begin if prompt else self.turns.join
        return find(self._thread, owner=context.usage, **prompt)

    def _handoff(self, target: Any) -> Any:
        if not isinstance(target, Handoff):
            return self.guarded(target)

        async def hand_off(context: Any, arguments: str) -> Any:
            return self.guarded(await target.on_invoke_handoff(context, arguments))

        twin = dataclasses.replace(target, on_invoke_handoff=hand_off)
        if known := target._agent_ref and target._agent_ref():  # A stored state names its agents through this.
            twin._agent_ref = weakref.ref(self.guarded(known))
        return twin


class _GatedTool:
    def __init__(self, adapter: Adapter, tool: Any, hooks: "_Hooks") -> None:
        self._adapter, self._tool, self._hooks, self._offer = adapter, tool, hooks, _offer(tool)
        self.twin = copy.copy(tool)
        self.twin.on_invoke_tool = self._invoke
        if not adapter.turns.rules.watch:
            self.twin.needs_approval = self._needs_approval

    async def _needs_approval(self, context: Any, arguments: dict[str, Any], call: str) -> bool:
        if await evaluate_needs_approval_setting(self._tool.needs_approval, context, arguments, call):
            return True
        session = self._adapter.session(context)
        answer = session.take(call) or propose(session, self._proposal(call, arguments))
        session.hold(call, answer, _INVOKE_SECONDS)
        if not isinstance(step := await asyncio.wrap_future(answer), WaitingError):
            return False
        session.take(call)
        if (inside := current_scope()) is not None:
            inside.waits[call] = step
        return True

    async def _invoke(self, context: Any, written: str) -> Any:
        session, tool, raw = self._adapter.session(context), self._tool, without_failure_text(self._tool)

        async def run(parsed: Parsed | None) -> Any:
            if tool._is_agent_tool and not self._offer.delegates:
                reason = "This runs an agent that has no guard, so its own calls are not seen."
                await await_(session, session.ungated(tool.name, written, reason))
            return await (raw.on_invoke_tool(context, written) if parsed is None else invoke(raw, context, parsed))

        gated = GatedCall(session, self._proposal(context.tool_call_id, written))
        try:
            result = await gated.arun(run, session.take(context.tool_call_id))
        except WaitingError as waiting:
            if gated.paused_inside and tool._is_agent_tool:  # The SDK has kept that run's own interruptions.
                return gated.result
            raise _StillWaitingError(*waiting.args) from waiting.__cause__
        except Exception as error:
            if gated.raised(error) and (text := await failure_text(function_tool=tool, context=context, error=error)):
                return text
            raise
        return as_text(result.result) if isinstance(result, Told) else result

    def _proposal(self, call: str, arguments: Any) -> Proposal:
        return Proposal(call, self._offer, arguments, parser_of(self._tool), lambda: self._hooks.answered)


class _Hooks(AgentHooks):
    def __init__(self, adapter: Adapter, own: Any) -> None:
        self._adapter, self._own = adapter, own or AgentHooks()
        self.tools: list[Any] = []
        self.answered: list[str] = []
        for name in ("on_handoff", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(self._own, name))

    async def on_start(self, context: Any, agent: Any) -> None:
        if not context.usage.requests:  # Otherwise this is a handoff.
            session = self._adapter.session(context, **_prompt(context.turn_input))
            await await_(session, session.offer())
        await self._own.on_start(context, agent)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: list[Any]) -> None:
        session = self._adapter.session(context)
        offers = [_offer(each) for each in self.tools if isinstance(each, FunctionTool)]
        hosted = [each.name for each in self.tools if not isinstance(each, FunctionTool)]
        await await_(session, session.before_model(offers, hosted))
        self.answered = [each["call_id"] for each in input_items if each.get("type") == "function_call_output"]
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        counts, model = response.usage, getattr(agent.model, "model", agent.model) or get_default_model()
        used = usage(counts.input_tokens, counts.output_tokens, counts.input_tokens_details.cached_tokens)
        self._adapter.session(context).after_model(model if isinstance(model, str) else UNNAMED, None, used)
        await self._own.on_llm_end(context, agent, response)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await self._own.on_end(context, agent, output)
        if self._adapter.turns.enclosing() is None:
            session = self._adapter.session(context)
            for call in list(session.held):
                if answer := session.take(call):
                    walk_away(answer)
            await await_(session, session.end(output, abandon=True))


def _offer(tool: Any) -> Offer:
    delegates = tool._is_agent_tool and isinstance(tool._agent_instance.hooks, _Hooks)
    return Offer(tool.qualified_name, tool.description, schema_of(tool), delegates)


def _prompt(items: list[Any]) -> dict[str, Any]:
    new = list(takewhile(lambda item: item.get("role") == "user", reversed(items)))[::-1]
    parts = [
        part for item in new for part in ([item["content"]] if isinstance(item["content"], str) else item["content"])
    ]
    texts = [
        part if isinstance(part, str) else part["text"] for part in parts if isinstance(part, str) or "text" in part
    ]
    return {
        "words": words_in(texts) if new else None,
        "attachments": len(texts) < len(parts),
        "history": any(item.get("role") not in ("user", "system", "developer") for item in items),
    }
