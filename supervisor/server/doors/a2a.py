"""The A2A front door: the protocol's operations, for one caller."""

import base64
import contextlib
from collections.abc import Iterable
from datetime import UTC

from protocol import params
from protocol.cards import Version
from protocol.errors import InvalidParams, UnsupportedOperation
from protocol.models import ACTIVE, TERMINAL, PushConfig, StreamResponse, Task, TaskPage
from protocol.routes import Stream
from supervisor.core import wire
from supervisor.core.events import Finished, Wishes
from supervisor.core.history import History, Position, task_of
from supervisor.runs.tasks import Asker, Hook, Query, Record, Tasks
from supervisor.server.doors.leaving import Interrupted
from supervisor.settings.values import listed

_EXTENSIONS = ("a2a-extensions", "x-a2a-extensions")


class Handler:
    def __init__(self, tasks: Tasks, asker: Asker, version: Version = "1.0") -> None:
        self._tasks, self._asker, self._version = tasks, asker, version

    async def send(self, request: params.Send) -> Task:
        settings = request.configuration or params.SendConfiguration()
        history = await self._accept(request)
        if settings.return_immediately:
            if self._asker.headers.get("idempotency-key"):  # A repeat: it may be further along.
                history = await self._tasks.load(self._asker, history.run.id)
        else:
            async for _ in self._tasks.follow(history, stop_at_question=True):
                pass
            if history.run.state in ACTIVE:  # A caller that blocks would take it for the outcome.
                raise Interrupted(history.run)
        return wire.trimmed(task_of(history.run), settings.history_length)

    async def stream(self, request: params.Send) -> Stream:
        length = request.configuration.history_length if request.configuration else None
        return self._events(await self._accept(request), True, history_length=length)

    async def get(self, request: params.TaskRef) -> Task:
        history = await self._tasks.load(self._asker, request.id, as_reader=True)
        return wire.trimmed(task_of(history.run), request.history_length)

    async def search(self, request: params.TaskQuery) -> TaskPage:
        after = request.status_timestamp_after
        since = after.replace(tzinfo=after.tzinfo or UTC).timestamp() if after else 0
        owner = request.owner or self._asker.caller.id
        query = Query(owner, request.context_id, request.status, round(since * 1e6))
        size = request.page_size
        query = query._replace(before=_read_token(request.page_token), limit=size)
        shape = request.history_length, request.include_artifacts
        tasks, last, total = await self._tasks.page(self._asker, query, *shape)
        token = _token(last) if last else ""
        return {"tasks": tasks, "nextPageToken": token, "pageSize": size, "totalSize": total}

    async def cancel(self, request: params.TaskRef) -> Task:
        return task_of((await self._tasks.cancel(self._asker, request.id)).run)

    async def subscribe(self, request: params.TaskRef) -> Stream:
        history = await self._tasks.load(self._asker, request.id, as_reader=True)
        after, caught_up = history.entries[-1][0], None
        if last_id := self._asker.headers.get("last-event-id"):
            after, caught_up = wire.read_event_id(last_id)
            after = max(after, history.entries[0][0])
            history = History.of([entry for entry in history.entries if entry[0] <= after])
        elif history.run.state in TERMINAL:
            advice = "get it, or replay it with the header Last-Event-ID: 0"
            raise UnsupportedOperation(f"the task is {history.run.state.label}; {advice}")
        else:
            caught_up = 0
        first = []
        if caught_up is not None:
            for number, event in enumerate(
                wire.catch_up(history.entries)[caught_up:], caught_up + 1
            ):
                event_id = f"{after[0]}-{after[1]}-{number}"
                first.append((event_id, wire.render(history.run, event, event_id) or {}))
        return self._events(history, False, first, after)

    async def set_push(self, request: params.PushConfig) -> PushConfig:
        if not request.task_id:
            raise InvalidParams("taskId: Field required")
        config = request.model(request.task_id)
        await self._tasks.put_hook(self._asker, config, self._version)
        return config

    async def list_push(self, request: params.PushRef) -> list[PushConfig]:
        return await self._tasks.hooks(self._asker, request.task_id)

    async def delete_push(self, request: params.PushRef) -> None:
        await self._tasks.delete_hook(self._asker, request.task_id, request.id)

    async def _accept(self, request: params.Send) -> History:
        config = request.configuration and request.configuration.task_push_notification_config
        hook = Hook(config.model(""), self._version) if config else None
        return await self._tasks.send(
            self._asker, request.message.model(), hook, self._wishes(request)
        )

    def _wishes(self, request: params.Send) -> Wishes:
        headers = (self._asker.headers.get(name, "") for name in _EXTENSIONS)
        asked = [*listed(",".join(headers)), *request.message.extensions]
        modes = request.configuration.accepted_output_modes if request.configuration else []
        return Wishes(request.metadata, list(dict.fromkeys(asked)), modes)

    async def _events(
        self,
        history: History,
        stop_at_question: bool,
        first: Iterable[tuple[str, StreamResponse]] = (),
        after: Position = (0, 0),
        history_length: int | None = None,
    ) -> Stream:
        run = history.run
        yield [("", {"task": wire.trimmed(task_of(run), history_length)}), *first]
        tasks, asker = self._tasks, self._asker
        batches = tasks.follow(history, True) if stop_at_question else tasks.watch(asker, history)
        async with contextlib.aclosing(batches):
            async for batch in batches:
                events = []
                for (epoch, number), event in batch:
                    # A client may be ahead of the store, having read from another replica.
                    if (epoch, number) <= after and not isinstance(event, Finished):
                        continue
                    if shown := wire.render(run, event, event_id := f"{epoch}-{number}"):
                        events.append((event_id, shown))
                if events:
                    yield events
                    events.clear()  # Or an idle stream would hold its last batch.


def _token(record: Record) -> str:
    return base64.urlsafe_b64encode(f"{record.updated}:{record.id}".encode()).decode()


def _read_token(token: str) -> tuple[int, str] | None:
    if not token:
        return None
    try:
        updated, task_id = base64.urlsafe_b64decode(token).decode().split(":")
        return min(abs(int(updated)), 2**62), task_id
    except ValueError:
        raise InvalidParams("pageToken: not one that this server gave out") from None
