"""The main job, with the official SDK on both sides of the supervisor."""

import asyncio
import functools

from a2a.client import create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState

from supervisor import Supervisor
from tests.peers.sdk_agent import agent, text

QUESTION = (
    "get apps for CAIPE, search for CAIPE in RAG, look for info for cnoe-io/ai-platform-engineering"
)
CARDS = {
    "argocd": {
        "name": "ArgoCD",
        "description": "Manages deployments: lists apps, and reports their health and sync status.",
        "tags": ["deployments", "kubernetes"],
        "examples": ["List all apps", "Is the checkout app in sync?"],
    },
    "rag": {
        "name": "Knowledge base",
        "description": "Searches the company's documents and runbooks with RAG.",
        "tags": ["docs", "search"],
        "examples": ["Search the docs for the on-call policy", "How do we rotate keys?"],
    },
    "github": {
        "name": "GitHub",
        "description": "Gives information on repositories, pull requests and issues.",
        "tags": ["git", "repositories"],
        "examples": ["Show info for the repository octocat/hello-world", "List my pull requests"],
    },
}
ANSWERS = {
    "argocd": ("Two apps: ", "caipe-ui and caipe-api."),
    "rag": ("CAIPE is ", "a platform of agents."),
    "github": ("The repository has ", "12 open issues."),
}


async def test_three_agents_stream_at_once_and_the_answer_covers_them_all(world, logged):
    all_streaming = asyncio.Event()

    async def work(name, context, task):
        first, second = ANSWERS[name]
        await task.add_artifact([text(first)], artifact_id="result")
        await all_streaming.wait()
        await task.add_artifact([text(second)], artifact_id="result", append=True)
        await task.complete()

    urls = {}
    for name, skill in CARDS.items():
        about = {"name": skill["name"], "description": skill["description"], "skills": [skill]}
        app = functools.partial(agent, functools.partial(work, name), **about)
        urls[name] = await world.serve(app, factory=True)
    supervisor = Supervisor(urls, server={"grace": 0})
    url = await world.serve(supervisor.app)

    live, answers = {}, []
    request = SendMessageRequest(message=new_text_message(QUESTION, role=Role.ROLE_USER))
    async with supervisor, await create_client(url) as client:
        async for event in client.send_message(request):
            about = dict(event.status_update.metadata)
            if event.HasField("artifact_update"):
                answers.append(event.artifact_update.artifact)
            elif about.get("event") == "plan":
                assert set(about["agents"]) == set(CARDS)
            elif about.get("event") == "chunk":
                chunk = get_message_text(event.status_update.status.message)
                live.setdefault(about["source_agent"], []).append(chunk)
                if len(live) == 3:
                    all_streaming.set()

    assert event.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    assert live == {name: list(chunks) for name, chunks in ANSWERS.items()}
    [answer] = answers
    assert [get_artifact_text(answer).count("".join(c)) for c in ANSWERS.values()] == [1, 1, 1]
    assert (answer.metadata["mode"], answer.metadata["sub_agents_completed"]) == ("synthesis", 3)
    [line] = logged("Sending multi-agent synthesis (3 agents)")
    assert (line["task_id"], set(line["agents"])) == (event.status_update.task_id, set(CARDS))
