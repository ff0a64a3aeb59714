"""What is kept of a call that went wrong."""

import asyncio

from supervisor.core.events import Chunk
from supervisor.settings.members import AgentOptions
from supervisor.team.call import Failure
from supervisor.team.member import Member
from tests.support.agent import DONE, chunk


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
