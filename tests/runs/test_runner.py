"""What a server keeps of a run that it does not work on, and for how long."""

import pytest

from protocol.models import ACTIVE
from supervisor.runs import runner
from tests.support.agent import chunk, never, says
from tests.support.client import state_of
from tests.support.servers import until


@pytest.mark.parametrize(("room", "state"), [(1, "completed"), (0, "auth-required")])
async def test_headers_are_held_for_an_approver_only_while_there_is_room(
    world, monkeypatch, room, state
):
    monkeypatch.setattr(runner, "_HELD", room)
    agent = await world.agent(says("ok"))
    team = await world.team(x={"url": agent.url, "approve": True, "forward_headers": ["X-Key"]})
    task = await team.using({"X-Key": "k"}).send("q")
    runs = (await team.supervisor._engine.tasks())._runner
    await until(lambda: not runs.owner(task["id"]))
    assert state_of(await team.send("yes", taskId=task["id"])) == state


async def test_a_silent_run_learns_of_a_takeover_when_its_lease_is_renewed(world, logged):
    agent = await world.agent([chunk("a"), never()])
    team = await world.team({"server": {"lease": 0.2}}, x=agent)
    store = team.supervisor._engine._store
    store.lag = 0
    task = (await (await team.open("q")).read_to("x", "a")).task

    async def is_stored():
        return any(b"Chunk" in batch.events for batch in await store.read(task["id"]))

    await until(is_stored)
    await store.claim(task["id"], ACTIVE)
    await until(lambda: logged("Run was taken over"))
    assert not agent.cancels
