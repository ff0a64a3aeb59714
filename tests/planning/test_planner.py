import asyncio

import pytest

from supervisor import Supervisor
from supervisor.planning import provider
from tests.support.agent import data, never, says
from tests.support.client import text_of
from tests.support.listed import Listed
from tests.support.model import Model, calls, writes

APPS = [{"app": "cart"}]


async def platform(world, settings=None, **ticket_options):
    tickets, ops = await world.agent(says("Filed")), await world.agent(says("Rolled back"))
    apps = await world.agent(says(data(APPS)))
    team = await world.team(
        {"router": "words", **(settings or {})},
        apps={"url": apps.url, "description": "Health of services", "examples": "Is checkout up?"},
        tickets={"url": tickets.url, "description": "Files a ticket", **ticket_options},
        ops={"url": ops.url, "examples": "roll back checkout", "explicit_only": True},
    )
    return team, tickets


def asked(stream):
    return stream.answer["metadata"]["agents_consulted"]


async def test_small_talk_calls_nobody_and_the_next_follow_up_still_does(world):
    team, tickets = await platform(world)
    turns = ["File a ticket for the outage", "thanks", "never mind", "why?"]
    streams = [await team.stream(turn, contextId="c") for turn in turns]
    assert tickets.questions == [turns[0], "why?"]
    assert text_of(streams[1].answer).startswith("No agent was asked.")


@pytest.mark.parametrize("with_model", [False, True])
async def test_a_question_for_an_explicit_agent_gets_a_note_to_mention_it(world, with_model):
    team, _ = await platform(world, await Model(writes("No.")).start(world) if with_model else {})
    stream = await team.stream("roll back checkout")
    assert asked(stream) == [] and "write @ops" in stream.answer["parts"][-1]["text"]


@pytest.mark.parametrize(
    ("question", "attaches", "sent"),
    [
        ("file a ticket for those", True, [APPS]),
        ("@tickets log those", True, [APPS]),
        ("file a ticket for those", False, []),
        ("file a ticket about the printer", True, []),
    ],
)
async def test_a_leaning_question_brings_the_last_results_if_set(world, question, attaches, sent):
    team, tickets = await platform(world, attach_follow_ups=attaches)
    for turn in ("health of services", "thanks", question):
        await team.stream(turn, contextId="c")
    assert [part["data"] for part in tickets.messages[0]["parts"][1:]] == sent


@pytest.mark.parametrize(
    ("router", "question", "texts"),
    [
        ("words", "write the weekly report", ["Report"]),
        ("words", "who is Napoleon?", ["who is Napoleon?"]),
        ("all", "write the weekly report", ["write the weekly report"]),
    ],
)
async def test_a_lone_agent_gets_whatever_no_workflow_fits(world, router, question, texts):
    x = await world.agent(says("ok"))
    flow = {"description": "Writes the weekly report", "steps": [{"agent": "x", "ask": "Report"}]}
    await (await world.team({"router": router, "workflows": {"w": flow}}, x=x)).stream(question)
    assert x.questions == texts


async def test_a_mention_of_a_member_with_tools_gets_the_tool_that_fits(world):
    team = await world.team()
    tools = {"log": "Shows the commits", "diff": "Shows what changed"}
    team.supervisor._engine.team.add(Listed("git", tools=tools))
    assert (await team.stream("@git what changed")).answer["parts"][0]["data"] == {"diff": {}}


async def test_the_router_advises_and_the_model_decides(world):
    model = Model(calls(apps="Health?"), writes("DONE"))
    team, _ = await platform(world, await model.start(world))
    assert asked(await team.stream("Check the health, but don't file a ticket")) == ["apps"]
    advice = model.told(0, "user")[-1]
    assert 'apps for "Check the health"' in advice and 'tickets for "but don' in advice
    assert "router" not in model.told(1, "user")[-1]


@pytest.mark.parametrize(("said", "has_tools"), [("Filed.", False), ("Shall I file it?", True)])
async def test_small_talk_is_offered_no_tools_unless_it_may_be_a_reply(world, said, has_tools):
    model = Model(writes(said))
    team, _ = await platform(world, await model.start(world))
    for turn in ("the printer is broken", "ok"):
        await team.stream(turn, contextId="c")
    assert bool(model.tools(1)) == has_tools


@pytest.mark.parametrize("finish", ["length", None])
async def test_a_plan_that_is_cut_is_noted_and_completed_by_the_router(world, finish):
    model = Model(calls(apps="Health?", finish=finish), writes("Filed"))
    team, _ = await platform(world, await model.start(world))
    stream = await team.stream("Check the health, and file a ticket")
    assert asked(stream) == ["apps", "tickets"] and len(model.told()) == 2
    assert "cut off" in stream.answer["metadata"]["model_fallback"]


@pytest.mark.parametrize("reply", [["Fine"], [data(APPS)]])
async def test_a_comparison_of_one_agents_replies_follows_them(world, reply):
    model = Model(calls(("x", "prod?"), ("x", "staging?")), writes("They are the same."))
    stream = await (await world.team(await model.start(world), x=says(*reply))).stream("q")
    assert stream.answer["parts"][-1] == {"text": "\n\nThey are the same."}
    assert len(stream.answer["parts"]) == (2 if reply == ["Fine"] else 3)
    assert stream.answer["metadata"]["mode"] == ("text" if reply == ["Fine"] else "passthrough")


@pytest.mark.parametrize("name", ["openai-chat:m", "ollama:m"])
@pytest.mark.parametrize(("finish", "is_kept"), [("eos", True), ("eos_token", True), (None, False)])
async def test_a_synthesis_is_kept_if_and_only_if_it_ended(world, name, finish, is_kept):
    settings = await Model(writes("Both", finish=finish)).start(world, name=name)
    team = await world.team(settings, x=says("X says"), y=says("Y says"))
    assert (text_of((await team.stream("@x @y q")).answer) == "Both") == is_kept


async def test_a_model_that_hangs_is_skipped_and_later_probed(world):
    model = Model(*[[never()]] * provider.HANGS, writes("Back"))
    team = await world.team(await model.start(world, timeout=0.3), x=says("X says"))
    for _ in range(provider.HANGS + 1):
        answer = (await team.stream("q")).answer
    assert "skipped" in answer["metadata"]["model_fallback"] and text_of(answer) == "X says"
    assert len(model.requests) <= provider.HANGS
    own = team.supervisor._engine.planner.model._provider
    own._next_probe, own._settings.timeout = 0, 60
    model.turns = [writes("Back")]
    assert [text_of((await team.stream("q")).answer) for _ in range(2)] == ["Back", "Back"]


async def test_each_asyncio_run_has_the_model(world):
    async def x(question):
        return "X says"

    team = Supervisor([x], **await Model(writes("Hello")).start(world))
    for _ in range(3):
        assert (await asyncio.to_thread(asyncio.run, team.ask("q"))).text == "Hello"
