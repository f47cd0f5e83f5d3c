"""LangChain and LangGraph. The gate sits in a copy of the tool, so no middleware can come between the two."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import Annotated, Any

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config, get_stream_writer
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from remit.core.errors import UsageError
from remit.core.ids import new_id
from remit.core.results import as_text
from remit.core.tool import Parsed
from remit.engines.guard.declarations import Offer
from remit.engines.guard.handover import Proposal, Told, WaitingError
from remit.engines.guard.metering import UNNAMED
from remit.engines.guard.session import Session
from remit.engines.guard.turns import GatedCall, Turns, await_, wait
from remit.integrations.common import UNWRAPPED, usage, words_in
from remit.integrations.langgraph_pauses import pause, pausing_apart
from remit.tools.frameworks.foreign import ReturnedError
from remit.tools.frameworks.langchain import checked, copy_of, given, parser_of, schema_of

_GATED = "remit_call"
_watcher: ContextVar["_Escapes | None"] = ContextVar("remit_escapes", default=None)
register_configure_hook(_watcher, inheritable=False)


class _State(AgentState, total=False):  # type: ignore[call-arg]
    remit_turn: Annotated[dict[str, str], PrivateStateAttr]


class RemitMiddleware(AgentMiddleware):
    state_schema = _State

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        session = self._begin(state["messages"])
        wait(session, session.offer())
        return {"remit_turn": session.place}

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        session = self._begin(state["messages"])
        await await_(session, session.offer())
        return {"remit_turn": session.place}

    def after_agent(self, state: Any, runtime: Any) -> None:
        if self._turns.enclosing() is None:
            wait(session := self._session(state), _end(session, state["messages"]))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        if self._turns.enclosing() is None:
            await await_(session := self._session(state), _end(session, state["messages"]))

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        wait(session := self._session(request.state), _before_model(session, request.tools))
        with _metered(session, request.model) as replies:
            replies += (response := handler(request)).result
        return response

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        await await_(session := self._session(request.state), _before_model(session, request.tools))
        with _metered(session, request.model) as replies:
            replies += (response := await handler(request)).result
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        with pausing_apart(), self._gated(request) as gated:
            return handler(gated)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        with pausing_apart(), self._gated(request) as gated:
            return await handler(gated)

    @contextmanager
    def _gated(self, request: Any) -> Iterator[Any]:
        session = self._session(request.state)
        token = _watcher.set(_Escapes(session))
        try:
            if request.tool is None:
                yield request
            else:
                call = _Call(session, request.tool, request.state)
                yield request.override(tool=copy_of(request.tool, invoke=call.invoke, ainvoke=call.ainvoke))
        finally:
            _watcher.reset(token)

    def _begin(self, messages: Sequence[Any]) -> Session:
        if (session := self._turns.enclosing()) is not None:
            return session
        place = get_config()["configurable"]
        thread = str(place.get("thread_id") or new_id("thr"))
        if "|" in place.get("checkpoint_ns", ""):  # Another node or a model may have written its prompt.
            if not self._turns.rules.watch:
                step = "Run the outer graph inside `with guard.turn(prompt, thread=...)`."
                raise UsageError(f"This agent is part of another graph, so it cannot tell the user's words. {step}")
            return self._turns.begin(new_id("thr"), None)
        new = list(takewhile(lambda message: isinstance(message, HumanMessage), reversed(messages)))[::-1]
        own = [message for message in new if "lc_source" not in message.additional_kwargs]  # A summary has one.
        return self._turns.begin(
            thread,
            words_in(message.text for message in own) if own else None,
            attachments=any(block["type"] != "text" for message in own for block in message.content_blocks),
            owner=get_stream_writer(),  # Each run of a graph makes its own.
            history=len(own) < sum(message.type != "system" for message in messages),
        )

    def _session(self, state: Any) -> Session:
        if (session := self._turns.enclosing()) is not None:
            return session
        if isinstance(state, dict) and "remit_turn" in state:
            return self._turns.join(**state["remit_turn"], owner=get_stream_writer())
        thread = get_config()["configurable"].get("thread_id")
        if thread is None and not self._turns.rules.watch:
            raise UsageError("This call belongs to no turn. Run the graph inside `with guard.turn(prompt)`.")
        return self._turns.join(str(thread or new_id("thr")))


class _Call:
    def __init__(self, session: Session, tool: Any, state: Any) -> None:
        self._session, self._tool = session, tool
        self._messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)

    def invoke(self, call: dict[str, Any], config: Any = None) -> Any:
        try:
            result = self._gated(call).run(lambda parsed: checked(self._given(call, parsed).invoke(call, config)))
        except WaitingError as waiting:
            pause(waiting)
        except ReturnedError as error:
            return error.result
        return _message(result, call)

    async def ainvoke(self, call: dict[str, Any], config: Any = None) -> Any:
        async def invoke(parsed: Parsed | None) -> Any:
            return checked(await self._given(call, parsed).ainvoke(call, config))

        try:
            result = await self._gated(call).arun(invoke)
        except WaitingError as waiting:
            pause(waiting)
        except ReturnedError as error:
            return error.result
        return _message(result, call)

    def _gated(self, call: dict[str, Any]) -> GatedCall:
        written = self._tool._filter_injected_args(call["args"])
        self._injected = {name: value for name, value in call["args"].items() if name not in written}
        parse = parser_of(self._tool, self._injected, call["id"])
        reused = call["id"] in self._answered()
        proposal = Proposal(call["id"], _offer(self._tool), written, parse, self._answered, reuses_id=reused)
        return GatedCall(self._session, proposal, (GraphBubbleUp,), _content)

    def _answered(self) -> list[str]:
        return [each.tool_call_id for each in self._messages if isinstance(each, ToolMessage)]

    def _given(self, call: dict[str, Any], parsed: Parsed | None) -> Any:
        marked = copy_of(self._tool, metadata=(self._tool.metadata or {}) | {_GATED: call["id"]})
        return marked if parsed is None else given(marked, parsed, self._injected)


class _Escapes(BaseCallbackHandler):
    """Is told of every tool that starts inside a guarded call."""

    raise_error = True

    def __init__(self, session: Session) -> None:
        self._session = session

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        if (call := details.get("tool_call_id")) is None or (details.get("metadata") or {}).get(_GATED) != call:
            arguments = details.get("inputs") or input_str
            wait(self._session, self._session.ungated(serialized["name"], arguments, UNWRAPPED))


def _offer(tool: Any) -> Offer:
    return Offer(tool.name, tool.description, schema_of(tool))


def _before_model(session: Session, tools: Sequence[Any]) -> Future[None]:
    hosted = [each.get("name") or each.get("type") or min(each) for each in tools if isinstance(each, dict)]
    return session.before_model([_offer(each) for each in tools if not isinstance(each, dict)], hosted)


@contextmanager
def _metered(session: Session, model: Any) -> Iterator[list[Any]]:
    replies: list[Any] = []
    try:
        yield replies
    except BaseException:
        session.after_model("", None, None)
        raise
    reply = next((each for each in replies if isinstance(each, AIMessage)), AIMessage(""))
    counts, about_it = reply.usage_metadata or {}, reply.response_metadata
    cache = counts.get("input_token_details", {})
    used = usage(
        counts.get("input_tokens"), counts.get("output_tokens"), cache.get("cache_read"), cache.get("cache_creation")
    )
    name = about_it.get("model_name") or getattr(model, "model_name", None) or getattr(model, "model", UNNAMED)
    session.after_model(str(name), about_it.get("model_provider"), used)


def _end(session: Session, messages: Sequence[Any]) -> Future[None]:
    return session.end(str(messages[-1].text) if messages else None, abandon=True)


def _content(result: Any) -> Any:
    if isinstance(result, Command):
        messages = result.update.get("messages", ()) if isinstance(result.update, dict) else ()
        return _content(messages[-1]) if isinstance(messages, list) and messages else ""
    return [_content(each) for each in result] if isinstance(result, list) else getattr(result, "content", result)


def _message(result: Any, call: dict[str, Any]) -> Any:
    if not isinstance(result, Told):
        return result
    is_blocks = isinstance(result.result, list) and all(
        isinstance(each, dict) and "type" in each for each in result.result
    )
    content = result.result if is_blocks else as_text(result.result)
    return ToolMessage(
        content, tool_call_id=call["id"], name=call["name"], status="error" if result.failed else "success"
    )
