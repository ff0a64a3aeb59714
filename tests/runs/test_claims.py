"""Two replicas that want one task at once."""

import asyncio

from supervisor.stores.redis.store import RedisStore
from tests.support.agent import DONE, chunk, status
from tests.support.client import text_of


async def test_a_claim_that_is_overtaken_before_it_has_read_the_task_shows_nothing(
    world, redis, monkeypatch, logged
):
    go = asyncio.Event()
    agent = await world.agent([status("input-required", "Which?")], [chunk("a"), go, DONE])
    slow, quick = [await world.team({"store": redis.url}, x=agent) for _ in "12"]
    reply = {"taskId": (await quick.send("q"))["id"], "messageId": "m"}

    async def overtaken(store, *arguments, real=RedisStore.claim):
        monkeypatch.setattr(RedisStore, "claim", real)
        epoch = await real(store, *arguments)
        await (await quick.open("That", **reply)).read_to("x", "a")
        return epoch

    monkeypatch.setattr(RedisStore, "claim", overtaken)
    stream = await (await slow.open("That", **reply)).read_to("x", "a")
    go.set()
    assert text_of((await stream.read()).answer) == "a" and agent.questions == ["q", "That"]
    assert {event_id[0] for event_id in stream.ids if event_id} == {"3"}
    assert not logged("Run was taken over")


async def test_a_replica_that_still_attends_a_wait_shows_the_reply_that_another_took(world, redis):
    asks = [status("auth-required", "Sign in")], [status("input-required", "Which?")]
    agent = await world.agent(*asks, [chunk("a"), DONE])
    settings = {"store": redis.url, "server": {"lease": 600}}
    first, second = [await world.team(settings, x=agent) for _ in "12"]
    task_id = (await first.send("q"))["id"]
    task = await second.send("done", taskId=task_id)
    assert task == await first.get(task_id)
    about = {"reply_to": task["status"]["message"]["messageId"]}
    assert text_of((await first.stream("That", taskId=task_id, metadata=about)).answer) == "a"
