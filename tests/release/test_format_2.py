"""From the store that the release wrote to format 2, and never back."""

import asyncio
import contextlib
import signal
import sqlite3
import sys

import pytest
import redis as redis_client

from supervisor.stores import store_at
from tests.support.agent import says, status
from tests.support.servers import cli

KILLED_AT_THE_THIRD_TASK = """
import asyncio, itertools, os, sys
from supervisor.stores import base, store_at
from supervisor.stores.redis import link
from supervisor.stores.sqlite import schema

def title_of(summary, calls=itertools.count(1), real=base.title_of):
    return os.kill(os.getpid(), 9) if next(calls) == 3 else real(summary)

base.title_of = schema.title_of = title_of
link.PAGE = 1
asyncio.run(store_at(sys.argv[1], 1).open())
"""


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_a_store_is_read_by_guests_migrated_despite_a_kill_and_then_refused_by_the_release(
    world, release, request, tmp_path, kind
):
    url = str(tmp_path / "a.db") if kind == "sqlite" else request.getfixturevalue("redis").url
    asks = await world.agent([status("input-required", "Which?")], says("Done."))
    old = await world.process({"store": url}, {"env": release}, x=asks)
    first = await old.send("Été: the first", contextId="c")
    tasks = [await old.send("The second", contextId="c"), await old.send("x" * 999, contextId="d")]
    tasks.append(await old.send("That one", taskId=first["id"]))
    old.server.kill()

    shown, checked = [await cli(name, "--config", old.config) for name in ("show", "check")]
    assert "The second" in shown.stdout and checked.returncode == 0, checked.stdout
    await (guest := store_at(url, 1, guest=True)).open()
    with pytest.raises(ValueError, match="run `serve` to migrate"):
        await guest.conversation("anonymous", "c")
    await guest.close()
    assert format_of(url) == 1

    migration = await asyncio.create_subprocess_exec(
        sys.executable, "-c", KILLED_AT_THE_THIRD_TASK, url
    )
    assert await migration.wait() == -signal.SIGKILL
    await (store := store_at(url, 1)).open()
    found = await store.conversations("anonymous", [], "", None, 9)
    assert [(one.id, one.title) for one in found] == [("c", "Été: the first"), ("d", "x" * 200)]
    assert await store.conversations("anonymous", [], "ÉTÉ", None, 9) == found[:1]
    assert len(await store.recent(9, context_id="c")) == 2
    assert await store.reserve("anonymous", "c", first["id"], "new", "y", b"") == "y"
    await store.close()

    new = await world.team({"store": url}, x=asks)
    assert [await new.get(task["id"]) for task in tasks] == tasks
    refused = await cli("show", "--store", url, env=release, cwd=tmp_path)
    assert refused.returncode == 2 and "is in format 2" in refused.stderr


def format_of(url):
    if url.startswith("redis:"):
        with redis_client.Redis.from_url(url) as server:
            return int(server.get("a2a-supervisor:format"))
    with contextlib.closing(sqlite3.connect(url)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]
