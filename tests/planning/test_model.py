import asyncio
import json

import pytest

from tests.support.agent import data, never, says, status
from tests.support.client import text_of
from tests.support.model import Model, calls, writes
from tests.support.servers import free_port

PLAIN = "## x\n\nX says\n\n## y\n\nY says"
ROWS = data({"rows": [{"salary": 987654, "who": "Zebedee"}] * 3, "total": 2962962})


async def two_agents(world, model, **settings):
    return await world.team(
        await model.start(world, **settings), x=says("X says"), y=says("Y says")
    )


async def test_the_model_asks_agents_at_once_and_its_draft_becomes_the_answer(world):
    both = asyncio.Event()
    x = await world.agent([both, *says("X says")], card={"description": "Knows x"})
    y = await world.agent(lambda _: both.set() or says("Y says"))
    model = Model(calls(x="about x?", y="about y?"), writes("Both ", "agree."))
    team = await world.team(await model.start(world, instructions="Be terse."), x=x, y=y)
    stream = await team.stream("q")
    assert (x.questions, y.questions) == (["about x?"], ["about y?"])
    assert [draft["text"] for draft in stream.progress("draft")] == ["Both ", "agree."]
    assert stream.answer["parts"] == [{"text": "Both agree."}]
    assert stream.answer["metadata"]["usage"] == {
        "input_tokens": 20,
        "output_tokens": 4,
        "total_tokens": 24,
    }
    assert (await team.get(stream.task["id"]))["metadata"]["replies"] == {
        "x": "X says",
        "y": "Y says",
    }
    first, second = model.requests
    tool = first["tools"][0]["function"]
    assert (tool["name"], tool["description"], tool["parameters"]["required"]) == (
        "x",
        "Knows x",
        ["question"],
    )
    assert first["messages"][0]["content"].endswith("Be terse.")
    assert [m["content"] for m in second["messages"] if m["role"] == "tool"] == ["X says", "Y says"]


@pytest.mark.parametrize("named", [None, ["x", "y"]])
@pytest.mark.parametrize("preview", [0, 200])
async def test_no_data_value_reaches_the_model_unless_a_preview_is_set(world, preview, named):
    model = Model(*([] if named else [calls(x="?", y="?")]), writes("Summary"))
    team = await world.team(
        await model.start(world, data_preview=preview), x=says(ROWS), y=says("Y")
    )
    answer = (await team.stream("q", data({"pin": 424242}), agents=named, contextId="c")).answer
    await team.stream("more", contextId="c")
    seen = json.dumps(model.requests)
    assert "rows: 3 rows of keys salary, who" in seen
    assert [value in seen for value in ("987654", "Zebedee", "2962962", "424242")] == [
        bool(preview)
    ] * 4
    assert answer["parts"][0] == {"text": "Summary"} and answer["parts"][1]["data"] == {
        "x": ROWS["data"]
    }


async def test_rounds_chain_up_to_the_limit_and_the_synthesis_comes_on_top(world):
    model = Model(calls(x="first"), calls(y="second", x="again"), writes("Summary"))
    stream = await (await two_agents(world, model, max_rounds=2)).stream("q")
    assert [plan["agents"] for plan in stream.progress("plan")] == [["x"], ["y", "x"]]
    assert (
        text_of(stream.answer) == "Summary"
        and stream.answer["metadata"]["sub_agents_completed"] == 2
    )
    assert "X says" in json.dumps(model.requests[1]) and not model.requests[2].get("tools")


@pytest.mark.parametrize("second", [writes("DONE"), writes("prose " * 50, never()), calls(x="?")])
async def test_one_agents_answer_shows_no_draft_and_waits_for_no_prose(world, second):
    stream = await (await two_agents(world, Model(calls(x="?"), second))).stream("q")
    assert text_of(stream.answer) == "X says" and not stream.progress("draft")
    assert (
        len(stream.progress("started")) == 1 and "model_fallback" not in stream.answer["metadata"]
    )


async def test_with_one_round_the_model_is_not_asked_again(world):
    model = Model(calls(x="?"))
    await (await two_agents(world, model, max_rounds=1)).stream("q")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "text"), [(["X says"], "Reworded"), (["X says", ROWS], "X says")]
)
async def test_rewriting_applies_to_text_but_never_to_a_pass_through(world, reply, text):
    settings = await Model(calls(x="?"), writes("Reworded")).start(world, rewrite_text=True)
    assert text_of((await (await world.team(settings, x=says(*reply))).stream("q")).answer) == text


