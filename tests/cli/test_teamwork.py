import json
import re

from tests.support.agent import data, says
from tests.support.incident import INCIDENT, incident_agents
from tests.support.servers import cli, until
from tests.support.world import toml


async def test_ask_attaches_a_result_and_a_second_person_decides(world):
    jira = await world.agent(says("Filed."))
    members = {
        "apps": says(data([{"name": "cart\x1b[2J"}])),
        "jira": {"url": jira.url, "approvers": "bob"},
    }
    team = await world.team({"auth": {"tokens": {"ann": "a", "bob": "b"}}}, **members)
    await team.using(token="a").send("@apps", contextId="c")
    ann, bob = (("--url", team.url, "--token", token) for token in "ab")
    asked = await cli("ask", "@jira file", "--context", "c", "--attach", "apps", *ann)
    assert asked.returncode == 3 and "With the result apps: 1 row" in asked.stdout
    [approval] = json.loads((await cli("approvals", "--json", *bob)).stdout)["approvals"]
    read = (await cli("approvals", approval["id"], *bob)).stdout
    assert "| cart" in read and "\x1b" not in read
    own = await cli("approvals", approval["id"], "--approve", *ann)
    assert own.returncode == 1 and "second person" in own.stderr
    assert (
        await cli("approvals", approval["id"], "--approve", *bob)
    ).stdout == "Approved by bob.\n"
    [sent] = await until(lambda: jira.messages)
    assert sent["parts"][1]["metadata"]["result"] == "apps"


async def test_check_explains_a_workflow(world):
    agents = {name: agent.url for name, agent in (await incident_agents(world)).items()}
    (world.folder / "t.toml").write_text(
        toml({"agents": agents, "workflows": {"incident": INCIDENT}})
    )
    checked = await cli("check", "--config", "t.toml", cwd=world.folder)
    rows = [re.split(r"\s{2,}", line) for line in checked.stdout.splitlines()[-5:]]
    assert checked.returncode == 0 and rows[0] == ["apps", "argocd", "nothing", "hidden"]
    assert rows[3][:3] == ["ticket", "jira", "commits, failing"]
    assert rows[3][3].endswith("STOPS for the approval of the task's caller")
