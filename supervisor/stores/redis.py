"""The store for replicas: Redis or Valkey, with a Stream for each journal and fenced leases."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Collection, Sequence
from importlib import resources
from typing import Any

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from protocol import codec
from protocol.errors import Unavailable
from protocol.models import ACTIVE, TERMINAL, State
from supervisor.errors import SettingsError
from supervisor.stores.base import (
    FORMAT,
    Batch,
    Lost,
    Position,
    Query,
    Record,
    check_format,
    unavailable,
)

_PREFIX = "a2a-supervisor:"
_TIMEOUT = 3


class RedisStore:
    lag = 0.02
    """Short, because subscribers on other replicas see only what has been written."""

    def __init__(self, url: str, lease: float) -> None:
        self._url, self._lease = url, lease
        self._checked = False

    async def open(self) -> None:
        try:
            # One retry gets past a pooled connection that has died. Each write is safe to repeat.
            self._redis: Any = Redis.from_url(
                self._url,
                protocol=2,
                max_connections=2**31,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=1,
                retry=Retry(NoBackoff(), 1),
            )
            pool: Any = self._redis.connection_pool
            pool.make_connection()  # Only this checks the URL's options.
        except (ValueError, TypeError):
            raise SettingsError("store: write a Redis address like redis://host:6379/0") from None
        self._script = self._redis.register_script(
            resources.files(__package__).joinpath("redis.lua").read_text()
        )
        try:
            with contextlib.suppress(Unavailable):
                await self.ping()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._redis.aclose()

    async def ping(self) -> None:
        async with self._connected() as redis:
            await redis.set(_PREFIX + "format", FORMAT, nx=True)

    async def create(self, record: Record, batch: Batch, fingerprint: str, key: str) -> str:
        # A Redis that stalls runs our command when it wakes. By then we may have told the client
        # to try again, so a task is added only before a deadline, by Redis's own clock.
        async with self._connected() as redis:
            seconds, microseconds = await redis.time()
        head = *record[:3], fingerprint, key, self._lease, seconds + microseconds / 1e6 + _TIMEOUT
        found: bytes | None = await self._run("create", *head, *_entry(batch), *_listing(record))
        if found is None:
            raise unavailable("Redis is too slow")
        return found.decode()

    async def append(
        self, task_id: str, batch: Batch, record: Record | None, hold: float | None
    ) -> bool:
        change = (int(record.state in ACTIVE), *_listing(record)) if record else ("",)
        outcome = await self._run(
            "append", task_id, batch.last[0], *_entry(batch), self._lease, hold, *change
        )
        if outcome < 0:
            raise Lost
        return bool(outcome)

    async def read(self, task_id: str, after: Position = (0, 0), wait: bool = False) -> list[Batch]:
        async with self._connected() as redis:
            start = {f"{_PREFIX}journal:{task_id}": "{}-{}".format(*after)}
            streams = await redis.xread(start, block=1000 if wait else None)
        batches = []
        for entry_id, fields in streams[0][1] if streams else ():
            epoch, last = entry_id.split(b"-")
            batches.append(Batch((int(epoch), int(last)), fields[b"events"]))
        return batches

    async def exists(self, task_id: str) -> bool:
        async with self._connected() as redis:
            return bool(await redis.exists(f"{_PREFIX}task:{task_id}"))

    async def search(self, query: Query) -> tuple[list[Record], int]:
        name = _PREFIX + _list(query.caller, query.context_id, query.state)
        low = f"[{_member(query.since, '')}"
        high = f"({_member(*query.before)}" if query.before else "+"
        async with self._connected() as redis:
            page = redis.pipeline().zrevrangebylex(name, high, low, 0, query.limit)
            members, total = await page.zlexcount(name, low, "+").execute()
        return await self._records(members), total

    async def recent(self, limit: int) -> list[Record]:
        async with self._connected() as redis:
            members = await redis.zrevrangebylex(_PREFIX + "all", "+", "-", 0, limit)
        return await self._records(members)

    async def claim(self, task_id: str, states: Collection[State] | None) -> int | None:
        epoch: int | None = await self._run("claim", task_id, self._lease, " ".join(states or ()))
        return epoch

    async def hold(self, owned: Sequence[tuple[str, int]], seconds: float | None) -> list[str]:
        return [
            lost.decode() for lost in await self._run("hold", seconds, codec.dumps(dict(owned)))
        ]

    async def overdue(self, limit: int) -> list[str]:
        return [task_id.decode() for task_id in await self._run("overdue", limit)]

    async def put_hook(self, task_id: str, hook_id: str, hook: bytes | None, pending: bool) -> None:
        await self._run("put_hook", task_id, hook_id, hook, int(pending))

    async def hooks(self, task_id: str) -> list[bytes]:
        async with self._connected() as redis:
            found = await redis.hgetall(f"{_PREFIX}hooks:{task_id}")
        return [hook for _, hook in sorted(found.items())]

    async def delete(self, task_id: str) -> None:
        await self._run("delete", task_id)

    async def expire(self, before: int) -> int:
        return int(await self._run("expire", _member(before, "")))

    async def _run(self, operation: str, *arguments: object) -> Any:
        async with self._connected():
            values: list[Any] = ["" if value is None else value for value in arguments]
            return await self._script(args=[_PREFIX, operation, *values])

    async def _records(self, members: list[bytes]) -> list[Record]:
        ids = [member.decode().partition(":")[2] for member in members]
        async with self._connected() as redis:
            reads = redis.pipeline()
            for task_id in ids:
                fields = "caller", "context", "state", "updated", "summary"
                reads.hmget(f"{_PREFIX}task:{task_id}", fields)
            rows = await reads.execute()
        return [
            Record(
                id_, row[0].decode(), row[1].decode(), State(row[2].decode()), int(row[3]), row[4]
            )
            for id_, row in zip(ids, rows, strict=True)
            if row[0] is not None
        ]

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        try:
            if not self._checked:
                if found := await self._redis.get(_PREFIX + "format"):
                    check_format(int(found), "this Redis")
                else:
                    await self._redis.set(_PREFIX + "format", FORMAT, nx=True)
                self._checked = True
            yield self._redis
        except (RedisError, OSError) as error:
            # Its text may hold the address, which callers are not to see.
            cause = "certificate refused" if "CERTIFICATE" in str(error) else type(error).__name__
            raise unavailable(f"Redis: {cause}") from None


def _entry(batch: Batch) -> tuple[str, bytes]:
    return "{}-{}".format(*batch.last), batch.events


def _member(updated: int, task_id: str) -> str:
    """Lists are sorted as text, which gives paging one exact order."""
    return f"{max(updated, 0):020}:{task_id}"


def _list(caller: str, context_id: str, state: State | None) -> str:
    return "list:" + hashlib.sha256(codec.dumps([caller, context_id, state])).hexdigest()[:32]


def _listing(record: Record) -> tuple[object, ...]:
    lists = ["all", "finished"] if record.state in TERMINAL else ["all"]
    lists += [
        _list(record.caller, c, s) for c in ("", record.context_id) for s in (None, record.state)
    ]
    return (*record[3:], " ".join(lists), _member(record.updated, record.id))
