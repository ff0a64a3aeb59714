"""What deleting and listing tasks stop at."""

from supervisor.runs import tasks
from tests.support.agent import chunk, never, says
from tests.support.client import state_of


async def test_a_refused_deletion_cancels_nothing_and_deletes_no_other_task(world):
    deploy = await world.agent([chunk("a"), never()])
    team = await world.team(deploy={"url": deploy.url, "approve": True}, x=says("ok"))
    decided = await team.send("@deploy", contextId="c")
    await (await team.open("yes", taskId=decided["id"])).read_to("deploy", "a")
    later = await team.send("@x", contextId="c")
    for path in (f"/tasks/{decided['id']}", "/conversations/c"):
        assert (await team.http("DELETE", path)).status == 409
    assert state_of(await team.get(decided["id"])) == "working"
    assert state_of(await team.get(later["id"])) == "completed"


async def test_a_page_of_large_tasks_ends_early_and_the_next_goes_on(world, monkeypatch):
    monkeypatch.setattr(tasks, "_PAGE_SIZE", 1)
    team = await world.team(x=says("ok"))
    older, newer = [(await team.send("q"))["id"] for _ in "12"]
    first = await team.call("ListTasks", {})
    second = await team.call("ListTasks", {"pageToken": first["nextPageToken"]})
    assert [[task["id"] for task in p["tasks"]] for p in (first, second)] == [[newer], [older]]
