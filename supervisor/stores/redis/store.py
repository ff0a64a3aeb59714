"""The store for replicas: Redis or Valkey, with a Stream for each journal and fenced leases."""

import asyncio
import contextlib
import hashlib
import itertools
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
    INPUT,
    Batch,
    Conversation,
    Lost,
    Place,
    Position,
    Query,
    Record,
    Result,
    check_format,
    fold,
    not_migrated,
    superseded,
    title_of,
    unavailable,
)

_PREFIX = "a2a-supervisor:"
_TIMEOUT = 3
_FIELDS = "caller", "context", "state", "updated", "summary"


class RedisStore:
    lag = 0.02
    """Short, because subscribers on other replicas see only what has been written."""

    def __init__(self, url: str, lease: float, guest: bool = False) -> None:
        self._url, self._lease, self._guest = url, lease, guest
        self._checked = self._older = False
        """Only a guest finds the store older, since anyone else migrates it."""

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
        self._checking = asyncio.Lock()
        self._script = self._redis.register_script(
            resources.files(__package__).joinpath("script.lua").read_text()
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
            if self._older:
                await redis.set(_PREFIX + "format", 1, nx=True)
            else:
                await self._run("ping")

    async def create(self, record: Record, batch: Batch, fingerprint: str, key: str) -> str:
        # A Redis that stalls runs our command when it wakes. By then we may have told the client
        # to try again, so a task is added only before a deadline, by Redis's own clock.
        async with self._connected() as redis:
            seconds, microseconds = await redis.time()
        head = *record[:3], fingerprint, key, self._lease, seconds + microseconds / 1e6 + _TIMEOUT
        rest = *_entry(batch), *_joining(record), *_listing(record)
        found: bytes | None = await self._run("create", *head, *rest)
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

    async def recent(
        self, limit: int, before: tuple[int, str] | None = None, context_id: str = ""
    ) -> list[Record]:
        name = _PREFIX + (_list(None, context_id, None) if context_id else "all")
        high = f"({_member(*before)}" if before else "+"
        async with self._connected(new=bool(context_id)) as redis:
            members = await redis.zrevrangebylex(name, high, "-", 0, limit)
        return await self._records(members)

    async def inbox(self, names: Collection[str], limit: int) -> list[Record]:
        async with self._connected(new=True) as redis:
            reads = redis.pipeline()
            for name in names:
                reads.zrangebylex(f"{_PREFIX}inbox:{_digest(name)}", "-", "+", 0, limit)
            members = set().union(*await reads.execute())
        return await self._records(sorted(members)[:limit])

    async def conversation(self, owner: str, id: str) -> Conversation | None:
        return next(iter(await self._conversations([_digest(owner, id)])), None)

    async def conversations(
        self, owner: str, names: Collection[str], q: str, before: Place | None, limit: int
    ) -> list[Conversation]:
        below = f"({_member(before[0], _digest(*before[1:]))}" if before else "+"
        entries: set[bytes] = set()
        async with self._connected() as redis:  # Of a person's many groups, few have a shelf.
            shelves, reads = _shelves(owner, names), redis.pipeline()
            for shelf in shelves:
                reads.exists(_PREFIX + shelf)
            stocked = await reads.execute()
        for shelf in itertools.compress(shelves, stocked):
            entries.update(await self._browse(shelf, below, fold(q), limit))
        latest = sorted(entries, reverse=True)[:limit]
        return await self._conversations([entry[21:].decode() for entry in latest])

    async def set_readers(
        self, owner: str, id: str, readers: Collection[str], shared_by: str = ""
    ) -> bool:
        shelves = " ".join(_shelves(owner, readers))
        listed = codec.dumps(list(readers))
        return bool(await self._run("share", _digest(owner, id), shelves, listed, shared_by))

    async def reserve(
        self, owner: str, context_id: str, task_id: str, key: str, wanted: str, about: bytes
    ) -> str:
        name = await self._run("reserve", task_id, key, wanted, fold(wanted), INPUT, about)
        if name is None:
            raise Lost
        return str(name.decode())

    async def results(self, owner: str, context_id: str) -> list[Result]:
        async with self._connected(new=True) as redis:
            found = await redis.hvals(f"{_PREFIX}results:{_digest(owner, context_id)}")
        pairs = (stored.split(b"\n", 1) for stored in found)
        return sorted(Result._make((*codec.loads(head), about)) for head, about in pairs)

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

    async def put_value(self, key: str, value: bytes | None, seconds: float) -> None:
        milliseconds = 0 if value is None else int(seconds * 1000)
        await self._run("put_value", f"kept:{key}", value, milliseconds)

    async def value(self, key: str) -> bytes | None:
        async with self._connected() as redis:
            found: bytes | None = await redis.get(f"{_PREFIX}kept:{key}")
        return found

    async def delete(self, task_id: str) -> None:
        await self._run("delete", task_id)

    async def expire(self, before: int) -> int:
        return int(await self._run("expire", _member(before, "")))

    async def _run(self, operation: str, *arguments: object) -> Any:
        async with self._connected(new=True):
            return await self._call(operation, *arguments)

    async def _call(self, operation: str, *arguments: object, client: Any = None) -> Any:
        values: list[Any] = ["" if value is None else value for value in arguments]
        return await self._script(args=[_PREFIX, FORMAT, operation, *values], client=client)

    async def _browse(self, shelf: str, below: object, q: bytes, limit: int) -> list[bytes]:
        found: list[bytes] = []
        while below and len(found) < limit:
            below, more = await self._run("browse", shelf, below, q, limit)
            found += more
        return found

    async def _conversations(self, digests: list[str]) -> list[Conversation]:
        async with self._connected(new=True) as redis:
            reads = redis.pipeline()
            for digest in digests:
                reads.hmget(f"{_PREFIX}conversation:{digest}", Conversation._fields)
            return [_conversation(*row) for row in await reads.execute() if row[0] is not None]

    async def _check(self) -> None:
        stamp, halfway = await self._redis.mget(_PREFIX + "format", _PREFIX + "migrating")
        check_format(int(stamp or 0), "this Redis")
        if self._guest:
            self._older = bool(halfway) or int(stamp or FORMAT) < FORMAT
        elif await self._call("migrate"):
            after = b"-"
            while members := await self._redis.zrangebylex(_PREFIX + "all", after, "+", 0, 100):
                await self._adopt([member.decode().partition(":")[2] for member in members])
                after = b"(" + members[-1]
            await self._redis.delete(_PREFIX + "migrating")

    async def _adopt(self, ids: list[str]) -> None:
        reads, writes = self._redis.pipeline(), self._redis.pipeline()
        for task_id in ids:
            reads.hmget(f"{_PREFIX}task:{task_id}", _FIELDS)
            reads.xrange(f"{_PREFIX}journal:{task_id}", count=1)
        rows = await reads.execute()
        for task_id, row, journal in zip(ids, rows[::2], rows[1::2], strict=True):
            if row[0] is not None:
                record = _record(task_id, row)._replace(title=title_of(row[4]))
                head = task_id, _list(None, record.context_id, None), *record[1:3]
                times = _created(journal) or record.updated, record.updated
                await self._call("adopt", *head, *_joining(record), *times, client=writes)
        await writes.execute()

    async def _records(self, members: list[bytes]) -> list[Record]:
        ids = [member.decode().partition(":")[2] for member in members]
        async with self._connected() as redis:
            reads = redis.pipeline()
            for task_id in ids:
                reads.hmget(f"{_PREFIX}task:{task_id}", _FIELDS)
            rows = await reads.execute()
        return [_record(id_, row) for id_, row in zip(ids, rows, strict=True) if row[0] is not None]

    @contextlib.asynccontextmanager
    async def _connected(self, new: bool = False) -> AsyncIterator[Any]:
        """`new` is for what a guest does not find in an older store."""
        try:
            if not self._checked:
                async with self._checking:
                    if not self._checked:
                        await self._check()
                        self._checked = True
            if new and self._older:
                raise not_migrated()
            yield self._redis
        except (RedisError, OSError) as error:
            if str(error).startswith("FORMAT "):
                raise superseded(str(error).split()[1]) from None
            # Its text may hold the address, which callers are not to see.
            cause = "certificate refused" if "CERTIFICATE" in str(error) else type(error).__name__
            raise unavailable(f"Redis: {cause}") from None


def _entry(batch: Batch) -> tuple[str, bytes]:
    return "{}-{}".format(*batch.last), batch.events


def _member(updated: int, task_id: str) -> str:
    """Lists are sorted as text, which gives paging one exact order."""
    return f"{max(updated, 0):020}:{task_id}"


def _digest(*values: object) -> str:
    return hashlib.sha256(codec.dumps(values)).hexdigest()[:32]


def _list(caller: str | None, context_id: str, state: State | None) -> str:
    return "list:" + _digest(caller, context_id, state)


def _shelves(owner: str, readers: Collection[str] = ()) -> list[str]:
    return [f"owned:{_digest(owner)}", *(f"shared:{_digest(name)}" for name in readers)]


def _joining(record: Record) -> tuple[object, ...]:
    digest = _digest(record.caller, record.context_id)
    return digest, *_shelves(record.caller), codec.mend(record.title), fold(record.title)


def _record(task_id: str, row: list[bytes]) -> Record:
    caller, context_id, state, updated = (field.decode() for field in row[:4])
    return Record(task_id, caller, context_id, State(state), int(updated), row[4])


def _conversation(*row: bytes) -> Conversation:
    owner, id, title, updated = (field.decode() for field in row[:4])
    readers = tuple(codec.loads(row[5] or b"[]"))
    by = (row[6] or b"").decode()
    return Conversation(owner, id, title, int(updated), int(row[4] or 0), readers, by)


def _created(journal: Any) -> int:
    try:
        return int(codec.loads(journal[0][1][b"events"])[0]["at"] * 1e6)
    except (ValueError, LookupError, TypeError):
        return 0


def _listing(record: Record) -> tuple[object, ...]:
    lists = ["all", "finished"] if record.state in TERMINAL else ["all"]
    lists += [
        _list(record.caller, c, s) for c in ("", record.context_id) for s in (None, record.state)
    ]
    lists.append(_list(None, record.context_id, None))
    lists += [f"inbox:{_digest(name)}" for name in record.deciders]
    return (*record[3:6], " ".join(lists), _member(record.updated, record.id))
