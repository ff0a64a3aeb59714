"""One contract for every store."""

import asyncio

import pytest

from protocol.models import WAITING, State
from supervisor.stores import store_at
from supervisor.stores.base import Batch, Lost, Query, Record


@pytest.fixture(params=["memory", "sqlite", "redis"])
def url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return "memory://" if request.param == "memory" else f"sqlite:///{tmp_path}/new/a.db"


@pytest.fixture
async def store(url):
    store = store_at(url, lease=60)
    await store.open()
    yield store
    await store.close()


def record(id="t", state=State.WORKING, updated=1, caller="me", context="c"):
    return Record(id, caller, context, state, updated, b"{}")


async def create(store, id="t", fingerprint="", key="", **fields):
    return await store.create(record(id, **fields), Batch((1, 1), b"[1]"), fingerprint, key)


async def move(store, state, id="t", hold=None, last=(1, 2), **fields):
    return await store.append(id, Batch(last, b"[2]"), record(id, state, **fields), hold)


async def test_batches_are_read_back_in_order_from_any_position(store):
    await create(store)
    later = [Batch((1, 10), b"[2]"), Batch((2, 1), b"[3]")]
    await store.append("t", later[0], None, None)
    await store.claim("t", [State.WORKING])
    await store.append("t", later[1], None, None)
    assert await store.read("t") == [Batch((1, 1), b"[1]"), *later]
    assert await store.read("t", (1, 9)) == later
    assert await store.read("t", (1, 99)) == later[1:]
    assert await store.read("other") == []


async def test_a_repeated_append_is_stored_once(store):
    await create(store)
    for _ in "12":
        await move(store, State.COMPLETED)
    assert len(await store.read("t")) == 2


async def test_large_batches_are_stored_whole_and_once(store):
    await create(store)
    large = [Batch((1, n), b'["%b"]' % (b"%d" % n * 2**20)) for n in (2, 3)]
    for batch in (large[0], large[0], large[1], large[1]):
        await store.append("t", batch, None, None)
    assert await store.read("t", (1, 1)) == large


async def test_a_waiting_read_sees_the_next_batch(store):
    await create(store)
    waiting = asyncio.create_task(store.read("t", (1, 1), wait=True))
    await store.ping()
    await move(store, State.COMPLETED)
    assert await waiting == [Batch((1, 2), b"[2]")]


async def test_an_owner_that_has_lost_a_task_cannot_write_or_renew(store):
    await create(store)
    assert await store.claim("t", [State.WORKING]) == 2
    with pytest.raises(Lost):
        await move(store, State.COMPLETED)
    assert sorted(await store.hold([("t", 1), ("gone", 1)], 0)) == ["gone", "t"]
    assert len(await store.read("t")) == 1 and await store.overdue(9) == []


async def test_only_one_of_many_claims_on_an_overdue_task_wins(store):
    await create(store)
    assert await store.claim("t", None) is None
    assert await store.hold([("t", 1)], 0) == [] and await store.overdue(9) == ["t"]
    claims = await asyncio.gather(*(store.claim("t", None) for _ in range(5)))
    assert [epoch for epoch in claims if epoch] == [2]


async def test_a_claim_needs_the_state_and_a_finished_task_is_never_due(store):
    await create(store)
    assert await store.claim("t", WAITING) is None
    await move(store, State.COMPLETED)
    await store.hold([("t", 1)], 0)
    assert await store.overdue(9) == []


async def test_a_fingerprint_matches_while_working_and_a_key_for_good(store):
    await create(store, "t", "print", "key")
    assert [await create(store, "u", "print"), await create(store, "u", key="key")] == ["t", "t"]
    await move(store, State.COMPLETED)
    assert [await create(store, "v", key="key"), await create(store, "u", "print")] == ["t", "u"]
    assert [await create(store, "v"), await create(store, "w")] == ["v", "w"]


async def test_search_filters_counts_and_pages_latest_first(store):
    for n in range(6):
        await create(store, f"t{n}", updated=n // 2 + 1, context=f"c{n % 2}")
    await create(store, "theirs", caller="other", context="c0")
    await move(store, State.FAILED, "t0", updated=9, context="c0")

    async def found(**query):
        records, total = await store.search(Query("me", **query))
        return "".join(record.id[1] for record in records), total

    assert await found() == ("054321", 6)
    assert await found(limit=2, before=(3, "t5")) == ("43", 6)
    assert await found(context_id="c0") == ("042", 3)
    assert await found(state=State.WORKING) == ("54321", 5)
    assert await found(state=State.WORKING, context_id="c0", since=3) == ("4", 1)
    assert await found(since=3) == ("054", 3)
    assert len(await store.recent(20)) == 7


async def test_a_task_with_webhooks_stays_leased_until_it_is_released(store):
    await create(store)
    for hook in "bac":
        await store.put_hook("t", hook, hook.encode(), pending=True)
    await store.put_hook("t", "c", None, pending=False)
    assert await store.hooks("t") == [b"a", b"b"]
    assert await move(store, State.COMPLETED) is True
    await store.hold([("t", 1)], 0)
    assert await store.overdue(9) == ["t"]
    await store.hold([("t", 1)], None)
    assert await store.overdue(9) == []


async def test_deleting_and_expiring_leave_nothing_and_spare_unfinished_tasks(store):
    for task_id in ("old", "new", "working", "deleted"):
        await create(store, task_id, key=task_id)
    await move(store, State.COMPLETED, "old", updated=5)
    await move(store, State.COMPLETED, "new", updated=50)
    await store.put_hook("deleted", "h", b"h", pending=True)
    await store.delete("deleted")
    assert await store.expire(10) == 1
    records, total = await store.search(Query("me"))
    assert ([record.id for record in records], total) == (["new", "working"], 2)
    assert not (
        await store.exists("old") or await store.read("old") or await store.hooks("deleted")
    )
    assert await create(store, "again", key="old") == "again"