async def test_the_model_may_answer_directly_and_sees_earlier_turns_within_its_budget(world):
    model = Model(writes("Hello"))
    team = await two_agents(world, model, history=25)
    for turn in ("first", "second", "third", "fourth"):
        answer = (await team.stream(turn, contextId="c")).answer
    assert (text_of(answer), answer["metadata"]["mode"]) == ("Hello", "direct")
    said = [message["content"] for message in model.requests[-1]["messages"][1:]]
    assert said == ["second", "Hello", "third", "Hello", "fourth"]


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        (429, "HTTP 429"),
        (500, "HTTP 500"),
        (writes(""), "empty"),
        ([never()], "timed out"),
        (calls(nobody="?"), "unknown tool"),
    ],
)
async def test_a_model_that_cannot_plan_falls_back_to_the_router(world, logged, turn, cause):
    settings = {"api_key": "key-123456", "timeout": 0.3 if cause == "timed out" else 60}
    answer = (await (await two_agents(world, Model(turn), **settings)).stream("q")).answer
    assert text_of(answer) == PLAIN and cause in answer["metadata"]["model_fallback"]
    assert cause in logged("Model fell back")[0]["reason"] and "key-123456" not in str(answer)


async def test_a_model_that_is_down_falls_back_to_the_router(world):
    model = {"name": "any", "base_url": f"127.0.0.1:{free_port()}/v1"}
    team = await world.team({"model": model}, x=says("X says"), y=says("Y says"))
    assert text_of((await team.stream("q")).answer) == PLAIN


@pytest.mark.parametrize(
    "turn",
    [
        500,
        writes(" "),
        writes("Half", finish="length"),
        writes("Half", finish=None),
        calls(nobody="?"),
    ],
)
async def test_a_model_that_cannot_sum_up_never_loses_the_agents_answers(world, logged, turn):
    answer = (await (await two_agents(world, Model(calls(x="?", y="?"), turn))).stream("q")).answer
    assert (
        text_of(answer) == PLAIN
        and answer["metadata"]["model_fallback"]
        and logged("Model fell back")
    )


@pytest.mark.parametrize("arguments", ["{broken", '{"question": 3}', "{}"])
async def test_with_broken_arguments_the_agent_gets_the_users_words(world, arguments):
    agent = await world.agent(says("ok"))
    team = await world.team(await Model(calls(x=arguments), writes("DONE")).start(world), x=agent)
    assert (
        "broken arguments" in (await team.stream("my words")).answer["metadata"]["model_fallback"]
    )
    assert agent.questions == ["my words"]


async def test_the_model_is_told_of_a_failure_and_the_answer_still_names_it(world):
    model = Model(calls(x="?", y="?", z="?"), writes("Summary"))
    team = await world.team(
        await model.start(world), x=says("X"), y=says("Y"), z=[status("failed", "boom")]
    )
    assert (await team.stream("q")).answer["parts"][-1] == {"text": "\n\nNo answer from z: boom"}
    assert model.requests[1]["messages"][-1]["content"] == "z failed: boom"


async def test_tools_have_names_that_providers_accept_and_leave_out_closed_agents(world):
    model, url = Model(calls(secret="?")), (agent := await world.agent(says("ok"))).url
    closed = {
        "secret": {"url": url, "allow": ["ci"]},
        "manual": {"url": url, "explicit_only": True},
    }
    team = await world.team(
        await model.start(world), **{"a.b": url, "日本": url, "中国": url}, **closed
    )
    await team.stream("q")
    names = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert names[0] == "a_b" and len(set(names)) == 3 and all(name.isascii() for name in names)
    assert len(agent.messages) == 3


async def test_a_conversation_works_after_its_client_drops_during_a_tool_call(world):
    model = Model(calls(x="?"), writes("Second"))
    team = await world.team(await model.start(world), x=[never()])
    (await (await team.open("one", contextId="c")).read(lambda s: s.progress("started"))).close()
    assert text_of((await team.stream("two", contextId="c")).answer) == "Second"
    assert not any(message.get("tool_calls") for message in model.requests[1]["messages"])


async def test_the_limit_on_calls_holds_for_the_model(world):
    settings = await Model(calls(x="?", y="?")).start(world)
    team = await world.team({**settings, "limits": {"calls_per_run": 1}}, x=says("X"), y=says("Y"))
    assert "may make 1 calls" in (await team.stream("q")).answer["metadata"]["agents_failed"]["y"]


@pytest.mark.parametrize("word", ["DONE", "Done.", "**done**\n"])
async def test_the_word_for_stopping_never_stands_in_for_a_synthesis(world, word):
    stream = await (await two_agents(world, Model(calls(x="?", y="?"), writes(*word)))).stream("q")
    assert "X says" in text_of(stream.answer) and not stream.progress("draft")
    assert "no synthesis" in stream.answer["metadata"]["model_fallback"]
