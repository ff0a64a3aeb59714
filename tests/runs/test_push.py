import asyncio
import json
import socket

import aiohttp
import anyio
import pytest
from starlette.responses import Response

from protocol.errors import InvalidParams
from supervisor.background import Background
from supervisor.runs import push, webhooks
from tests.support.agent import chunk, says, status
from tests.support.client import Refused, state_of
from tests.support.servers import until

OPEN = {"push": {"allow_private": True}}
CREATE, LIST = "CreateTaskPushNotificationConfig", "ListTaskPushNotificationConfigs"


class Receiver:
    def __init__(self, *statuses, headers=None):
        self.statuses, self.reply_headers, self.bodies, self.headers = (
            list(statuses),
            headers,
            [],
            [],
        )

    async def __call__(self, scope, receive, send):
        self.bodies.append(json.loads((await receive())["body"]))
        self.headers.append(dict(scope["headers"]))
        code = self.statuses.pop(0) if self.statuses else 200
        await Response(None, code, self.reply_headers)(scope, receive, send)


async def test_changes_but_no_progress_are_pushed_in_order_with_retries(
    world, monkeypatch, tmp_path
):
    monkeypatch.setattr(push, "_PAUSES", (0, 0))
    hook, agent = (
        Receiver(503, 500),
        await world.agent([chunk("a"), status("input-required", "?")], says("b")),
    )
    secrets = {
        "token": "hook-token",
        "authentication": {"scheme": "Bearer", "credentials": "hook-secret"},
    }
    config = {"taskPushNotificationConfig": {"url": await world.serve(hook), **secrets}}
    team = await world.team({**OPEN, "store": str(tmp_path / "a.db")}, x=agent)
    task = await team.send("q", configuration=config)
    await team.send("yes", taskId=task["id"])
    await until(lambda: len(hook.bodies) == 6)
    seen = [
        state_of(body["statusUpdate"]) if "statusUpdate" in body else "answer"
        for body in hook.bodies
    ]
    assert seen == ["input-required"] * 3 + ["working", "answer", "completed"]
    assert hook.headers[-1][b"authorization"] == b"Bearer hook-secret"
    assert hook.headers[-1][b"x-a2a-notification-token"] == b"hook-token"
    await until(lambda: not any(b"hook-secret" in f.read_bytes() for f in tmp_path.glob("a.db*")))
    assert "hook-" not in str(await team.call(LIST, {"taskId": task["id"]}))


async def test_a_webhook_of_version_0_3_gets_the_task(world):
    go, hook = asyncio.Event(), Receiver()
    team = await world.team(OPEN, x=[go, *says("a")])
    config = {
        "taskId": (await team.open("q")).task["id"],
        "pushNotificationConfig": {"url": await world.serve(hook)},
    }
    await team.call("tasks/pushNotificationConfig/set", config)
    go.set()
    [task] = await until(lambda: hook.bodies)
    assert (task["kind"], task["status"]["state"], len(task["artifacts"])) == (
        "task",
        "completed",
        1,
    )


async def test_a_redirect_is_not_followed(world, logged):
    elsewhere = Receiver()
    hook = Receiver(307, 307, headers={"Location": await world.serve(elsewhere)})
    team = await world.team(OPEN, x=says("a"))
    await team.send(
        "q", configuration={"taskPushNotificationConfig": {"url": await world.serve(hook)}}
    )
    await until(lambda: len(logged("Push notification failed")) == 2)
    assert not elsewhere.bodies


async def test_configurations_are_listed_in_pages_and_deleted(world):
    team = await world.team(OPEN, x=[status("input-required", "?")])
    ids, url = {"taskId": (await team.send("q"))["id"]}, await world.serve(Receiver())
    for name in "abc":
        await team.call(CREATE, {**ids, "id": name, "url": url})
    for _ in "12":
        await team.call("DeleteTaskPushNotificationConfig", {**ids, "id": "b"})
    first = await team.call(LIST, {**ids, "pageSize": 1})
    rest = await team.call(LIST, {**ids, "pageToken": first["nextPageToken"]})
    assert [config["id"] for config in first["configs"] + rest["configs"]] == ["a", "c"]
    with pytest.raises(Refused, match="no push configuration"):
        await team.call("GetTaskPushNotificationConfig", {**ids, "id": "b"})


@pytest.mark.parametrize(
    "host",
    """127.0.0.1 localhost LOCALHOST. a.localhost 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1
    169.254.1.1 224.0.0.1 2130706433 0x7f.1 127.1 [::1] [::] [fe80::1] [fd00::1] [::ffff:10.0.0.1]
    [64:ff9b::a00:1] [2002:7f00:1::]""".split(),  # noqa: SIM905
)
def test_a_private_address_is_refused_without_sending_anything(host):
    with pytest.raises(InvalidParams, match="allow_private"):
        webhooks.check_url(f"http://{host}/hook", allow_private=False)


@pytest.mark.parametrize(
    "url", ["file:///etc/hosts", "hooks.example", "http://", "http://u:p@hooks.example"]
)
def test_only_a_plain_http_address_will_do(url):
    with pytest.raises(InvalidParams, match="http or https"):
        webhooks.check_url(url, allow_private=True)


async def test_a_name_is_judged_by_what_it_resolves_to_when_it_is_used(world, monkeypatch, logged):
    hook, resolve = Receiver(), socket.getaddrinfo
    url = (await world.serve(hook)).replace("127.0.0.1", "hooks.example")
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *more, **named: resolve("127.0.0.1", *more, **named)
    )
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    team = await world.team(x=says("a"))
    with pytest.raises(Refused, match="allow_private"):
        await team.send("q", configuration={"taskPushNotificationConfig": {"url": team.url}})
    await team.send("q", configuration={"taskPushNotificationConfig": {"url": url}})
    assert "allow_private" in (await until(lambda: logged("Push notification failed")))[0]["error"]
    assert not hook.bodies


async def test_an_announcement_may_go_to_a_private_address_which_is_never_logged(
    world, monkeypatch, logged, caplog
):
    monkeypatch.setattr(push, "_PAUSES", (0, 0))
    chat, pusher = Receiver(503, 200, 404), push.Pusher(None, allow_private=False)
    url = await world.serve(chat) + "/hooks/secret-path"
    async with anyio.create_task_group() as group, pusher.connected(Background(group)):
        for text in (b'{"text": "a"}', b'{"text": "b"}'):
            pusher.announce(url, text)
            await until(lambda: not pusher.busy)
    assert [body["text"] for body in chat.bodies] == ["a", "a", "b"]
    assert logged("Announcement failed") == [{"error": "HTTP 404"}]
    assert "secret-path" not in str([r.fields for r in caplog.records if hasattr(r, "fields")])
