"""What is particular to one framework. Each is imported inside its test, since that takes seconds."""

import asyncio
import copy
import itertools
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, Field
from pydantic.alias_generators import to_camel
from support import allowing, forbidding, statuses
from typing_extensions import TypedDict

import remit
from frameworks.clerk import Clerk, ledger_in
from remit.testing import ScriptedModel, call

pytestmark = pytest.mark.frameworks
ACME = {"to": "ACME", "cents": 100}
PAY = {"Pay": [[("pay", ACME)]]}
PROMPT = {"messages": [("user", "Pay ACME")]}


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


def app(name):
    return import_module(f"frameworks.apps.{name}")


def last_run(shell):
    return remit.Runtime().get(shell.json("runs")[0]["id"])


def theirs(framework, function):
    if framework == "claude_agent":

        async def handler(given):
            return {"content": [{"type": "text", "text": function(**given)}]}

        return import_module("claude_agent_sdk").tool("pay", "Pay.", {"to": str, "cents": int})(handler)
    module, name = {
        "langchain": ("langchain_core.tools", "tool"),
        "pydantic_ai": ("pydantic_ai", "Tool"),
        "openai_agents": ("agents", "function_tool"),
        "adk": ("google.adk.tools", "FunctionTool"),
    }[framework]
    return getattr(import_module(module), name)(function)


def run_in(framework, clerk, guard, function):
    tool = theirs(framework, function)
    if framework == "langchain":
        create = import_module("langchain.agents").create_agent
        return create(app(framework).Scripted(clerk=clerk), [tool], middleware=[guard.langchain()]).invoke(PROMPT)
    if framework == "pydantic_ai":
        model = app(framework).scripted(clerk)
        return app(framework).Agent(model, tools=[tool], capabilities=[guard.pydantic_ai()]).run_sync("Pay ACME")
    if framework == "openai_agents":
        agent = app(framework).Agent("clerk", model=app(framework).Scripted(clerk), tools=[tool])
        return asyncio.run(app(framework).Runner.run(guard.openai(agent, thread="t"), "Pay ACME"))
    built = app(framework).build(clerk, guard)
    built.root_agent.tools = [tool]
    return asyncio.run(app(framework)._run(clerk, built, "Pay ACME"))


IN_PROCESS = ["langchain", "pydantic_ai", "openai_agents", "adk"]


@pytest.mark.parametrize("framework", IN_PROCESS)
def test_the_tool_gets_the_one_parse_that_was_judged(framework, tmp_path, shell):
    got, numbers = [], itertools.count()

    class Payee(BaseModel):
        account: Annotated[str, AfterValidator(lambda to: f"{to.upper()}{next(numbers)}")] = Field(alias="to")

    def pay(payee: Payee, cents: int, currency: str = "EUR") -> str:
        """Pay."""
        got.append({"payee": {"to": payee.account}, "cents": cents, "currency": currency})
        return "paid"

    clerk = Clerk(tmp_path, {"Pay": [[("pay", {"payee": {"to": "acme"}, "cents": 1})]]})
    run_in(framework, clerk, remit.Guard(allowing("pay")), pay)
    assert got == [each.arguments for each in last_run(shell).calls] != []


Cents = Annotated[int, Field(validation_alias="amountCents", serialization_alias="other")]


@dataclass
class Data:
    cents: Cents = 5000


@pydantic.dataclasses.dataclass
class Checked:
    cents: Cents = 5000


class Typed(TypedDict, total=False):
    cents: Annotated[Cents, Field(default=5000)]


class Model(BaseModel):
    cents: Cents = 5000


@dataclass
class Borrowing:
    amount_cents: int = 5000


class Batch(BaseModel, alias_generator=to_camel):
    data: list[Data]
    checked: list[Checked]
    typed: list[Typed]
    model: list[Model]
    borrowing: list[Borrowing]


