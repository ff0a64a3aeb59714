"""What the route that starts a workflow refuses, and what it gives away in doing so."""

import pytest


@pytest.fixture
async def ann(world):
    flow = {"inputs": {"n": {"type": "integer"}}, "steps": [{"agent": "x"}]}
    flows = {"open": flow, "closed": {**flow, "allow": ["bob"]}}
    team = await world.team({"auth": {"tokens": {"ann": "a"}}, "workflows": flows}, x=lambda q: "")
    return team.using(token="a")


async def test_an_unknown_workflows_refusal_lists_only_those_open_to_the_caller(ann):
    response = await ann.http("POST", "/workflows/typo")
    assert (await response.json())["error"]["message"].endswith("known workflows: open")


async def test_a_wrong_input_is_refused_at_once_and_starts_no_task(ann):
    response = await ann.http("POST", "/workflows/open", json={"n": "many"})
    assert response.status == 400 and "wrong inputs for open" in await response.text()
    assert (await ann.call("ListTasks", {}))["tasks"] == []
