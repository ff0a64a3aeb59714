import pytest

from tests.support.chaos import Chaos


@pytest.mark.parametrize(("kind", "count"), [("redis", 60), ("postgres", 24)])
async def test_every_task_ends_and_nothing_is_doubled_under_chaos(world, request, kind, count):
    url = request.getfixturevalue(kind).url
    counts = await Chaos(world, url, seed=1, lease=1).run(conversations=count, at_once=12)
    assert counts["tasks completed"] + counts["tasks failed"] == count
    assert counts["kills"] and counts["calls answered"] > counts["calls failed"]
    assert counts["replies sent"] > counts["replies heard"] > 0