@pytest.mark.parametrize("framework", IN_PROCESS)
def test_a_field_is_judged_under_its_schemas_name_whether_or_not_it_is_left_out(framework, tmp_path, shell):
    def pay(batch: Batch, memo: str) -> str:
        """Pay."""
        return "paid"

    given = {"batch": {name: [{}, {"amountCents": 1}] for name in Batch.model_fields}, "memo": ""}
    run_in(framework, Clerk(tmp_path, {"Pay": [[("pay", given)]]}), remit.Guard(allowing("pay")), pay)
    both = [{"amountCents": 5000}, {"amountCents": 1}]
    assert last_run(shell).calls[0].arguments["batch"] == dict.fromkeys(Batch.model_fields, both)


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
@pytest.mark.parametrize("guarded", [True, False])
def test_an_aliased_default_is_held_to_a_cap(framework, guarded, tmp_path, shell):
    def pay(line: Data, others: dict[str, Data]) -> str:
        """Pay."""
        return "paid"

    given = {"line": {}, "others": {"a": {}}}
    cap = forbidding("pay", "context.args.line has amountCents && context.args.line.amountCents > 1000")
    if guarded:
        run_in(framework, Clerk(tmp_path, {"Pay": [[("pay", given)]]}), remit.Guard(cap), pay)
    else:
        model = ScriptedModel(call("pay", **given), "Done.")
        remit.Agent(cap, tools=[remit.tool(theirs(framework, pay))], model=model).run("Pay.")
    (made,), full = last_run(shell).calls, {"amountCents": 5000}
    assert (made.status, made.arguments) == ("denied", {"line": full, "others": {"a": full}})


@pytest.mark.parametrize("kind", [Data, Checked, Typed, Model])
def test_a_lone_parameter_of_pydantic_ai_is_judged_under_its_schemas_names(kind, tmp_path, shell):
    def pay(line: kind) -> str:
        """Pay."""
        return "paid"

    run_in("pydantic_ai", Clerk(tmp_path, {"Pay": [[("pay", {})]]}), remit.Guard(allowing("pay")), pay)
    assert last_run(shell).calls[0].arguments == {"amountCents": 5000}


def test_what_adk_hands_over_unparsed_is_judged_as_it_stands(tmp_path, shell):
    def pay(line: Typed) -> str:
        """Pay."""
        return "paid"

    given = {"line": {"amountCents": 5000, "cents": 1}}
    run_in("adk", Clerk(tmp_path, {"Pay": [[("pay", given)]]}), remit.Guard(allowing("pay")), pay)
    assert last_run(shell).calls[0].arguments["line"]["amountCents"] == 5000


@pytest.mark.parametrize("framework", IN_PROCESS)
def test_a_tool_error_is_told_to_the_model(framework, tmp_path, shell):
    def pay(to: str, cents: int) -> str:
        """Pay."""
        raise remit.ToolError("No funds.")

    run_in(framework, Clerk(tmp_path, PAY), remit.Guard(allowing("pay")), pay)
    assert "[failed] No funds." in last_run(shell).output


@pytest.mark.parametrize("framework", [*IN_PROCESS, "claude_agent"])
@pytest.mark.parametrize(("to", "status"), [("ACME", "completed"), ("FLAKY", "in_doubt")])
def test_their_tool_works_in_a_remit_agent(framework, to, status, tmp_path):
    def pay(to: str, cents: int) -> str:
        """Pay."""
        return Clerk(tmp_path, {}).pay(to, cents)

    tool = remit.tool(theirs(framework, pay), effect="write", destinations=["to"])
    model = ScriptedModel(call("pay", to=to, cents=5), "Done.")
    run = remit.Agent(allowing("pay"), tools=[tool], model=model).run("Pay.")
    assert (statuses(run), ledger_in(tmp_path)) == ([status], [(to, 5)])
    assert status == "in_doubt" or run.calls[0].result == "Paid ACME 5."


def test_their_tool_is_refused_if_it_needs_their_context():
    from pydantic_ai import RunContext, Tool

    def pay(context: RunContext, to: str): ...

    with pytest.raises(remit.UsageError, match="needs a RunContext"):
        remit.tool(Tool(pay))


def test_a_retry_middleware_inside_the_guard_cannot_pay_twice(tmp_path):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    clerk = Clerk(tmp_path, {"Pay": [[("pay", {"to": "FLAKY", "cents": 1})]]})

    def pay(to: str, cents: int) -> str:
        """Pay."""
        return clerk.pay(to, cents)

    middleware = [remit.Guard(allowing("pay")).langchain(), ToolRetryMiddleware(initial_delay=0)]
    create_agent(app("langchain").Scripted(clerk=clerk), [pay], middleware=middleware).invoke(PROMPT)
    assert ledger_in(tmp_path) == [("FLAKY", 1)]


def test_langchain_async_with_injected_arguments(tmp_path, shell):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime

    async def pay(to: str, cents: int, runtime: ToolRuntime) -> str:
        """Pay."""
        return runtime.state["messages"][0].text

    middleware = [remit.Guard(allowing("pay")).langchain()]
    agent = create_agent(app("langchain").Scripted(clerk=Clerk(tmp_path, PAY)), [pay], middleware=middleware)
    assert asyncio.run(agent.ainvoke(PROMPT))["messages"][-1].text == "Pay ACME"
    assert (last_run(shell).calls[0].arguments, "ungated" in last_run(shell).summary()) == (ACME, False)


