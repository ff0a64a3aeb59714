import asyncio

import pytest

from supervisor import Supervisor
from tests.support.agent import Agent, data, says, status
from tests.support.client import Refused, text_of


async def echo(question):
    """Repeats things."""
    return question


@pytest.mark.parametrize(
    ("text", "agents"),
    [
        ("@git-hub, then (@ARGO_CD) and @git_hub.", ["git_hub", "argo-cd"]),
        ("mail me@git_hub or @git_hub.com about @git_hub/repo", []),
        ("run `@git_hub` or\n```\n@argo-cd\n```", []),
        ("see https://x.example/@git_hub and @nobody", []),
    ],
)
async def test_only_a_known_mention_that_stands_alone_names_an_agent(world, text, agents):
    team = await world.team(**{"argo-cd": echo, "git_hub": echo, "other": echo})
    stream = await team.stream(text)
    [plan] = stream.progress("plan")
    assert (plan["agents"] if plan["reason"] == "named by the user" else []) == agents
    assert set(stream.texts.values()) == {text}


async def test_an_unknown_agent_is_invalid_params_with_the_known_names(world):
    team = await world.team(x=echo, y=echo)
    with pytest.raises(Refused, match="unknown agent 'z'; known agents: x, y") as refusal:
        await team.send("q", agents=["x", "z"])
    assert refusal.value.code == -32602


async def test_a_supervisor_is_another_ones_agent_with_data_intact(world):
    inner = await world.team(a=says("A", data({"n": 2**70})), b=says("B", data([1.0])))
    direct = (await inner.stream("q")).answer
    stream = await (await world.team(inner=inner.url)).stream("q")
    assert text_of(stream.answer) == stream.texts["inner"] == text_of(direct)
    assert repr(stream.answer["parts"][1]["data"]) == repr({"a": {"n": 2**70}, "b": [1.0]})
    assert stream.answer["metadata"]["agents_consulted"] == ["inner"]


async def test_a_cycle_of_supervisors_ends_in_a_clear_error(world):
    first = await world.team({"name": "first"})
    second = await world.team({"name": "second"}, first=first.url)
    first.supervisor.add_agent(second.url, "second")
    assert (
        "a cycle of supervisors brought this question back to first"
        in (await first.stream("q")).last_words
    )


async def test_an_inner_supervisors_note_of_failure_is_not_glued_to_its_text(world):
    inner = await world.team({"name": "inner"}, x=says("Replicas: 3"), y=[status("failed", "boom")])
    answer = (await (await world.team(inner=inner.url)).stream("q")).answer
    assert text_of(answer) == "Replicas: 3\n\nNo answer from y: boom"


async def test_of_two_cards_with_one_name_the_first_listed_keeps_it_though_it_is_slower(world):
    first = Agent(says("first"))

    async def slow(scope, receive, send):
        await asyncio.sleep(0.2)
        await first.app(scope, receive, send)

    urls = [await world.serve(slow), (await world.agent(says("second"))).url]
    async with Supervisor(urls) as team:
        assert (await team.ask("@scripted go")).text == "first"
        assert team.agent_names == ["scripted", "scripted_2"]
