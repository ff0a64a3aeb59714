"""What a caller can do with tasks, whichever door they came in by and whichever replica answers."""

import contextlib
import hashlib
from collections.abc import AsyncGenerator, Collection, Mapping
from dataclasses import dataclass, field

import anyio

from protocol import codec, errors
from protocol.models import ACTIVE, TERMINAL, WAITING, Message, State, new_id
from supervisor.core import events as ev
from supervisor.core.caller import Caller
from supervisor.core.history import Entry, History
from supervisor.core.run import Run
from supervisor.runs import records
from supervisor.runs.calls import VIA, missing_credentials
from supervisor.runs.conversations import Conversations
from supervisor.runs.owner import Owner, Workplace
from supervisor.runs.push import Hook
from supervisor.runs.runner import Runner
from supervisor.settings.schema import Settings
from supervisor.stores.base import Lost, Position, Query, Record, unavailable

_TRACE = {"traceparent", "tracestate"}
_NO_SECRET = _TRACE | {
    "accept-language",
    "user-agent",
    "x-request-id",
    "x-correlation-id",
    "x-timezone",
}
"""Headers that may be stored. Any other that an agent gets is taken for a credential."""
_MAX_DEPTH = 16


@dataclass(frozen=True)
class Asker:
    caller: Caller
    headers: Mapping[str, str] = field(default_factory=dict)
    """The request's, by lower-case name."""


