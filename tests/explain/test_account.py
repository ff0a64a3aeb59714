from tests.support.agent import DONE, artifact, data, says, status
from tests.support.incident import INCIDENT, incident_agents
from tests.support.model import Model, calls, writes


async def account(team, task):
    return await (await team.http("GET", f"/tasks/{task['id']}/calls")).json()


async def test_it_has_the_question_that_a_model_sent_and_none_of_the_operators_prompt(world):
    model = Model(calls(apps="Which apps fail in staging?"), writes("DONE"))
    apps = await world.agent([status("input-required", "Which team?")], says(data([{"n": 1}])))
    team = await world.team(await model.start(world, instructions="Secret rules"), apps=apps)
    task = await team.send("Which apps fail in prod?")
    await team.send("Ours", taskId=task["id"])
    told = await account(team, task)
    [call], [plan] = told["calls"], told["plans"]
    assert (call["question"], call["reply"]) == (apps.questions[0], [data([{"n": 1}])])
    assert call["asked_back"] == [
        {"question": [{"text": "Which team?"}], "reply": [{"text": "Ours"}]}
    ]
    assert (plan["by_model"], plan["usage"]["total_tokens"]) == (True, 12)
    assert "Secret rules" not in str(told)


async def test_it_has_each_steps_fate_and_only_the_calls_that_were_sent(world):
    agents = await incident_agents(world)
    team = await world.team({"workflows": {"incident": INCIDENT}}, **agents)
    task = await team.send("@incident")
    await team.send("no", taskId=task["id"])
    told = await account(team, task)
    rows = [(c["row"], c["question"]) for c in told["calls"] if c["agent"] == "github"]
    assert rows == [(1, "Latest commits of cart"), (2, "Latest commits of pay")]
    assert {call["agent"] for call in told["calls"]} == {"argocd", "sql", "github"}
    *_, ticket, slack = told["steps"]
    assert ticket["decision"] == {"approved": False, "by": "anonymous", "reason": ""}
    assert (slack["outcome"], slack["after"]) == ("blocked", ["ticket"])


async def test_only_its_caller_and_readers_see_it(world):
    tokens = {name: f"{name}-token" for name in ("ada", "bob")}
    team = await world.team({"auth": {"tokens": tokens}}, x=says("a"))
    ada, bob = (team.using(token=token) for token in tokens.values())
    task = await ada.send("q", contextId="c")
    assert (await account(bob, task))["error"]["code"] == 404
    await ada.http("PUT", "/conversations/c/readers", json={"readers": ["bob"]})
    assert await account(bob, task) == await account(ada, task)


async def test_the_answer_totals_the_usage_that_agents_report(world):
    script = [artifact("a", metadata={"usage": {"input_tokens": 5, "output_tokens": 1}}), DONE]
    about = (await (await world.team(x=script, y=script)).stream("q")).answer["metadata"]
    assert about["agents_usage"] == {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    assert "usage" not in about
