"""Baseline: LangGraph's CPU per step on a chain of 10 remote A2A calls, checkpointed to SQLite.

usage: langgraph_chain.py AGENT_URL RUNS SPEC
needs: langgraph==1.3.6 langgraph-checkpoint-sqlite==3.1.2 a2a-sdk==1.4.1

Each step sends SPEC, for fake_agent.py, and the previous step's answer.
The last line printed is this process's CPU in ms per step: the median of RUNS warm runs.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from typing import TypedDict

from a2a.client import create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

STEPS, WARM_UPS = 10, 3


class State(TypedDict):
    text: str


def chain(client):
    async def step(state: State):
        request = SendMessageRequest(
            message=new_text_message(f"{sys.argv[3]} {state['text']}", role=Role.ROLE_USER)
        )
        text, completed = "", False
        async for event in client.send_message(request):
            text += get_artifact_text(event.artifact_update.artifact)
            completed |= event.status_update.status.state == TaskState.TASK_STATE_COMPLETED
        if not completed:
            raise RuntimeError("the agent's stream did not end in COMPLETED")
        return {"text": text or state["text"]}

    steps = [(f"step{index}", step) for index in range(STEPS)]
    return StateGraph(State).add_sequence(steps).add_edge(START, "step0")


async def main(url, runs):
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        async with (
            await create_client(url) as client,
            AsyncSqliteSaver.from_conn_string(f"{folder}/state.db") as saver,
        ):
            graph = chain(client).compile(checkpointer=saver)
            for run in range(WARM_UPS + runs):
                before = time.process_time()
                await graph.ainvoke({"text": "go"}, {"configurable": {"thread_id": str(run)}})
                costs.append((time.process_time() - before) * 1000 / STEPS)
    print(f"{statistics.median(costs[WARM_UPS:]):.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGSMITH_TRACING_V2"] = "false"
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
