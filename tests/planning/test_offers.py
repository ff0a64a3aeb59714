import json

import pytest

from tests.support.agent import data, never, says
from tests.support.client import text_of
from tests.support.listed import Listed
from tests.support.model import Model, calls, writes

APPS = [{"app": "Zebedee", "health": "Bad"}, {"app": "web", "health": "Good"}]
DONE = writes("DONE")


async def test_the_model_passes_results_on_by_name_and_sees_only_their_shape(world):
    jira = await world.agent(says("Filed"))
    model = Model(
        calls(argocd="Apps?"),
        calls(sql={"query": "SELECT app FROM argocd WHERE health <> 'Good'"}),
        calls(jira={"question": "File these", "attach": ["sql"]}),
        writes("Filed"),
    )
    team = await world.team(await model.start(world), argocd=says(data(APPS)), jira=jira)
    await team.stream("q")
    assert jira.messages[0]["parts"][1]["data"] == [{"app": "Zebedee"}]
    assert "attach" in model.tools(0)["jira"]["parameters"]["properties"]
    assert ["sql" in model.tools(turn) for turn in (0, 1)] == [False, True]
    assert "[Result argocd: 2 rows: app, health]" in model.told(1)[0]
    assert "Zebedee" not in json.dumps(model.requests)


@pytest.mark.parametrize("preview", [0, 200])
async def test_a_later_turn_is_told_of_an_earlier_table_and_can_attach_it(world, preview):
    jira = await world.agent(says("Filed"))
    model = Model(calls(jira={"question": "File these", "attach": ["argocd"]}), DONE)
    settings = await model.start(world, data_preview=preview)
    team = await world.team(settings, argocd=says(data(APPS)), jira=jira)
    await team.stream("@argocd apps", contextId="c")
    await team.stream("file those", contextId="c")
    [said] = model.told(0, "assistant")
    assert said.startswith("[Attached: data, 2 rows of keys app, health]")
    assert ("Zebedee" in said) == bool(preview) and "sql" in model.tools(0)
    assert jira.messages[0]["parts"][1]["data"] == APPS


async def test_a_later_turn_is_told_why_an_earlier_one_failed(world):
    model, slow = Model(writes("Sorry")), await world.agent([never()])
    team = await world.team(await model.start(world), x={"url": slow.url, "timeout": 0.1})
    await team.stream("@x go", contextId="c")
    await team.stream("try again", contextId="c")
    assert "timed out" in model.told(0, "assistant")[0]


@pytest.mark.parametrize(
    ("query", "preview", "told"),
    [
        ("SELECT nope FROM argocd", 0, "nope"),
        ("SELECT json_extract('{}', app) FROM argocd", 0, "may quote data"),
        ("SELECT json_extract('{}', app) FROM argocd", 1, "Zebedee"),
    ],
)
async def test_an_error_of_sql_that_may_quote_a_value_is_kept_back(world, query, preview, told):
    model = Model(calls(argocd="?"), calls(sql={"query": query}), DONE, writes("Hello"))
    team = await world.team(await model.start(world, data_preview=preview), argocd=says(data(APPS)))
    await team.stream("q", contextId="c")
    await team.stream("and now?", contextId="c")
    assert told in model.told(2)[-1] and told in model.told(3, "assistant")[0]
    assert ("Zebedee" in json.dumps(model.requests)) == bool(preview)


async def test_a_workflow_is_one_tool_with_its_inputs_and_its_hidden_steps_stay_hidden(world):
    steps = [{"agent": "x", "ask": "Apps in {env}", "show": False}, {"agent": "y"}]
    flow = {"description": "Checks", "inputs": {"env": {"enum": ["test", "prod"]}}, "steps": steps}
    x, call = await world.agent(says("Secret")), calls(audit={"env": "PROD"})
    model = Model(call, call, DONE)
    settings = await model.start(world) | {"workflows": {"audit": flow}}
    answer = (await (await world.team(settings, x=x, y=says("Y says"))).stream("q")).answer
    assert model.tools()["audit"]["parameters"]["properties"]["env"]["enum"] == ["test", "prod"]
    assert x.questions == ["Apps in prod"] and text_of(answer) == "Y says"
    [told] = model.told(1)
    assert "Y says" in told and "Secret" not in json.dumps(model.requests)


async def test_a_members_tool_is_offered_with_its_real_schema(world):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    model = Model(calls(jira_find={"n": 0}), calls(jira_find={"n": 10**30}), DONE)
    team = await world.team(await model.start(world))
    team.supervisor._engine.team.add(Listed("jira", tools={"find": "Finds"}, schema=schema))
    answer = (await team.stream("q")).answer
    assert model.tools()["jira_find"]["parameters"]["properties"] == schema["properties"]
    assert "minimum of 1" in model.told(1)[0]
    assert answer["parts"][0]["data"] == {"find": {"n": 10**30}}


async def test_of_too_many_tools_the_model_is_offered_the_routers_best(world):
    model = Model(writes("Hello"))
    team = await world.team(await model.start(world, max_tools=2))
    about = {"a": "Rents cars", "b": "Books flights", "c": "Cooks", "d": "Weather forecasts"}
    team.supervisor._engine.team.add(Listed("m", tools=about))
    await team.stream("the forecast, and book a flight")
    assert list(model.tools()) == ["m_b", "m_d"]
