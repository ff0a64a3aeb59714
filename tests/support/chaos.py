"""Conversations on two replicas that are killed and paused at random, over links that are cut."""

import asyncio
import contextlib
import random
import signal
import time
from collections import Counter

import aiohttp
from redis.asyncio import Redis

from tests.support.agent import DONE, chunk
from tests.support.client import Refused, state_of, text_of
from tests.support.servers import Proxy

ENDS = ("completed", "failed")


class Chaos:
    def __init__(self, world, redis_url, seed, lease):
        self.world, self.redis_url, self.lease = world, redis_url, lease
        self.chance, self.counts, self.slowest = random.Random(seed), Counter(), 0

    async def run(self, conversations, at_once):
        """Raises `AssertionError` if a promise is broken."""
        enter = self.world.stack.enter_async_context
        self.agents = {name: await self.world.agent(self._script(name)) for name in "xyz"}
        self.agent_links = {name: await enter(Proxy(a.url)) for name, a in self.agents.items()}
        settings = {"store": self.redis_url, "server": {"lease": self.lease}}
        urls = {name: link.url for name, link in self.agent_links.items()}
        self.replicas = [await self.world.process(settings, **urls) for _ in "12"]
        self.client_links = [await enter(Proxy(replica.url)) for replica in self.replicas]
        numbers, streams = iter(range(conversations)), {}

        async def client():
            for number in numbers:
                began = time.monotonic()
                streams[f"q{number}"] = await self._converse(f"q{number}")
                self.slowest = max(self.slowest, time.monotonic() - began)

        async with asyncio.TaskGroup() as group:
            trouble = [
                group.create_task(self._cut_links()),
                group.create_task(self._hurt_replicas()),
            ]
            await asyncio.gather(*(client() for _ in range(at_once)))
            for task in trouble:
                task.cancel()
        async with Redis.from_url(self.redis_url) as redis:
            for question, stream in streams.items():
                journal = await redis.xrange(f"a2a-supervisor:journal:{stream.task['id']}")
                self._check(question, stream, str(journal))
        for agent in self.agents.values():
            assert len(agent.questions) == len(set(agent.questions)), "a question came twice"
        self.counts["runs recovered"] = sum(
            len(r.server.logged("Run recovered")) for r in self.replicas
        )
        return self.counts

    def _script(self, name):
        def script(sent):
            pace = random.Random(name + text_of(sent))
            steps = ((chunk(piece), pace.uniform(0, 0.4)) for piece in _pieces(name, text_of(sent)))
            return [*(step for pair in steps for step in pair), DONE]

        return script

    async def _converse(self, question):
        """As a good client does it: send again with the same key, or resume from the last id."""
        whole = None
        while not (whole and whole.updates and whole.state in ENDS):
            client = self.world.client(self.chance.choice(self.client_links).url)
            stream = None
            with contextlib.suppress(aiohttp.ClientError, Refused, TimeoutError):
                async with asyncio.timeout(3):
                    if whole:
                        stream = await client.subscribe(whole.task["id"], whole.ids[-1] or "0")
                    else:
                        stream = await client.using({"Idempotency-Key": question}).open(question)
                    await stream.read()
            if stream:
                stream.close()
            if whole and stream:
                whole.events += stream.events[1:]
                whole.ids += stream.ids[1:]
            elif stream and stream.events:
                whole = stream
            await asyncio.sleep(0.02)
        return whole

    def _check(self, question, stream, journal):
        assert len(stream.ids) == len(set(stream.ids)), "an event came twice"
        answer = text_of(stream.answer) if state_of(stream.updates[-1]) == "completed" else ""
        failed = {event["source_agent"]: event["error"] for event in stream.progress("failed")}
        self.counts[f"tasks {stream.state}"] += 1
        for name, agent in self.agents.items():
            whole = "".join(_pieces(name, question))
            assert answer.count(whole) == (name not in failed), (question, name, answer)
            self.counts["calls failed" if name in failed else "calls answered"] += 1
            if name not in failed:
                assert stream.texts[name] == whole, (question, stream.texts)
                continue
            own = [
                id_ for id_, task in agent.tasks.items() if text_of(task["history"][0]) == question
            ]
            assert "outcome unknown" in failed[name], failed
            assert not any(id_ in journal for id_ in own), (
                f"a call with a task id was lost: {failed}"
            )

    async def _cut_links(self):
        while True:
            await asyncio.sleep(self.chance.uniform(0, 1))
            link = self.chance.choice([*self.client_links, *self.agent_links.values()])
            self.counts["client links cut" if link in self.client_links else "agent links cut"] += 1
            link.cut()

    async def _hurt_replicas(self):
        while True:
            for blow in ("kills", "pauses"):
                await asyncio.sleep(self.chance.uniform(0.3, 1.5) * self.lease)
                server = self.chance.choice(self.replicas).server
                self.counts[blow] += 1
                if blow == "kills":
                    server.kill()
                    await server.start()
                else:
                    server.process.send_signal(signal.SIGSTOP)
                    await asyncio.sleep(self.chance.uniform(0.5, 2.5) * self.lease)
                    server.process.send_signal(signal.SIGCONT)


def _pieces(name, question):
    return [f"<{name} {question} {n}>" for n in range(5)]
