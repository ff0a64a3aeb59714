"""The long chaos run.

From the project's root: python -m benchmarks.chaos [SEED] [CONVERSATIONS] [redis|postgres]
"""

import asyncio
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from tests.support.chaos import Chaos
from tests.support.postgres import Postgres
from tests.support.servers import Redis
from tests.support.world import World


async def main(seed: int = 1, conversations: int = 1000, kind: str = "redis") -> None:
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = {"redis": lambda: Redis(folder), "postgres": lambda: Postgres(durable=True)}[
            kind
        ]()
        stack.callback(server.close)
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        chaos = Chaos(
            World(stack, await stack.enter_async_context(session), folder),
            server.url,
            seed,
            lease=2,
        )
        began = time.monotonic()
        counts = await chaos.run(conversations, at_once=20)
    print(
        f"Every promise held, over {time.monotonic() - began:.0f} s on {Path(server.program).name}."
    )
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    print(f"slowest conversation: {chaos.slowest:.1f} s")


asyncio.run(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
