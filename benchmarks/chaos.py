"""The long chaos run. From the project's root: python -m benchmarks.chaos [SEED] [CONVERSATIONS]"""

import asyncio
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from tests.support.chaos import Chaos
from tests.support.servers import Redis
from tests.support.world import World


async def main(seed: int = 1, conversations: int = 1000) -> None:
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((redis := Redis(folder)).stop)
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        chaos = Chaos(
            World(stack, await stack.enter_async_context(session), folder), redis.url, seed, lease=2
        )
        began = time.monotonic()
        counts = await chaos.run(conversations, at_once=20)
    print(
        f"Every promise held, over {time.monotonic() - began:.0f} s on {Path(Redis.program).name}."
    )
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    print(f"slowest conversation: {chaos.slowest:.1f} s")


asyncio.run(main(*map(int, sys.argv[1:])))