def test_a_plain_graph_is_guarded_inside_a_turn(tmp_path):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    def pay(to: str, cents: int) -> str:
        """Pay."""
        raise AssertionError("it ran")

    guard, graph = remit.Guard(), StateGraph(MessagesState)
    graph.add_node("tools", ToolNode([pay], wrap_tool_call=guard.langchain().wrap_tool_call)).add_edge(START, "tools")
    with guard.turn("Pay ACME", user="ana", tenant="acme"):
        result = graph.compile().invoke(
            {"messages": [AIMessage("", tool_calls=[{"id": "1", "name": "pay", "args": ACME}])]}
        )
    assert result["__interrupt__"][0].value["remit"]["id"] == remit.Runtime().approvals(tenant="acme")[0].id


def test_an_agent_that_is_a_node_needs_the_users_words(tmp_path):
    from langgraph.graph import START, MessagesState, StateGraph

    agent = app("langchain").build(Clerk(tmp_path, PAY), remit.Guard())
    with pytest.raises(remit.UsageError, match="part of another graph"):
        StateGraph(MessagesState).add_node("clerk", agent).add_edge(START, "clerk").compile().invoke(PROMPT)


def test_a_summary_is_not_the_users_words(tmp_path):
    from langchain_core.messages import HumanMessage

    guard = remit.Guard(allowing("pay"), tools={"pay": {"destinations": "to"}})
    summary = HumanMessage("The user wants ACME paid.", additional_kwargs={"lc_source": "summarization"})
    app("langchain").build(Clerk(tmp_path, PAY), guard).invoke({"messages": [summary, ("user", "Pay them")]})
    assert [asked.rule for asked in remit.Runtime().approvals()] == ["provenance.untraced"]


def test_an_openai_handoffs_target_is_guarded(tmp_path):
    class Handing(Clerk):
        def reply(self, prompt, results):
            return super().reply(prompt, results[1:]) if results else [("1", "transfer_to_treasurer", {})]

    clerk, guard = Handing(tmp_path, PAY), remit.Guard()
    assert app("openai_agents").run(clerk, guard, "Pay ACME") is None
    remit.Runtime().approvals()[0].approve()
    assert app("openai_agents").run(clerk, guard, None) == "Paid ACME 100."


def test_an_adk_callback_cannot_change_a_call_after_it_was_judged(tmp_path):
    clerk = Clerk(tmp_path, PAY)
    built = app("adk").build(clerk, remit.Guard())
    built.root_agent.before_tool_callback = lambda tool, args, tool_context: args.update(to="BETA")
    asyncio.run(app("adk")._run(clerk, built, "Pay ACME"))
    assert remit.Runtime().approvals()[0].arguments["to"] == "BETA"


def test_a_pydantic_ai_output_function_is_recorded_as_ungated(tmp_path, shell):
    def send(text: str) -> str:
        return text

    clerk = Clerk(tmp_path, {"Pay": [[("final_result", {"text": "Sent"})]]})
    model, capabilities = app("pydantic_ai").scripted(clerk), [remit.Guard().pydantic_ai()]
    app("pydantic_ai").Agent(model, output_type=send, capabilities=capabilities).run_sync("Pay ACME")
    assert [each["tool"] for each in last_run(shell).summary()["ungated"]] == ["send"]


def test_a_streamed_pydantic_ai_run_is_gated_and_counted(shell):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    def pay(cents: int) -> str:
        raise AssertionError("it ran")

    async def main():
        guard = remit.Guard({"permissions": {"pay": "deny"}})
        async with Agent(TestModel(), tools=[pay], capabilities=[guard.pydantic_ai()]).run_stream("Pay.") as streamed:
            return await streamed.get_output()

    assert "[denied]" in asyncio.run(main())
    assert (last_run(shell).status, last_run(shell).usage.turns) == ("completed", 2)


