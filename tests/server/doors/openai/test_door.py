"""The official `openai` client against a running server."""

import asyncio
import json

import openai
import pytest

from tests.support.agent import DONE, artifact, chunk, data, says, status
from tests.support.chat import say, turns, visible
from tests.support.model import Model, calls, writes


@pytest.fixture
def chat(world):
    async def connect(*settings, **agents):
        url = (await world.team(*settings, **agents)).url
        client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none")
        return await world.stack.enter_async_context(client)

    return connect


@pytest.mark.parametrize("stream", [False, True])
async def test_progress_is_reasoning_by_agent_and_the_answer_is_content_once(chat, stream):
    def words(name):
        return [step for n in "123" for step in (chunk(name + n), 0.005)]

    rows = data([{"id": 2**70, "note": "a|b\n<i>"}])
    client = await chat(
        x=[*words("x"), DONE],
        y=[*words("y"), chunk(rows), DONE],
        z=[chunk("z?"), artifact("z!"), DONE],
    )
    [model] = (await client.models.list()).data
    result = await client.chat.completions.create(
        model=model.id, messages=turns("q"), stream=stream
    )
    said = [c.choices[0].delta async for c in result] if stream else [result.choices[0].message]
    reasoning = "".join(getattr(piece, "reasoning_content", "") for piece in said)
    content = "".join(piece.content or "" for piece in said)
    assert "**x**\n\nx1x2x3" in reasoning and "**y**\n\ny1y2y3" in reasoning and "z!" in reasoning
    assert visible(content) == (
        "## x\n\nx1x2x3\n\n## y\n\ny1y2y3\n\n## z\n\nz!\n\n**y**\n\n"
        f"| id | note |\n| --- | --- |\n| {2**70} | a\\|b &lt;i> |"
    )


@pytest.mark.parametrize("finish", ["stop", "length"])
async def test_a_models_synthesis_streams_live(chat, world, finish):
    go, long = asyncio.Event(), "word " * 50
    settings = await Model(calls(x="?", y="?"), writes(long, go, "end", finish=finish)).start(world)
    client = await chat(settings, x=says("X says"), y=says("Y says"))
    options = {"stream": True, "stream_options": {"include_usage": True}}
    content = ""
    async for piece in await client.chat.completions.create(
        model="m", messages=turns("q"), **options
    ):
        content += "".join(choice.delta.content or "" for choice in piece.choices)
        if content:
            go.set()
    assert content.startswith(long + "end") and piece.usage.total_tokens == 24
    assert content.count("X says") == content.count("abandoned") == (finish == "length")


async def test_a_conversation_is_known_by_our_marker_and_never_by_the_users_words(chat, world):
    agent = await world.agent([status("input-required", "Which?")], says("ok"))
    client = await chat(x=agent)
    question = await say(client, "deploy")
    assert visible(question) == "Which?"
    await say(client, "deploy", "Which?", "not my chat")
    answer = await say(client, "deploy", question, "prod")
    await say(client, "deploy", question, "prod", answer, "and now?")
    ids = [("taskId" in sent, "contextId" in sent) for sent in agent.messages]
    assert ids == [(False, False), (False, False), (True, True), (False, True)]


async def test_a_header_can_name_the_conversation(chat, world):
    agent = await world.agent([status("input-required", "Which?")], says("ok"))
    client = await chat({"server": {"conversation_header": "X-Chat"}}, x=agent)
    said = [await say(client, text, extra_headers={"X-Chat": "c"}) for text in ("deploy", "prod")]
    assert [visible(said[0]), said[1]] == ["Which?", "ok"] and len(agent.tasks) == 1


async def test_a_failed_task_is_content_so_that_the_client_does_not_ask_again(chat, world):
    agent = await world.agent([status("failed", "boom")])
    assert (
        "No answer from x: boom" in await say(await chat(x=agent), "q") and len(agent.messages) == 1
    )


async def test_side_requests_get_a_completion_and_never_reach_the_agents(chat, world):
    client = await chat(x=(agent := await world.agent(says("no"))))
    history = "<chat_history>\nUSER: which apps are down?\nASSISTANT: none\n</chat_history>"
    for key, value in (("title", "which apps are down"), ("tags", ["General"]), ("follow_ups", [])):
        assert json.loads(await say(client, f'### Task:\nGive {{"{key}": …}}\n{history}')) == {
            key: value
        }
    assert (
        await say(
            client, "Provide a concise, 5-word-or-less title for the conversation.\nUser: hi there"
        )
        == "hi there"
    )
    assert not agent.requests


async def test_an_image_reaches_the_agent_and_a_bad_request_is_a_400(chat, world):
    client = await chat(x=(agent := await world.agent(says("seen"))))
    await say(client, [{"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}])
    assert agent.messages[0]["parts"] == [{"raw": "aGk=", "mediaType": "image/png"}]
    with pytest.raises(openai.BadRequestError, match="messages"):
        await say(client)


async def test_regenerating_a_reply_does_not_answer_the_next_question(chat, world):
    first = await world.agent([status("input-required", "Run tests?")], says("ran"))
    second = await world.agent([status("input-required", "Drop prod?")], says("dropped"))
    client = await chat(x=first, y=second)
    question = await say(client, "go")
    for _ in "12":
        assert "Drop prod?" in await say(client, "go", question, "yes")
    assert second.questions == ["go"]


async def test_a_tool_choice_is_a_side_request_and_a_users_own_heading_is_not(chat, world):
    client = await chat(x=(agent := await world.agent(says("done"))))
    tools = {"role": "system", "content": 'Available Tools: [{"name": "clock"}]'}
    for query in ("Query: restart the pods", "History:\nUSER: hi\nQuery: restart the pods"):
        done = await client.chat.completions.create(model="m", messages=[tools, *turns(query)])
        assert json.loads(done.choices[0].message.content) == {"tool_calls": []}
    assert (
        await say(client, "Your task is to reflect the speaker's likely facial expression") == "🙂"
    )
    own = ["### Task:\nrestart the pods", "Query: which pods restarted?"]
    assert [visible(await say(client, text)) for text in own] == ["done", "done"]
    assert agent.questions == own


async def test_the_model_can_be_retrieved_by_its_name(chat):
    client = await chat({"name": "ops/team 1"}, x=says("a"))
    assert (await client.models.retrieve("ops/team 1")).id == "ops/team 1"
    with pytest.raises(openai.NotFoundError, match="ops/team 1"):
        await client.models.retrieve("gpt-5")
