"""How many paced conversations one server holds before 1 chunk in 100 is 50 ms late."""

import asyncio

import rig
import uvloop

SPEC = "n=150 rate=30"


async def measure(server: rig.Server, count: int) -> tuple[float, float]:
    """The 99th percentile of every chunk's delay in ms, and the share of a core that was used."""

    async def converse(number: int) -> list[float]:
        await asyncio.sleep(number / count)  # They arrive over a second.
        return await rig.delays(session, SPEC)

    async with rig.new_session() as session:
        await rig.repeat(session, "n=20", 2, 5)
        before = server.cpu()
        found = await asyncio.gather(*map(converse, range(count)))
    delays = sorted(delay for own in found for delay in own)
    return delays[int(len(delays) * 0.99)], (server.cpu() - before) / 6


for count in (25, 50, 75, 100, 125, 150, 200, 250, 300, 400):
    with rig.agents(), rig.running(rig.COMMANDS["ours"], rig.PORT) as server:
        slowest, used = uvloop.run(measure(server, count))
    print(f"{count} conversations: {slowest:.1f} ms, {used:.0%} of a core", flush=True)
    if slowest > 50:
        break
