"""Reading, from an agent's socket to a client's."""

import asyncio
import json

import pytest
from starlette.responses import Response

from tests.support.agent import DONE, HANG_UP, Forgetful, artifact, data, says, status
from tests.support.client import state_of, text_of
from tests.support.reading import working
from tests.support.servers import until

DECIMALS = '{"x":1.123456789012345678,"big":12345678901234567.89,"price":19.90}'


async def precise(body, request):
    task = {"id": "t", "status": {"state": "completed"}, "artifacts": [{"parts": [data("@")]}]}
    reply = json.dumps({"result": {"task": task}}).replace('"@"', DECIMALS)
    return Response(reply, media_type="application/json")


async def test_after_kill_9_stored_words_and_digits_are_kept_and_doubt_is_told(world):
    go = asyncio.Event()
    ops = await world.agent(
        [*working("Do NOT ", "ever "), go, *working("delete it."), DONE], kind=Forgetful
    )
    team = await world.process(ops=ops, prices=await world.agent([], respond=precise))
    first = await (await team.open("q")).read_to("ops", "Do NOT ever ")
    await asyncio.sleep(0.7)  # Live text is stored half a second behind.
    team.server.kill()
    await team.server.start()
    rest = await team.subscribe(first.task["id"])
    await until(lambda: ops.calls("SubscribeToTask"))
    go.set()
    answer = (await rest.read()).answer
    assert "Do NOT ever delete it." in answer["parts"][0]["text"]
    assert answer["metadata"]["agents_incomplete"] == ["ops"]
    assert "ops may be incomplete" in answer["parts"][-1]["text"]
    assert DECIMALS in await (await team.http("GET", f"/tasks/{first.task['id']}")).text()


async def test_words_that_a_cut_link_lost_fail_the_call(world):
    script = [*working("Do "), HANG_UP, *working("NOT ", "delete it."), 0.2, DONE]
    task = await (await world.team(ops=await world.agent(script, kind=Forgetful))).send("q")
    assert state_of(task) == "failed"
    assert "incomplete" in text_of(task["status"]["message"])


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/v1/chat/completions", {"model": "supervisor"}),
        ("/ag-ui", {"threadId": "t", "runId": "r"}),
    ],
)
async def test_decimals_keep_their_digits_at_the_other_doors(world, path, more):
    team = await world.team(prices=await world.agent([], respond=precise))
    body = {"messages": [{"id": "m", "role": "user", "content": "q"}], **more}
    said = await (await team.http("POST", path, json=body)).text()
    assert all(n in said for n in ("1.123456789012345678", "12345678901234567.89", "19.90"))


async def test_a_members_setting_says_how_its_text_comes(world):
    agent = await world.agent([*working("1", "10"), DONE])
    team = await world.team(x={"url": agent.url, "text_updates": "deltas"})
    assert text_of((await team.stream("q")).answer) == "110"


async def test_the_limit_is_on_what_is_held(world):
    refreshed = [*(artifact(data([n, "x" * 2000])) for n in range(20)), DONE]
    cited = [artifact("a", metadata={"source_documents": ["x" * 20_000]}), DONE]
    team = await world.team({"limits": {"reply_size": 10_000}}, refreshed=refreshed, cited=cited)
    about = (await team.stream("q")).answer["metadata"]
    assert about["agents_consulted"] == ["refreshed"]
    assert "over the limit of 10000 bytes" in about["agents_failed"]["cited"]


async def test_an_interrupt_is_asked_once_and_stays_out_of_the_answer(world):
    question = artifact(data({"id": "1", "value": "Delete 3 pods?"}), id="i", name="Interrupt")
    team = await world.team(
        x=await world.agent([question, status("input-required", "")], says("Deleted"))
    )
    asked = await team.send("q")
    assert asked["status"]["message"]["parts"] == [{"text": "Delete 3 pods?"}]
    done = await team.send("yes", taskId=asked["id"])
    assert done["artifacts"][0]["parts"] == [{"text": "Deleted"}]
