"""Runs one peer in the peers' environment: a turn for each line of input, answered with its CPU time.

Each streams its replies and has one tool of ours, which runs Python and returns what it prints.
"""

import asyncio
import contextlib
import io
import os
import sys
import time
import uuid

NAMESPACE = {}
ADDRESS, KEY = os.environ["MEL_BASE_URL"], os.environ["MEL_API_KEY"]


def run_python(code: str) -> str:
    """Run Python and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, NAMESPACE)
    return printed.getvalue()


def deepagents():
    import sqlite3

    from deepagents import create_deep_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    window = {"max_input_tokens": int(os.environ["MEL_CONTEXT_TOKENS"])}
    model = ChatOpenAI(model="scripted", base_url=ADDRESS, api_key=KEY, use_responses_api=False, profile=window)
    database = sqlite3.connect("checkpoints.db", check_same_thread=False)
    agent = create_deep_agent(model, tools=[run_python], checkpointer=SqliteSaver(database))

    def turn(prompt):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}
        for _ in agent.stream({"messages": [("user", prompt)]}, config, stream_mode="messages"):
            pass
        database.execute("pragma wal_checkpoint(truncate)")

    return turn


def openai_agents():
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=ADDRESS, api_key=KEY))
    agent = Agent(name="agent", model=model, tools=[function_tool(run_python)])

    async def turn(prompt):
        async for _ in Runner.run_streamed(agent, prompt, max_turns=1000).stream_events():
            pass

    return blocking(turn)


def pydantic_ai():
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("scripted", provider=OpenAIProvider(ADDRESS, KEY)), tools=[run_python])

    async def read(context, events):
        async for _ in events:
            pass

    return blocking(
        lambda prompt: agent.run(prompt, event_stream_handler=read, usage_limits=UsageLimits(request_limit=None))
    )


def blocking(turn):
    loop = asyncio.new_event_loop()
    return lambda prompt: loop.run_until_complete(turn(prompt))


if __name__ == "__main__":
    take_turn = {"deepagents": deepagents, "openai-agents": openai_agents, "pydantic-ai": pydantic_ai}[sys.argv[1]]()
    for line in sys.stdin:
        began = time.process_time()
        take_turn(line)
        print(time.process_time() - began, flush=True)
