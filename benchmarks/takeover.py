"""From a replica's death to another's answer, with default settings.

From the project's root: python -m benchmarks.takeover [ROUNDS]
"""

import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from tests.support.agent import DONE, chunk
from tests.support.servers import Redis
from tests.support.world import World

RUNS = 200


async def takeover(delay: float) -> float:
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((redis := Redis(folder)).stop)
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        world, go = World(stack, await stack.enter_async_context(session), folder), asyncio.Event()
        agent = await world.agent([chunk("one "), go, chunk("two"), DONE])
        dying, other = [await world.process({"store": redis.url}, x=agent) for _ in "12"]
        streams = [await (await dying.open("q")).read_to("x", "one ") for _ in range(RUNS)]
        await asyncio.sleep(delay)
        dying.server.kill()
        began = time.monotonic()
        go.set()
        resumed = [await other.subscribe(s.task["id"], s.ids[-1]) for s in streams]
        for stream in resumed:
            assert (await stream.read()).answer["parts"] == [{"text": "one two"}]
        return time.monotonic() - began


def main(rounds: int = 5) -> None:
    # The delays spread the kills over the time between two renewals of a lease.
    taken = [asyncio.run(takeover(2 * n / rounds)) for n in range(rounds)]
    spread = f"{min(taken):.1f} to {max(taken):.1f}"
    print(f"All {RUNS} runs answered after {statistics.median(taken):.1f} s ({spread})")


main(*map(int, sys.argv[1:]))
