"""Push notifications: each change of a task's state, in order, and at least once."""

import contextlib
from collections import deque
from collections.abc import AsyncIterator
from typing import cast

import anyio
import msgspec

from protocol import codec, v03
from protocol.cards import Version
from protocol.errors import InvalidParams, Unavailable
from protocol.models import TERMINAL, PushConfig
from supervisor.background import Background
from supervisor.core import events as ev
from supervisor.core.run import Run
from supervisor.observe import logs
from supervisor.runs import records, webhooks, wire
from supervisor.runs.courier import Courier, Letter
from supervisor.stores.base import Store

_PAUSES = (0.5, 1, 2, 4, 8, 16)
_MAX_HOOKS = 20
_MAX_ANNOUNCEMENTS = 1000


class Hook(msgspec.Struct, omit_defaults=True):
    config: PushConfig
    version: Version
    done: bool = False

    def spent(self) -> "Hook":
        """As it is kept after its last delivery: with no credentials."""
        config = self.config.copy()
        config.pop("token", None)
        if "authentication" in config:
            config["authentication"] = {"scheme": config["authentication"]["scheme"]}
        return Hook(config, self.version, done=True)


class Pusher:
    def __init__(self, store: Store, allow_private: bool) -> None:
        self._store, self._allow_private = store, allow_private
        self._queues: dict[str, tuple[deque[ev.Change], anyio.Event]] = {}
        self._announcing = 0

    @contextlib.asynccontextmanager
    async def connected(self, background: Background) -> AsyncIterator[None]:
        self._background = background
        self._courier = Courier()
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._courier.close()

    @property
    def busy(self) -> bool:
        return bool(self._queues or self._announcing)

    def check(self, hook: Hook) -> None:
        webhooks.check_url(hook.config["url"], self._allow_private)

    async def put(self, run: Run, hook: Hook) -> None:
        self.check(hook)
        others = [h for h in await self.hooks(run.id) if h.config["id"] != hook.config["id"]]
        if len(others) >= _MAX_HOOKS:
            raise InvalidParams(f"a task may have {_MAX_HOOKS} webhooks; delete one first")
        await self._save(hook.spent() if run.state in TERMINAL else hook)

    async def hooks(self, task_id: str) -> list[Hook]:
        return [msgspec.json.decode(raw, type=Hook) for raw in await self._store.hooks(task_id)]

    def notify(self, run: Run, change: ev.Change) -> None:
        if isinstance(change, ev.Waiting | ev.Replied | ev.Resumed | ev.Answered | ev.Finished):
            if run.id not in self._queues:
                self._queues[run.id] = deque(), anyio.Event()
                self._background.spawn(self._work_through, run)
            self._queues[run.id][0].append(change)

    def announce(self, url: str, body: bytes) -> None:
        """Post JSON to an address of the operator's, which may be private and may hold a secret."""
        if self._announcing >= _MAX_ANNOUNCEMENTS:
            logs.warning("Announcement failed", error=f"{_MAX_ANNOUNCEMENTS} are already waiting")
            return
        self._announcing += 1
        letter = Letter(url, body, {"Content-Type": "application/json"}, "", public_only=False)
        self._background.spawn(self._announce, letter)

    async def delivered(self, task_id: str) -> None:
        if queue := self._queues.get(task_id):
            await queue[1].wait()

    async def _work_through(self, run: Run) -> None:
        changes, done = self._queues[run.id]
        given_up: set[str] = set()
        try:
            while changes:
                try:
                    await self._tell(run, changes[0], given_up)
                    changes.popleft()
                except Unavailable:
                    await anyio.sleep(1)
        finally:
            del self._queues[run.id]
            done.set()

    async def _tell(self, run: Run, change: ev.Change, given_up: set[str]) -> None:
        hooks = [hook for hook in await self.hooks(run.id) if not hook.done]

        async def deliver(hook: Hook) -> None:
            # A hook that has failed through all its retries gets one try at what is queued behind.
            pauses = () if hook.config["id"] in given_up else _PAUSES
            body = _payload(run, change, hook)
            if body and not await self._post(run.accepted.caller.id, hook, body, pauses):
                given_up.add(hook.config["id"])

        async with anyio.create_task_group() as group:
            for hook in hooks:
                group.start_soon(deliver, hook)
        if isinstance(change, ev.Finished):
            for hook in await self.hooks(run.id):
                if hook in hooks:
                    await self._save(hook.spent())

    async def _post(self, sender: str, hook: Hook, body: bytes, pauses: tuple[float, ...]) -> bool:
        config = hook.config
        headers = {"Content-Type": f"application/{'json' if hook.version == '0.3' else 'a2a+json'}"}
        if token := config.get("token"):
            headers["X-A2A-Notification-Token"] = token
        if (auth := config.get("authentication", {})).get("credentials"):
            headers["Authorization"] = f"{auth['scheme']} {auth['credentials']}"
        letter = Letter(config["url"], body, headers, sender, not self._allow_private)
        if fault := await self._courier.deliver(letter, pauses):
            logs.warning("Push notification failed", task_id=config["taskId"], error=fault)
        return not fault

    async def _announce(self, letter: Letter) -> None:
        try:
            if fault := await self._courier.deliver(letter, _PAUSES):
                logs.warning("Announcement failed", error=fault)
        finally:
            self._announcing -= 1

    async def _save(self, hook: Hook) -> None:
        ids = hook.config["taskId"], hook.config["id"]
        await self._store.put_hook(*ids, codec.dumps(hook), pending=not hook.done)


def _payload(run: Run, change: ev.Change, hook: Hook) -> bytes | None:
    if hook.version == "1.0":
        return codec.dumps(wire.render(run, cast(ev.Event, change), ""))
    # 0.3 posts the whole Task, so the answer goes with the final state.
    is_answer = isinstance(change, ev.Answered)
    return None if is_answer else codec.dumps(v03.write_task(records.task_of(run)))
