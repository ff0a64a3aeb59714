"""An agent on the network. A question that may have arrived is never sent again."""

import asyncio
import contextlib
import re
import time
from urllib.parse import quote

import anyio
from yarl import URL

from protocol import client, errors
from protocol.cards import Card, Interface
from protocol.models import WAITING, Message, State
from supervisor import logs
from supervisor.agents import discovery
from supervisor.agents.agent import Agent, Link
from supervisor.agents.breaker import Breaker
from supervisor.agents.connection import Connection
from supervisor.agents.reader import ReplyReader
from supervisor.errors import CallError
from supervisor.progress import Caller
from supervisor.settings import AgentSettings, Limits

_RETRIES = (0.1, 0.3)
_LATE = 30
"""Seconds that a call which was given up may take to name its task, and so be cancelled."""
_NO_STREAMS = re.compile(r"streaming.*not supported|not support.*stream", re.I)


class RemoteAgent(Agent):
    options: AgentSettings

    def __init__(self, name: str, settings: AgentSettings, limits: Limits) -> None:
        url = URL(settings.url)
        super().__init__(name or f"{url.host}-{url.port}", settings)
        self.unnamed = not name
        """It takes the name on its card, once that is known."""
        self.forwards = frozenset(header.lower() for header in settings.forward_headers)
        self.connection = Connection(self.name, settings)
        self.breaker = Breaker()
        self._limits = client.Limits(limits.event_size, limits.json_depth)
        self._ways: list[Interface] = []
        self._streams = True
        if settings.card:
            self._adopt(discovery.card_from_file(self.name, settings.card))

    @property
    def way(self) -> Interface:
        return self._ways[0]

    async def refresh(self) -> None:
        """Read the card again, and so learn whether the agent is up."""
        if self.options.card:
            return
        try:
            self._adopt(await discovery.fetch_card(self.connection, self.options))
        except errors.A2AError as error:
            if self.options.endpoint and isinstance(error, errors.MethodNotFound):
                self._adopt(Card())
            else:
                problem = self.connection.redact(str(error))
                if not self.problem:
                    logs.warning("Agent is down; will keep trying", agent=self.name, error=problem)
                self.problem = problem
                return
        if self.problem:
            logs.info("Agent is back", agent=self.name)
            self.breaker.reset()
        self.problem = ""

    async def ask(self, link: Link, message: Message | None) -> None:
        is_new, began = not link.reader.task_id, time.monotonic()
        if is_new and not self.breaker.admits():
            why = self.problem or "it keeps failing"
            raise CallError(f"skipped after repeated failures: {why}")
        try:
            if self.card is None:
                await self.refresh()
            if self.card is None and is_new:
                raise errors.Unreachable(self.problem)
            if message:
                await self._converse(link, message)
            if not link.reader.done:
                await self._follow(link)
        except errors.A2AError as error:
            reason = self.redact(link, str(error))
            if isinstance(error, errors.LinkError) or "HTTP 5" in reason[:6]:
                self.breaker.failed(began)
            if isinstance(error, errors.Unreachable):
                self.problem = reason
            raise CallError(reason) from None
        self.breaker.reset()
        self.problem = ""

    async def cancel(self, link: Link) -> None:
        if link.late:
            await link.late
        if not link.reader.task_id or self.card is None:
            return
        try:
            with anyio.fail_after(10):
                await self._client(link).cancel(link.reader.task_id)
        except (errors.A2AError, TimeoutError) as error:
            reason = self.redact(link, str(error)) or "no response"
            logs.warning("Agent did not cancel", agent=self.name, error=reason)

    async def watch(self, link: Link) -> bool:
        pause = 0.1
        while True:
            await anyio.sleep(pause := min(pause * 1.5, 5))
            if self.card is None:
                continue
            reader = ReplyReader()
            try:
                with anyio.fail_after(10), await self._client(link).get(link.reader.task_id) as got:
                    reader.take(await anext(got, []))
            except (errors.LinkError, errors.RateLimited, TimeoutError):
                continue
            except errors.A2AError:
                return False
            if reader.state != State.AUTH_REQUIRED:
                return True

    async def probe(self) -> None:
        """Check that the endpoint speaks A2A and takes our credentials, without starting work."""
        link = Link(ReplyReader(), Caller(), {})
        try:
            with anyio.fail_after(10), await self._client(link).get("a2a-supervisor-check"):
                pass
        except TimeoutError:
            raise CallError("no response within 10 s") from None
        except (errors.LinkError, errors.Refusal) as error:
            raise CallError(self.redact(link, str(error))) from None
        except errors.A2AError:
            pass  # Such as "task not found": it is there.

    def note_timeout(self) -> None:
        self.breaker.failed()

    def redact(self, link: Link, text: str) -> str:
        return self.connection.redact(text, link.headers.values())

    def _adopt(self, card: Card) -> None:
        if card != self.card:  # Otherwise keep what we have learnt of how it really behaves.
            self.card, self._streams, self.changed = card, card.streaming, time.time()
            self._ways = discovery.interfaces(self.options, card)

    def _client(self, link: Link, way: Interface | None = None) -> client.Client:
        headers = {key: value for key, value in link.headers.items() if key in self.forwards}
        if header := self.options.identity_header:
            headers[header.lower()] = quote(link.caller.id, safe="/:#@%|")
        headers |= link.trace
        return client.Client(self.connection.request, way or self.way, headers, self._limits)

    async def _converse(self, link: Link, message: Message) -> None:
        """Send, and read the response. What is left undone is for `_follow`."""
        for pause in (*_RETRIES, None):
            try:
                with await self._open(link, message) as events:
                    await self._read(link, events, replying="taskId" in message)
                return
            except (errors.LinkError, errors.RateLimited) as error:
                never_arrived = isinstance(error, errors.Unreachable | errors.RateLimited)
                if link.reader.task_id and not never_arrived:
                    return
                if pause is None or not (never_arrived or self.options.idempotent):
                    if never_arrived or str(error).startswith("HTTP"):
                        raise
                    raise errors.LinkError(f"outcome unknown: {error}") from None
                link.reader.restart()
                asked = error.retry_after if isinstance(error, errors.RateLimited) else None
                await anyio.sleep(min(asked or pause, 5))

    async def _open(self, link: Link, message: Message) -> client.Events:
        opening = asyncio.ensure_future(self._send(link, message))
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            # The question is on its way. Only the task id in the response lets us cancel it.
            link.late = asyncio.ensure_future(_learn_task_id(opening, link))
            raise

    async def _send(self, link: Link, message: Message) -> client.Events:
        """Send, trying another version, address or no stream only after a flat refusal."""
        first: errors.A2AError | None = None
        for stream in (True, False) if self._streams else (False,):
            for way in self._ways:
                try:
                    # A reply's task id is known, and waiting rules out a stale snapshot.
                    events = await self._client(link, way).send(
                        message, stream, "taskId" in message
                    )
                except (errors.MethodNotFound, errors.VersionNotSupported) as error:
                    first = first or error
                    continue
                except errors.A2AError as error:
                    refused = isinstance(error, errors.UnsupportedOperation)
                    if not (stream and (refused or _NO_STREAMS.search(str(error)))):
                        raise
                    first = first or error
                    break
                if way != self.way or stream != self._streams:
                    self._ways = [way, *(other for other in self._ways if other != way)]
                    self._streams = stream
                    about = {"version": way.version, "streaming": stream}
                    logs.warning("Agent differs from its card", agent=self.name, **about)
                return events
        assert first
        raise first

    async def _read(self, link: Link, events: client.Events, replying: bool = False) -> None:
        reader = link.reader
        async for batch in events:
            task = batch[0].get("task") if replying and not events.exhausted else None
            if task and task["status"]["state"] in WAITING:  # As it was before our reply.
                task["status"] = {"state": State.WORKING}
            replying, task = False, None
            reader.take(batch)
            link.on_read()
            if reader.done:
                break
        else:
            reader.end_of_stream()
        if not events.exhausted:
            # Reading to the end frees the connection for the next call, and some agents send
            # their Task after their final status. Others never close, so the wait is short.
            with (
                anyio.move_on_after(0.05 if reader.size else 1),
                contextlib.suppress(errors.A2AError),
            ):
                async for batch in events:
                    if reader.state not in WAITING:
                        reader.take(batch)
        link.on_read()

    async def _follow(self, link: Link) -> None:
        """Find the task again and stay with it: by subscribing if we can, else by polling."""
        reader = link.reader
        if not reader.task_id:
            raise errors.LinkError("outcome unknown: its stream ended with no task or final state")
        polls, subscribes = True, True
        pause, last_contact = 0.05, time.monotonic()
        while not reader.done:
            try:
                if self.card is None:
                    raise errors.Unreachable(self.problem)
                if polls:
                    await self._poll(link)
                    last_contact = time.monotonic()
                # A subscriber makes the official 0.3 SDK store each chunk twice in its task.
                harmless = self.way.version != "0.3" or not polls
                if subscribes and harmless and self._streams and not reader.done:
                    subscribes = await self._subscribe(link, reconcile=polls)
            except (errors.LinkError, errors.RateLimited) as error:
                if time.monotonic() - last_contact > self.options.reconnect:
                    raise errors.LinkError(f"outcome unknown: {error}") from None
            except errors.A2AError as error:
                polls, refusal = False, error
                pause = 0
            if not reader.done:
                if not polls and not (subscribes and self._streams):
                    raise errors.A2AError(f"outcome unknown: {refusal}")
                await anyio.sleep(pause := min(pause * 1.5 + 0.01, 2))

    async def _poll(self, link: Link) -> None:
        """Raises the first refusal, after trying each version: a restart forgets which works."""
        first: errors.A2AError | None = None
        for way in self._ways:
            try:
                with await self._client(link, way).get(link.reader.task_id) as events:
                    await self._read(link, events)
            except (errors.MethodNotFound, errors.VersionNotSupported) as error:
                first = first or error
            else:
                self._ways = [way, *(other for other in self._ways if other != way)]
                return
        assert first
        raise first

    async def _subscribe(self, link: Link, reconcile: bool) -> bool:
        """Follow the task's stream for as long as it lasts. False if it is of no use."""
        try:
            events = await self._client(link).subscribe(link.reader.task_id)
        except (errors.LinkError, errors.RateLimited):
            raise
        except errors.A2AError:
            return False
        with events:
            if not events.starts_with_task:
                return False  # What was sent while we were away would be missing.
            with contextlib.suppress(errors.LinkError):
                await self._read(link, events)
        if reconcile and link.reader.state == State.COMPLETED:
            # A server may drop or double an event between its snapshot and its stream.
            with anyio.move_on_after(2), contextlib.suppress(errors.A2AError):
                await self._poll(link)
        return True


async def _learn_task_id(opening: "asyncio.Future[client.Events]", link: Link) -> None:
    with contextlib.suppress(errors.A2AError, TimeoutError, RuntimeError):
        async with asyncio.timeout(_LATE):
            with await opening as events:
                link.reader.take(await anext(events, []))