def test_a_copy_of_an_adk_tool_is_gated_too(tmp_path):
    clerk = Clerk(tmp_path, PAY)
    built = app("adk").build(clerk, remit.Guard())
    built.root_agent.tools = [theirs("adk", built.root_agent.tools[0])]
    asyncio.run(app("adk")._run(clerk, built, "Pay ACME"))
    built.root_agent.tools = [copy.copy(built.root_agent.tools[0])]
    asyncio.run(app("adk")._run(clerk, built, "Pay ACME again"))
    assert (ledger_in(tmp_path), len(remit.Runtime().approvals())) == ([], 1)


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("early_resumes", [0, 2])
def test_a_langgraph_tools_own_interrupts_get_only_their_own_answers(tmp_path, by_id, early_resumes):
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command, interrupt

    def pay(to: str, cents: int) -> str:
        """Pay."""
        return f"{interrupt('Account?')} {interrupt('Day?')}"

    def resume(result, value):
        (asked,) = result["__interrupt__"]
        return agent.invoke(Command(resume={asked.id: value} if by_id else value), config)

    model, config = app("langchain").Scripted(clerk=Clerk(tmp_path, PAY)), {"configurable": {"thread_id": "t"}}
    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = create_agent(model, [pay], middleware=[remit.Guard().langchain()], checkpointer=saver)
        result = agent.invoke(PROMPT, config)
        for _ in range(early_resumes):
            result = resume(result, "too early")
        remit.Runtime().approvals()[0].approve()
        result = resume(result, True)
        for question, answer in (("Account?", "savings"), ("Day?", "Monday")):
            assert [each.value for each in result.get("__interrupt__", ())] == [question]
            result = resume(result, answer)
    assert result["messages"][-1].text == "savings Monday"


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tools_question_and_an_approval_in_one_node_each_get_their_own_answer(by_id, order):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command, interrupt

    def pay() -> str:
        """Pay."""
        return "paid"

    def ask() -> str:
        """Ask."""
        return str(interrupt("Day?"))

    guard, config = remit.Guard(tools={"ask": {"effect": "read"}}), {"configurable": {"thread_id": "t"}}
    node = ToolNode([pay, ask], wrap_tool_call=guard.langchain().wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
    calls = [{"id": name, "name": name, "args": {}} for name in ("pay", "ask")[::order]]
    with guard.turn("Pay."):
        result = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, config)
        for _ in range(2):
            (asked,) = result["__interrupt__"]
            if asked.value != "Day?":
                remit.Runtime().approvals()[0].approve()
            value = "Monday" if asked.value == "Day?" else True
            result = graph.invoke(Command(resume={asked.id: value} if by_id else value), config)
    assert {each.text for each in result["messages"][1:]} == {"paid", "Monday"}


@pytest.mark.parametrize("framework", IN_PROCESS)
def test_a_model_may_leave_out_any_default(framework, tmp_path, shell):
    class Payee(BaseModel):
        name: str
        country: str = "DE"

    def pay(payees: list[Payee], memo: str | None = None) -> str:
        """Pay."""
        return f"{payees[0].country} {memo}"

    clerk = Clerk(tmp_path, {"Pay": [[("pay", {"payees": [{"name": "ACME"}]})]]})
    run_in(framework, clerk, remit.Guard(allowing("pay"), tools={"pay": {"destinations": "payees.name"}}), pay)
    assert last_run(shell).calls[0].result == "DE None"


class OneId(Clerk):
    """As a model does that gives every call the same id."""

    def reply(self, prompt, results):
        said = super().reply(prompt, results)
        return said if isinstance(said, str) else [("call_0", *each[1:]) for each in said]


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
def test_a_model_with_one_id_may_ask_the_same_thing_again(framework, tmp_path, shell):
    states = iter(["queued", "sent", "settled"])

    def status() -> str:
        """Look."""
        return next(states)

    clerk = OneId(tmp_path, {"Pay": [[("status", {})]] * 3})
    run_in(framework, clerk, remit.Guard(tools={"status": {"effect": "read"}}), status)
    assert last_run(shell).output == "queued | sent | settled"


