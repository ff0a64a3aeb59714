"""What a release stored opens whole.

A server of 9cd1e47, with auth on, wrote each fixture and was then killed with SIGKILL. It holds a
finished task, a waiting one and one in mid-answer, what the client had seen, and the agents' own
tasks. Never make one again.
"""

import base64
import gzip
import json
from pathlib import Path

import pytest
import redis as redis_client

from tests.support.agent import DONE, chunk, says
from tests.support.client import Refused, state_of, text_of
from tests.support.servers import until

DATA = Path(__file__).parents[1] / "data"
CENTURY = "36500d"
ROWS = [{"name": "cart", "build": 2**70}, {"name": "pay", "build": 1.5}]


@pytest.fixture(params=["sqlite", "redis"])
def stored(request, tmp_path):
    packed = (DATA / f"format-1-killed-{request.param}.json.gz").read_bytes()
    stored = json.loads(gzip.decompress(packed))
    if request.param == "sqlite":
        for name, content in stored["files"].items():
            (tmp_path / name).write_bytes(base64.b64decode(content))
        return {**stored, "url": str(tmp_path / "supervisor.db")}
    with redis_client.Redis.from_url(url := request.getfixturevalue("redis").url) as server:
        for command in stored["commands"]:
            server.execute_command(*command)
    return {**stored, "url": url}


@pytest.fixture
async def team(world, stored):
    """Ann's client of today's server on that store, with the agents as they were left."""
    agents = {name: await world.agent(says("Done.")) for name in stored["agents"]}
    for name, agent in agents.items():
        agent.restore(stored["agents"][name])
    settings = {
        "store": stored["url"],
        "auth": {"tokens": {"ann": "ann-token", "bob": "bob-token"}},
        "retention": CENTURY,
        "limits": {"wait": CENTURY},
    }
    members = {name: {"url": agent.url, "timeout": CENTURY} for name, agent in agents.items()}
    team = (await world.team(settings, **members)).using(token="ann-token")
    team.agents = agents
    return team


async def test_every_task_reads_as_it_did_and_only_to_its_owner(stored, team):
    for task in stored["tasks"]:
        assert holds(await team.get(task["id"]), task)
        with pytest.raises(Refused, match="not found"):
            await team.using(token="bob-token").get(task["id"])
    listed = await team.call("ListTasks", {"contextId": "c"})
    assert [task["id"] for task in listed["tasks"]] == [t["id"] for t in stored["tasks"][1::-1]]


async def test_a_finished_task_replays_and_keeps_its_key_and_conversation(stored, team):
    finished, table = stored["tasks"][0], team.agents["table"]
    replayed = await (await team.subscribe(finished["id"], "0")).read()
    assert holds(replayed.events, stored["events"])
    again = await team.using({"Idempotency-Key": "first"}).send("@table Which apps?", contextId="c")
    assert again == finished and not table.messages
    await team.send("@table And now?", contextId="c")
    assert table.messages[0]["contextId"] == next(iter(table.tasks.values()))["contextId"]


async def test_a_waiting_task_takes_its_reply(stored, team):
    task = await team.send("prod", taskId=stored["tasks"][1]["id"])
    text, merged = task["artifacts"][0]["parts"]
    assert text == {"text": "## table\n\nTwo apps\n\n## asks\n\nPlanned.\n\nDone."}
    assert merged["data"] == {"table": ROWS} and not team.agents["table"].messages
    assert [sent["taskId"] for sent in team.agents["asks"].messages] == [*stored["agents"]["asks"]]


async def test_a_task_killed_in_mid_answer_goes_on_and_asks_nobody_again(stored, team):
    slow, running = team.agents["slow"], stored["tasks"][2]
    rest = await team.subscribe(running["id"], stored["last_id"])
    await until(lambda: slow.calls("GetTask"))
    slow.play(*slow.tasks, [chunk("two"), DONE])
    await rest.read()
    assert text_of(rest.answer) == "## table\n\nTwo apps\n\n## slow\n\none two"
    rest.events = stored["seen"] + rest.events
    assert rest.texts == {"table": "Two apps", "slow": "one two"}
    assert state_of(await team.get(running["id"])) == "completed"
    assert not any(agent.messages for agent in team.agents.values())


def holds(new, old):
    """Whether a value is as it was, but for keys that have been added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return repr(new) == repr(old)


async def test_its_conversation_is_listed_and_shared(stored, team):
    first = stored["tasks"][0]
    found = await (await team.http("GET", "/conversations?q=WHICH")).json()
    assert [row["title"] for row in found["conversations"]] == [text_of(first["history"][0])]
    await team.http("PUT", "/conversations/c/readers", json={"readers": ["bob"]})
    assert (await team.using(token="bob-token").get(first["id"]))["id"] == first["id"]
