"""What a server must do while its store is away, whichever store that is."""

import asyncio

import pytest

from tests.support.agent import DONE, chunk
from tests.support.client import Refused, state_of, text_of
from tests.support.servers import until


async def is_ready(team):
    return (await team.http("GET", "/readyz")).status == 200


async def refuses_work(team):
    with pytest.raises(Refused, match="store is unavailable") as refusal:
        await team.send("new")
    assert refusal.value.status == 503 and refusal.value.headers["Retry-After"]
    assert not await is_ready(team) and (await team.http("GET", "/healthz")).status == 200


async def outlasts(world, start, breaks, mends):
    go = asyncio.Event()
    agent = await world.agent([chunk("one "), go, chunk("two"), DONE])
    team = await start(x=agent)
    running = await (await team.open("q")).read_to("x", "one ")
    breaks(team)
    go.set()
    await refuses_work(team)
    mends(team)
    assert text_of((await running.read()).answer) == "one two"
    await until(lambda: is_ready(team))
    assert state_of(await team.send("new")) == "completed" and agent.questions == ["q", "new"]
