from tests.support.chaos import Chaos


async def test_every_task_ends_and_nothing_is_doubled_under_chaos(world, redis):
    counts = await Chaos(world, redis.url, seed=1, lease=1).run(conversations=60, at_once=12)
    assert counts["tasks completed"] + counts["tasks failed"] == 60
    assert counts["kills"] and counts["calls answered"] > counts["calls failed"]
