"""`contender.py NAME STEPS` times one run of one runtime, after a warm-up, and prints its cost for each step.

Each runtime is a function that sets it up, in the current folder, and returns how to run a prompt.
"""

import asyncio
import json
import os
import sqlite3
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

MODEL = "gpt-4o-mini"
LIMIT = 10_000
WARM_UP_STEPS = 5
# All twenty apply to `add`, so Cedar has to evaluate each of them at every step.
POLICY = "permit(principal, action, resource);" + "".join(
    f'forbid(principal, action == Action::"add", resource) when {{ context.args.a == -{n} }};' for n in range(1, 20)
)
PROFILE = {"permissions": {"add": "allow"}, "extensions": {"remit": {"policy": POLICY, "budget": {"turns": LIMIT}}}}

loop = asyncio.new_event_loop()


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def bare():
    import aiohttp

    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "add", "description": add.__doc__, "parameters": schema}}]

    async def run(prompt):
        messages = [{"role": "user", "content": prompt}]
        async with aiohttp.ClientSession() as session:
            while True:
                async with session.post(url, json={"model": MODEL, "messages": messages, "tools": tools}) as response:
                    messages.append(message := (await response.json())["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return message["content"]
                for call in message["tool_calls"]:
                    result = await add(**json.loads(call["function"]["arguments"]))
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})

    return lambda prompt: loop.run_until_complete(run(prompt))


def remit_agent(function=add):
    import remit

    return remit.Agent(PROFILE, tools=[remit.tool(name="add", trusted=True)(function)], model=f"openai/{MODEL}")


def remit():
    agent = remit_agent()
    return lambda prompt: loop.run_until_complete(agent.arun(prompt)).output


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    def add(a: int, b: int) -> int:
        """Add two integers."""
        return a + b

    saver = SqliteSaver(sqlite3.connect("langgraph.db", check_same_thread=False))
    agent = create_agent(ChatOpenAI(model=MODEL, use_responses_api=False), [add], checkpointer=saver)

    def run(prompt):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": LIMIT}
        return agent.invoke({"messages": [("user", prompt)]}, config, durability="sync")["messages"][-1].content

    return run


def pydantic_ai():
    from dbos import DBOS
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.durable_exec.dbos import DBOSAgent
    from pydantic_ai.models.openai import OpenAIChatModel

    DBOS(config={"name": "steps", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
    agent = DBOSAgent(Agent(OpenAIChatModel(MODEL), name="adder", tools=[DBOS.step()(add)]))
    DBOS.launch()
    limits = UsageLimits(request_limit=LIMIT)
    return lambda prompt: loop.run_until_complete(agent.run(prompt, usage_limits=limits)).output


def openai_agents():
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    agent = Agent(name="adder", model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI()), tools=[function_tool(add)])
    return lambda prompt: loop.run_until_complete(Runner.run(agent, prompt, max_turns=LIMIT)).final_output


def agno():
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(id=MODEL), tools=[add], telemetry=False)
    return lambda prompt: loop.run_until_complete(agent.arun(prompt)).content


def stored_bytes():
    total = 0
    for file in Path().rglob("*.db"):
        with closing(sqlite3.connect(file)) as database:
            (size,) = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            total += size[0]
    return total


def measure(run, steps):
    run(f"{WARM_UP_STEPS} steps")
    stored, cpu, wall = stored_bytes(), time.process_time(), time.perf_counter()
    output = run(f"{steps} steps")
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert output == f"Took {steps} steps.", output
    return {"cpu": cpu * 1000 / steps, "wall": wall * 1000 / steps, "kib": (stored_bytes() - stored) / 1024 / steps}


if __name__ == "__main__":
    asyncio.set_event_loop(loop)
    runtimes = {runtime.__name__: runtime for runtime in (bare, remit, langgraph, pydantic_ai, openai_agents, agno)}
    print(json.dumps(measure(runtimes[sys.argv[1]](), int(sys.argv[2]))), flush=True)
    os._exit(0)  # Some peers leave threads behind.
