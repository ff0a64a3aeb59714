"""What a store must do. One suite, `tests/stores/test_contract.py`, holds all of them to it.

A task has an *epoch*, which each claim raises and each write checks, so only its latest owner can
write. It also has a time when it is *due* to be claimed: the end of its owner's lease, the end of
its wait for the user, or never.

Any method may raise `Unavailable`, after which a write may or may not have happened.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from protocol.errors import Unavailable
from protocol.models import State
from supervisor.errors import SettingsError

FORMAT = 1
"""The version of all that is stored: the tables or keys, and the events in them."""

Position = tuple[int, int]
"""An event's epoch, and its number within that epoch."""


class Lost(Exception):
    """The task has another owner now, or was deleted."""


class Record(NamedTuple):
    """What is needed to list a task without reading its journal."""

    id: str
    caller: str
    context_id: str
    state: State
    updated: int
    """In microseconds."""
    summary: bytes


class Batch(NamedTuple):
    """Consecutive events, as a JSON array."""

    last: Position
    events: bytes


class Query(NamedTuple):
    caller: str
    context_id: str = ""
    state: State | None = None
    since: int = 0
    before: tuple[int, str] | None = None
    """The `updated` and id of the last record of the previous page."""
    limit: int = 50


class Store(Protocol):
    lag: float
    """Seconds that live events may wait before they are written."""

    async def open(self) -> None:
        """Raises `SettingsError` if it can never be used. A passing fault is no error."""

    async def close(self) -> None: ...

    async def ping(self) -> None:
        """Check that a write would succeed."""

    async def create(self, record: Record, batch: Batch, fingerprint: str, key: str) -> str:
        """Add a task, leased at epoch 1, and return its id.

        If a task has that key, or that fingerprint and has been working ever since, return its id.
        """

    async def append(
        self, task_id: str, batch: Batch, record: Record | None, hold: float | None
    ) -> bool:
        """Add events, once however often it is tried, and say whether the task has webhooks.

        With a record, the task is next due in `hold` seconds. A task with webhooks stays leased
        instead, since its owner has yet to call them.

        Raises:
            Lost: the batch is not of the task's epoch.
        """

    async def read(self, task_id: str, after: Position = (0, 0), wait: bool = False) -> list[Batch]:
        """The batches that end after a position. With `wait`, give some a moment to come."""

    async def exists(self, task_id: str) -> bool: ...

    async def search(self, query: Query) -> tuple[list[Record], int]:
        """A page of a caller's tasks, latest first, and how many match on all pages."""

    async def recent(self, limit: int) -> list[Record]:
        """The latest tasks of all callers."""

    async def claim(self, task_id: str, states: Collection[State] | None) -> int | None:
        """Lease a task in one of `states`, or without them an overdue one. Returns its epoch."""

    async def hold(self, owned: Sequence[tuple[str, int]], seconds: float | None) -> list[str]:
        """Set when tasks are due, unless that is never. Returns those at another epoch."""

    async def overdue(self, limit: int) -> list[str]: ...

    async def put_hook(self, task_id: str, hook_id: str, hook: bytes | None, pending: bool) -> None:
        """Set or remove a webhook. A `pending` one makes a task due if it would never be."""

    async def hooks(self, task_id: str) -> list[bytes]:
        """A task's webhooks, in the order of their ids."""

    async def delete(self, task_id: str) -> None: ...

    async def expire(self, before: int) -> int:
        """Delete some of the tasks that finished before a time. Returns how many."""


def unavailable(cause: object) -> Unavailable:
    return Unavailable(f"the store is unavailable ({cause}); try again shortly", retry_after=2)


def check_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise SettingsError(
            f"store: {where} is in format {found}, and this version reads up to format {FORMAT}; "
            "upgrade a2a-supervisor"
        )
