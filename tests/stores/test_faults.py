"""Stores that fail, and stores of other formats."""

import asyncio
import gzip
import json
import resource
import signal
import sqlite3
from pathlib import Path

import pytest
import redis as redis_client

from protocol.errors import Unavailable
from protocol.models import State
from supervisor import Supervisor
from supervisor.stores import store_at
from supervisor.stores.base import FORMAT, Batch, Record
from supervisor.stores.redis import store as redis_store
from supervisor.stores.sqlite import schema
from tests.support.agent import DONE, chunk, says
from tests.support.client import Refused, state_of, text_of
from tests.support.servers import until

DATA = Path(__file__).parents[1] / "data"


async def is_ready(team):
    return (await team.http("GET", "/readyz")).status == 200


async def refuses_work(team):
    with pytest.raises(Refused, match="store is unavailable") as refusal:
        await team.send("new")
    assert refusal.value.status == 503 and refusal.value.headers["Retry-After"]
    assert not await is_ready(team) and (await team.http("GET", "/healthz")).status == 200


async def outlasts(world, start, breaks, mends):
    go = asyncio.Event()
    agent = await world.agent([chunk("one "), go, chunk("two"), DONE])
    team = await start(x=agent)
    running = await (await team.open("q")).read_to("x", "one ")
    breaks(team)
    go.set()
    await refuses_work(team)
    mends(team)
    assert text_of((await running.read()).answer) == "one two"
    await until(lambda: is_ready(team))
    assert state_of(await team.send("new")) == "completed" and agent.questions == ["q", "new"]


async def test_a_locked_file_is_outlasted(world, tmp_path):
    other = sqlite3.connect(path := tmp_path / "a.db", isolation_level=None)

    def start(**agents):
        return world.team({"store": str(path)}, **agents)

    await outlasts(
        world, start, lambda _: other.execute("BEGIN IMMEDIATE"), lambda _: other.close()
    )


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
async def test_a_full_disk_is_outlasted(world):
    def limit(size):
        return lambda team: resource.prlimit(
            team.server.process.pid, resource.RLIMIT_FSIZE, (size, -1)
        )

    await outlasts(world, world.process, limit(20_000), limit(-1))


async def test_redis_going_away_is_outlasted(world, redis):
    def start(**agents):
        return world.team({"store": redis.url}, **agents)

    await outlasts(world, start, lambda _: redis.stop(), lambda _: redis.start())


async def test_a_corrupt_file_is_left_alone_and_service_returns_when_it_is_mended(world, tmp_path):
    (path := tmp_path / "a.db").write_bytes(junk := b"not a database" * 100)
    team = await world.team({"store": str(path)}, x=says("ok"))
    await refuses_work(team)
    assert path.read_bytes() == junk
    path.unlink()
    await until(lambda: is_ready(team))
    assert state_of(await team.send("q")) == "completed"


async def test_one_corrupt_table_makes_the_server_unready(world, tmp_path):
    db = schema.connect(path := tmp_path / "a.db", guest=False)
    [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'journal'")
    db.close()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    await refuses_work(await world.team({"store": str(path)}, x=says("ok")))


async def test_a_task_that_a_stalled_redis_refused_is_not_there_when_it_wakes(redis, monkeypatch):
    monkeypatch.setattr(redis_store, "_TIMEOUT", 0.5)
    await (store := store_at(redis.url, 60)).open()
    await store.overdue(1)  # Redis now knows the script.
    script = store._script

    async def stalling(**arguments):
        redis.process.send_signal(signal.SIGSTOP)
        return await script(**arguments)

    monkeypatch.setattr(store, "_script", stalling)
    with pytest.raises(Unavailable):
        await store.create(
            Record("t", "me", "c", State.WORKING, 1, b""), Batch((1, 1), b""), "", ""
        )
    monkeypatch.undo()
    redis.process.send_signal(signal.SIGCONT)
    await store.ping()
    assert not await store.exists("t")
    await store.close()


async def test_a_deleted_task_leaves_no_words_on_the_disk(world, tmp_path):
    team = await world.team({"store": str(tmp_path / "a.db")}, x=says("ok"))
    await team.http("DELETE", f"/tasks/{(await team.send('my diagnosis'))['id']}")
    assert not any(b"diagnosis" in file.read_bytes() for file in tmp_path.glob("a.db*"))


async def test_a_second_server_on_one_file_is_refused(world, tmp_path):
    await world.team({"store": str(tmp_path / "a.db")})
    with pytest.raises(ValueError, match="another server is using"):
        await world.team({"store": str(tmp_path / "a.db")})


async def test_a_newer_format_is_refused_by_name(tmp_path, redis):
    with schema.connect(tmp_path / "a.db", guest=False) as db:
        db.execute("PRAGMA user_version = 99")
    db.close()
    with redis_client.Redis.from_url(redis.url) as server:
        server.set("a2a-supervisor:format", 99)
    for store in (str(tmp_path / "a.db"), redis.url):
        with pytest.raises(ValueError, match="in format 99"):
            await Supervisor(store=store).ask("q")


def test_migrations_run_once_in_order_and_a_failed_one_changes_nothing(tmp_path, monkeypatch):
    assert len(schema.MIGRATIONS) == FORMAT
    schema.connect(path := tmp_path / "a.db", guest=False).close()
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE new (a); nonsense"]
    )
    with pytest.raises(sqlite3.Error):
        schema.connect(path, guest=False)
    schema.MIGRATIONS[-1] = "CREATE TABLE new (a)"
    db = schema.connect(path, guest=False)
    assert db.execute("PRAGMA user_version").fetchone() == (FORMAT + 1,)
    db.close()


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_what_format_1_stored_still_opens_whole(world, tmp_path, request, kind):
    """The fixtures were written by format 1 and must never be made again."""
    stored = json.loads(gzip.decompress((DATA / f"format-1-{kind}.json.gz").read_bytes()))
    if kind == "sqlite":
        (tmp_path / "a.db").write_bytes(bytes.fromhex(stored["file"]))
        store = str(tmp_path / "a.db")
    else:
        with redis_client.Redis.from_url(store := request.getfixturevalue("redis").url) as server:
            for command in stored["commands"]:
                server.execute_command(*command)
    century = {"retention": "36500d", "limits": {"wait": "36500d"}}
    agent = await world.agent(says("thanks"))
    team = await world.team({"store": store, **century}, x=agent)
    finished, waiting = stored["tasks"]
    assert [await team.get(task["id"]) for task in stored["tasks"]] == stored["tasks"]
    assert (await team.call("ListTasks", {}))["totalSize"] == 2
    assert (await (await team.subscribe(finished["id"], "0")).read()).events == stored["events"]
    hooks = await team.call("ListTaskPushNotificationConfigs", {"taskId": finished["id"]})
    assert [hook["id"] for hook in hooks["configs"]] == ["hook"]
    assert state_of(await team.send("yes", taskId=waiting["id"])) == "completed"
    assert agent.messages[0]["taskId"] == stored["agent_task"]