class Tasks:
    """To all but its caller and readers, a task is not found. Each method may raise `A2AError`."""

    def __init__(self, place: Workplace, settings: Settings) -> None:
        self.store, self.pusher, self.team = place.store, place.pusher, place.services.team
        self.runner = Runner(place, settings.retention)
        self.conversations = Conversations(self.store)
        self._settings = settings
        self._streams = place.services.telemetry.streams

    async def send(self, asker: Asker, message: Message, hook: Hook | None = None) -> History:
        """Start a task, or reply to one. Returns it as it stood once the message was stored."""
        if hook:
            self.pusher.check(hook)
        said = [message["messageId"], message.get("taskId"), message.get("contextId")]
        fingerprint = _digest(asker.caller.id, said, message["parts"])
        key = asker.headers.get("idempotency-key", "")
        key = key and _digest(asker.caller.id, key)
        task_id = message.get("taskId") or await self._waiting_in_context(asker, message, key)
        if not task_id:
            return await self._create(asker, message, fingerprint, key, hook)
        heard = ev.Replied(message=message, fingerprint=fingerprint, key=key)
        return await self._reply(asker, task_id, heard, hook)

    async def load(self, asker: Asker, task_id: str, as_reader: bool = False) -> History:
        """With `as_reader`, also a task that is shared with the asker: only to show it to them."""
        owner = self.runner.owner(task_id)
        entries = owner.journal.shown if owner else records.unpack(await self.store.read(task_id))
        if entries:
            run = (history := History.of(entries)).run
            whose = run.accepted.caller.id
            if whose == asker.caller.id or (
                as_reader and await self.conversations.admits(asker.caller, whose, run.context_id)
            ):
                return history
        raise errors.TaskNotFound(f"task {task_id[:100]!r} not found")

    async def search(self, asker: Asker, query: Query) -> tuple[list[Record], int]:
        """The asker's own tasks, or those of one conversation that is shared with them."""
        if query.caller != asker.caller.id:
            await self.conversations.open(asker.caller, query.caller, query.context_id)
        return await self.store.search(query)

    def watch(self, asker: Asker, history: History) -> AsyncGenerator[list[Entry], None]:
        """Follow a task to its end, or for a reader until they are taken away."""
        run, batches = history.run, self.follow(history, stop_at_question=False)
        if (whose := run.accepted.caller.id) == asker.caller.id:
            return batches
        return self.conversations.while_shared(asker.caller, whose, run.context_id, batches)

    async def follow(
        self, history: History, stop_at_question: bool
    ) -> AsyncGenerator[list[Entry], None]:
        """The events after a history, which is kept up to date as they pass.

        It ends with the task, or early if this server stops or the task is deleted.
        """
        run, after = history.run, history.entries[-1][0]
        stops = TERMINAL | WAITING if stop_at_question else TERMINAL
        self._streams.inc()
        try:
            while run.state not in stops:
                owner = self.runner.owner(run.id)
                source = owner.journal.follow(after) if owner else self._stored(run.id, after)
                async with contextlib.aclosing(source) as batches:
                    async for batch in batches:
                        for count, (_, event) in enumerate(batch, 1):
                            if isinstance(event, ev.Change):
                                run.apply(event)
                                if run.state in stops:
                                    yield batch[:count]
                                    return
                        after = batch[-1][0]
                        yield batch
                if self.runner.stopped or not (owner or await self._exists(run.id)):
                    return
        finally:
            self._streams.dec()

    async def cancel(self, asker: Asker, task_id: str) -> History:
        async with self.runner.lock(task_id):
            while True:
                run = (await self.load(asker, task_id)).run
                if run.state in TERMINAL:
                    raise errors.TaskNotCancelable(f"the task is already {run.state.label}")
                if owner := await self._own(asker, task_id, ACTIVE | WAITING):
                    owner.cancel("Canceled by the user.", self._kept(asker))
                    if await _committed(owner):
                        return History.of(owner.journal.shown)

    async def delete(self, asker: Asker, task_id: str) -> None:
        with contextlib.suppress(errors.TaskNotCancelable):
            await self.cancel(asker, task_id)
        await self.store.delete(task_id)

    async def delete_conversation(self, asker: Asker, context_id: str) -> None:
        query = Query(asker.caller.id, context_id, limit=100)
        found, _ = await self.store.search(query)
        if not (found and context_id):  # To a query, no id means every conversation.
            raise errors.TaskNotFound(f"conversation {context_id[:100]!r} not found")
        while found:
            for record in found:
                with contextlib.suppress(errors.TaskNotFound):
                    await self.delete(asker, record.id)
            found, _ = await self.store.search(query)

    async def latest(self, asker: Asker, context_id: str) -> Record | None:
        found, _ = await self.store.search(Query(asker.caller.id, context_id, limit=1))
        return found[0] if found else None

    async def _create(
        self, asker: Asker, message: Message, fingerprint: str, key: str, hook: Hook | None
    ) -> History:
        self._refuse_cycle(message)
        await self.team.settled()
        named = self.team.named_in(message, asker.caller)
        if len(named) > (limit := self._settings.limits.calls_per_run):
            raise errors.InvalidParams(f"{len(named)} agents are named, and the limit is {limit}")
        headers = self._kept(asker)
        accepted = ev.Accepted(
            message={
                **message,
                "taskId": new_id(),
                "contextId": message.get("contextId") or new_id(),
            },
            fingerprint=fingerprint,
            key=key,
            caller=asker.caller,
            named=named,
            headers={name: value for name, value in headers.items() if name in _NO_SECRET},
            credentials=sorted(headers.keys() - _NO_SECRET),
        )
        entries: list[Entry] = [((1, 1), accepted)]
        run = (history := History.of(entries)).run
        try:
            with self.runner.admitting(run), anyio.CancelScope(shield=True):
                if "contextId" in message:
                    run.earlier = await self.runner.conversation(run)
                batch = records.pack(entries)
                task_id = await self.store.create(records.record_of(run), batch, fingerprint, key)
                if task_id == run.id:
                    await self._hook(history, hook)
                    self.runner.start(history, 1, headers)
                    return History.of(entries)
        except errors.RateLimited:  # A repeat needs no room.
            if not (task_id := self.runner.working_on(fingerprint)):
                raise
        return _rejoin(await self.load(asker, task_id), accepted)

    async def _reply(
        self, asker: Asker, task_id: str, heard: ev.Replied, hook: Hook | None
    ) -> History:
        async with self.runner.lock(task_id):
            while True:
                run = (history := await self.load(asker, task_id)).run
                if heard.message.get("contextId", run.context_id) != run.context_id:
                    raise errors.InvalidParams("message.contextId is not that of the task")
                if _repeated(history, heard):
                    return _rejoin(history, heard)
                if run.state not in WAITING:
                    is_over = run.state in TERMINAL
                    advice = "leave out taskId for a new one" if is_over else "wait for it"
                    raise errors.UnsupportedOperation(f"the task is {run.state.label}; {advice}")
                self._require_credentials(asker, run)
                await self._hook(history, hook)
                with self.runner.admitting(run), anyio.CancelScope(shield=True):
                    if owner := await self._own(asker, task_id, WAITING):
                        heard.message |= {"taskId": run.id, "contextId": run.context_id}
                        owner.reply(heard, self._kept(asker))
                if owner and await _committed(owner):
                    return _rejoin(History.of(owner.journal.shown), heard)

    async def _own(self, asker: Asker, task_id: str, states: Collection[State]) -> Owner | None:
        """The task's owner, which we become, if it is still in one of `states`."""
        if owner := self.runner.owner(task_id):
            if owner.run.state in states:
                return owner
            await _committed(owner)  # Something else came first. Let it show.
            return None
        return await self.runner.claim(task_id, states, self._kept(asker))

    async def _waiting_in_context(self, asker: Asker, message: Message, key: str) -> str:
        if not (self._settings.resume_by_context and "contextId" in message):
            return ""
        if not (last := await self.latest(asker, message["contextId"])):
            return ""
        if last.state not in WAITING and key:
            history = await self.load(asker, last.id)
            return last.id if _repeated(history, ev.Replied(message=message, key=key)) else ""
        return last.id if last.state in WAITING else ""

    async def _hook(self, history: History, hook: Hook | None) -> None:
        if hook:
            hook.config["taskId"] = history.run.id
            await self.pusher.put(history.run, hook)

    async def _stored(self, task_id: str, after: Position) -> AsyncGenerator[list[Entry], None]:
        """Events from the store, until none comes for a moment or the run becomes ours."""
        while not (self.runner.owner(task_id) or self.runner.stopped):
            try:
                entries = records.unpack(await self.store.read(task_id, after, wait=True), after)
            except errors.Unavailable:
                await anyio.sleep(0.5)
                continue
            if not entries:
                return
            after = entries[-1][0]
            for start in range(0, len(entries), 200):
                yield entries[start : start + 200]

    async def _exists(self, task_id: str) -> bool:
        with contextlib.suppress(errors.Unavailable):
            return await self.store.exists(task_id)
        return True

    def _kept(self, asker: Asker) -> dict[str, str]:
        """The only headers that outlive the request: the trace, and those that agents get."""
        wanted = _TRACE.union(*(agent.forwards for agent in self.team))
        return {name: asker.headers[name] for name in wanted if name in asker.headers}

    def _require_credentials(self, asker: Asker, run: Run) -> None:
        call = run.calls[run.waiting.call] if run.waiting else None
        agent = self.team.get(call.agent) if call and call.paused and call.paused.asked else None
        if agent and (missing := missing_credentials(run, agent, asker.headers)):
            raise errors.InvalidParams(f"the reply needs the {missing} header, as the question had")

    def _refuse_cycle(self, message: Message) -> None:
        via = message.get("metadata", {}).get(VIA, [])
        if not isinstance(via, list):
            raise errors.InvalidParams(f"message.metadata.{VIA} must be a list")
        if self.team.identity in via or len(via) >= _MAX_DEPTH:
            name = self._settings.name
            raise errors.InvalidParams(
                f"a cycle of supervisors brought this question back to {name}"
            )


async def _committed(owner: Owner) -> bool:
    """Wait for an owner's changes to be stored. False if it lost the run first."""
    try:
        with anyio.fail_after(5):
            await owner.journal.commit()
    except Lost:
        return False
    except TimeoutError:
        raise unavailable("it is not taking writes") from None
    return True


def _repeated(history: History, heard: ev.Heard) -> bool:
    earlier = [event for _, event in history.entries if isinstance(event, ev.Heard)]
    still_working = history.run.state in ACTIVE and earlier[-1].fingerprint == heard.fingerprint
    return still_working or any(heard.key and event.key == heard.key for event in earlier)


def _rejoin(history: History, heard: ev.Heard) -> History:
    """A task as it stood at its last message, from where a repeat of that message sees it all."""
    said = [(n, e) for n, (_, e) in enumerate(history.entries) if isinstance(e, ev.Heard)]
    for _, event in said:
        same_key = heard.key and event.key == heard.key
        if same_key and event.message["parts"] != heard.message["parts"]:
            raise errors.InvalidParams("this Idempotency-Key was used for another message")
    return History.of(history.entries[: said[-1][0] + 1])


def _digest(*values: object) -> str:
    return hashlib.sha256(codec.dumps(values)).hexdigest()[:32]
