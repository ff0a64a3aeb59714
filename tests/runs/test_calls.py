"""Calls that fail, or that may no longer be made."""

import asyncio

from supervisor.core.events import Chunk
from supervisor.settings.members import AgentOptions
from supervisor.team.call import Failure
from supervisor.team.member import Member
from tests.support.agent import DONE, chunk, says


class Rambler(Member):
    async def call(self, request, sink):
        self.sink = sink
        return Failure("no" * 1000)


async def test_a_failed_calls_reason_is_cut_and_what_it_says_afterwards_is_not_shown(world):
    go, rambler = asyncio.Event(), Rambler("x", AgentOptions())
    team = await world.team(y=[go, chunk("ok"), DONE])
    team.supervisor._engine.team.add(rambler)
    stream = await (await team.open("@x @y")).read(lambda stream: stream.progress("failed"))
    rambler.sink.show(Chunk, "late")
    go.set()
    assert (await stream.read()).texts == {"y": "ok"}
    assert stream.answer["metadata"]["agents_failed"] == {"x": "no" * 500}


async def test_an_approved_step_is_not_sent_for_a_caller_who_has_lost_the_right_meanwhile(world):
    agent = await world.agent(says("Done."))
    settings = {"auth": {"tokens": {"ann": "a"}}, "store": str(world.folder / "db")}
    settings["workflows"] = {"w": {"steps": [{"agent": "x", "approve": True}]}}
    team = await world.team(settings, x=agent)
    task = await team.using(token="a").send("@w")
    await team.supervisor.aclose()
    team = await world.team(settings, x={"url": agent.url, "allow": ["bob"]})
    stream = await team.using(token="a").stream("yes", taskId=task["id"])
    assert "you may not ask it" in stream.last_words and not agent.messages
