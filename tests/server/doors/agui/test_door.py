import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.peers.installed import MODULES
from tests.support.agent import DONE, artifact, chunk, data, says, status
from tests.support.incident import INCIDENT, incident_agents
from tests.support.model import Model, calls, writes

FORM = data(
    {"input_fields": [{"field_name": "env", "field_type": "select", "field_values": ["dev"]}]}
)
SCHEMA = data({"type": "object", "properties": {"env": {"type": "string"}}})

pytestmark = pytest.mark.skipif(
    not (MODULES / "@ag-ui").exists(), reason="needs npm: see scripts/test"
)


async def run(team, *steps, say="q", props=None):
    command = [
        "node",
        Path(__file__).with_name("client.cjs"),
        f"{team.url}/ag-ui",
        json.dumps(steps),
        json.dumps({"say": say, "props": props}),
    ]
    env = {**os.environ, "NODE_PATH": str(MODULES)}
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    types = [event["type"] for event in seen["events"]]
    assert types.count("SUBAGENT_STARTED") == types.count("SUBAGENT_FINISHED") + types.count(
        "SUBAGENT_ERROR"
    )
    assert sum(kind.endswith("_START") for kind in types) == sum(
        kind.endswith("_END") for kind in types
    )
    return seen["events"], seen["messages"]


def contents(messages, role):
    return [message["content"] for message in messages if message["role"] == role]


async def test_sub_agents_stream_and_the_answer_is_one_message_with_structured_data(world):
    settings = await Model(calls(x="?", y="?", z="?"), writes("Sum", "mary")).start(world)
    x, z = [chunk("draft"), 0.05, artifact("X"), DONE], [chunk("partial"), status("failed", "boom")]
    events, messages = await run(await world.team(settings, x=x, y=says(data({"n": 1})), z=z))
    assert contents(messages, "assistant") == ["Summary\n\nNo answer from z: boom"]
    assert [content["data"] for content in contents(messages, "activity")] == [{"y": {"n": 1}}]
    assert "X" in contents([m for m in messages if "subagentRunId" in m], "reasoning")
    assert [event["name"] for event in events if event["type"] == "SUBAGENT_STARTED"] == [
        "x",
        "y",
        "z",
    ]
    assert events[-1]["result"]["mode"] == "synthesis"


@pytest.mark.parametrize(
    ("form", "reply"), [(FORM, {"text": "env: dev"}), (SCHEMA, data({"env": "dev"}))]
)
async def test_a_question_is_an_interrupt_that_resume_answers(world, form, reply):
    agent = await world.agent(
        [chunk("so far"), status("input-required", "Where?", form)], says("done")
    )
    team = await world.team(x=agent)
    events, messages = await run(team, {"status": "resolved", "payload": {"env": "dev"}})
    [interrupt] = next(e for e in events if e["type"] == "RUN_FINISHED")["outcome"]["interrupts"]
    assert interrupt["message"] == "Where?" and "env" in interrupt["responseSchema"]["properties"]
    assert contents(messages, "assistant") == ["done"] and agent.messages[1]["parts"] == [reply]
    assert (await team.call("ListTasks", {"contextId": "thread"}))["totalSize"] == 1


async def test_a_cancelled_interrupt_cancels_the_task(world):
    events, _ = await run(
        await world.team(x=[status("input-required", "?")]), {"status": "cancelled"}
    )
    assert events[-1]["outcome"] == {"type": "cancelled"}


async def test_everything_is_closed_before_a_run_fails(world):
    events, _ = await run(await world.team(x=[chunk("partial"), status("failed", "boom")]))
    assert events[-1]["type"] == "RUN_ERROR" and "boom" in events[-1]["message"]


def resolved(payload, **more):
    return {"status": "resolved", "payload": payload, **more}


def interrupts(events):
    return [own for event in events for own in event.get("outcome", {}).get("interrupts", [])]


async def test_a_resume_of_a_closed_interrupt_replays_what_came_of_it(world):
    x = await world.agent([status("input-required", "Run tests?")], says("ran"))
    y = await world.agent([status("input-required", "Drop prod?")], says("kept"))
    late = [resolved("yes", elsewhere=resolved(word)) for word in ("yes", "no")]
    events, messages = await run(await world.team(x=x, y=y), *late, resolved("yes"))
    assert [asked["message"] for asked in interrupts(events)] == ["Run tests?", "Drop prod?"]
    assert (x.questions, y.questions) == (["q", "yes"], ["q", "no"])
    assert contents(messages, "assistant") == ["## x\n\nran\n\n## y\n\nkept"]


async def test_a_thread_goes_on_after_a_resume_that_fails(world):
    scripts = [status("input-required", "?")], [status("failed", "boom")], says("again")
    team = await world.team(x=await world.agent(*scripts))
    unknown = {"interruptId": "gone:2", "status": "resolved"}
    events, messages = await run(team, resolved("yes"), unknown, {"say": "q"})
    errors = [event["code"] for event in events if event["type"] == "RUN_ERROR"]
    assert errors == ["failed", "not-found"] and contents(messages, "assistant") == ["again"]


async def test_a_workflow_asks_for_its_inputs_and_only_a_plain_yes_approves(world):
    agents = await incident_agents(world)
    flow = {**INCIDENT, "inputs": {"env": {"enum": ["staging", "prod"]}}}
    team = await world.team({"workflows": {"incident": flow}}, **agents)
    steps = resolved({"env": "prod"}), {"status": "resolved"}, resolved({"approved": True})
    events, messages = await run(team, *steps, say="@incident")
    form, approval, again = interrupts(events)
    assert form["responseSchema"]["required"] == ["env"] and approval["reason"] == "confirmation"
    assert approval["metadata"]["approval"] == again["metadata"]["approval"]
    assert "Approve this call to jira?" in approval["message"] and len(agents["jira"].messages) == 1
    [answer] = contents(messages, "assistant")
    assert "Posted." in answer and "Three apps" not in answer
    assert events[-1]["result"]["approvals"][0]["approved"] is True


async def test_forwarded_props_are_the_messages_metadata(world):
    agent = await world.agent(says("Filed"))
    tickets = {"url": agent.url, "forward_metadata": ["tenant"]}
    team = await world.team(apps=says(data([{"n": 1}])), tickets=tickets)
    props = {"agents": ["tickets"], "attach": ["apps"], "tenant": "acme", "theme": "dark"}
    await run(team, {"say": "file those", "props": props}, say="@apps")
    [sent] = agent.messages
    assert sent["parts"][1]["data"] == [{"n": 1}]
    assert sent["metadata"]["tenant"] == "acme" and "theme" not in sent["metadata"]