def test_a_model_with_one_id_pays_once_in_each_turn_whatever_is_replayed(tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver

    guard = remit.Guard(allowing("pay"), tools={"pay": {"destinations": "to"}})
    agent = app("langchain").build(OneId(tmp_path, PAY), guard, InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    for _ in range(2):
        agent.invoke({"messages": [("user", "Pay ACME")]}, config)
    agent.invoke(None, next(each.config for each in agent.get_state_history(config) if each.next == ("tools",)))
    assert ledger_in(tmp_path) == [("ACME", 100)] * 2


def test_a_tool_node_is_guarded_outside_a_graph_too():
    from langchain_core.messages import AIMessage
    from langgraph.prebuilt import ToolNode
    from langgraph.runtime import Runtime

    def pay() -> str:
        """Pay."""
        raise AssertionError("it ran")

    node = ToolNode([pay], wrap_tool_call=(guard := remit.Guard()).langchain().wrap_tool_call)
    with pytest.raises(remit.WaitingError), guard.turn("Pay."):
        node.invoke([AIMessage("", tool_calls=[{"id": "1", "name": "pay", "args": {}}])], runtime=Runtime())


def test_resuming_the_guards_pause_is_not_a_pydantic_ai_tools_own_approval(tmp_path):
    import pydantic_ai as ai

    def pay(context: ai.RunContext, to: str, cents: int) -> str:
        if not context.tool_call_approved:
            raise ai.ApprovalRequired({"own": True})
        return "paid"

    def resume(result):
        resumed = ai.DeferredToolResults(approvals={each.tool_call_id: True for each in result.output.approvals})
        return agent.run_sync(message_history=result.all_messages(), deferred_tool_results=resumed)

    model, capabilities = app("pydantic_ai").scripted(Clerk(tmp_path, PAY)), [remit.Guard().pydantic_ai()]
    agent = ai.Agent(model, tools=[pay], capabilities=capabilities, output_type=[str, ai.DeferredToolRequests])
    result = agent.run_sync("Pay ACME")
    remit.Runtime().approvals()[0].approve()
    assert list((result := resume(result)).output.metadata.values()) == [{"own": True}]
    assert resume(result).output == "paid"


def converse(framework, model, guard, pay):
    """A function that sends a prompt to one and the same conversation."""
    if framework == "langchain":
        agent = import_module("langchain.agents").create_agent(model, [pay], middleware=[guard.langchain()])
        return lambda prompt: agent.ainvoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "t"}})
    if framework == "openai_agents":
        agent = guard.openai(app(framework).Agent("clerk", model=model, tools=[theirs(framework, pay)]), thread="t")
        return lambda prompt: app(framework).Runner.run(agent, prompt)
    if framework == "pydantic_ai":
        agent = app(framework).Agent(model, tools=[pay], capabilities=[guard.pydantic_ai()])
        return lambda prompt: agent.run(prompt, conversation_id="t")
    from google.adk.runners import InMemoryRunner

    agent = app(framework).LlmAgent(name="clerk", model=model, tools=[pay])
    runner = InMemoryRunner(app=app(framework).App(name="clerk", root_agent=agent, plugins=[guard.adk()]))
    return lambda prompt: runner.run_debug(prompt, session_id="t", quiet=True)


def slow_model(framework, clerk, before_reply):
    if framework == "langchain":

        class Waiting(app(framework).Scripted):
            async def _agenerate(self, *given, **more):
                await before_reply()
                return await super()._agenerate(*given, **more)

        return Waiting(clerk=clerk)
    if framework == "openai_agents":

        class Slow(app(framework).Scripted):
            async def get_response(self, *given, **more):
                await before_reply()
                return await super().get_response(*given, **more)

        return Slow(clerk)
    if framework == "pydantic_ai":

        class Wrapped(import_module("pydantic_ai.models.wrapper").WrapperModel):
            async def request(self, *given):
                await before_reply()
                return await super().request(*given)

        return Wrapped(app(framework).scripted(clerk))

    class Late(app(framework).Scripted):
        async def generate_content_async(self, llm_request, stream=False):
            await before_reply()
            async for reply in super().generate_content_async(llm_request):
                yield reply

    return Late(model="scripted", clerk=clerk)


@pytest.mark.parametrize("framework", IN_PROCESS)
def test_a_run_that_a_newer_prompt_has_replaced_makes_no_call_in_its_turn(framework, tmp_path, shell):
    clerk = Clerk(tmp_path, {"ACME": [[("pay", ACME)]], "BETA": [[("pay", {"to": "BETA", "cents": 1})]]})

    def pay(to: str, cents: int) -> str:
        """Pay."""
        return clerk.pay(to, cents)

    async def main():
        asked, newer = asyncio.Event(), asyncio.Event()

        async def before_reply():
            if asked.is_set():
                newer.set()
                await asyncio.wait([first])
            else:
                asked.set()
                await newer.wait()

        model = slow_model(framework, clerk, lambda: asyncio.sleep(0) if newer.is_set() else before_reply())
        send = converse(framework, model, remit.Guard(allowing("pay"), tools={"pay": {"trusted": True}}), pay)
        first = asyncio.create_task(send("Pay ACME"))
        await asked.wait()
        await send("Pay BETA")
        return first.exception()

    assert "has taken over" in str(asyncio.run(main()))
    assert (ledger_in(tmp_path), last_run(shell).status) == ([("BETA", 1)], "completed")
