"""Workflows where their features meet each other, and awkward values."""

import threading

from tests.runs.test_workflows import flow, giving
from tests.support.servers import until


async def test_rows_of_a_plain_function_each_have_a_thread_so_none_begins_after_a_cancel(world):
    go, asked = threading.Event(), []

    def slow(question):
        asked.append(question)
        return str(go.wait(30))

    each = {"agent": "slow", "for_each": "SELECT * FROM a", "concurrency": 45}
    team = await world.team(flow({"agent": "a"}, each), a=giving([{"n": 1}] * 50), slow=slow)
    world.stack.callback(go.set)
    task_id = (await team.open("@w")).task["id"]
    await until(lambda: len(asked) == 45)
    assert (await team.cancel(task_id))["metadata"]["agents_still_working"] == ["slow"]
    go.set()
    runner = (await team.supervisor._engine.tasks())._runner
    await until(lambda: not runner.owner(task_id))
    assert len(asked) == 45
