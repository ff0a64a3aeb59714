"""An agent on the network: its card, its health, and its calls."""

import asyncio
import time
from functools import partial

import anyio
from yarl import URL

from protocol import client, errors
from protocol.cards import Card
from protocol.models import Message, State, is_prose
from supervisor.background import Background
from supervisor.core.caller import Caller
from supervisor.errors import CallError, NotDelivered, ProbeError
from supervisor.observe import logs
from supervisor.settings.members import AgentSettings
from supervisor.settings.schema import Limits
from supervisor.team.a2a import discovery, exchange
from supervisor.team.a2a.breaker import Breaker
from supervisor.team.a2a.connection import Connection, new_session
from supervisor.team.a2a.endpoint import Endpoint
from supervisor.team.a2a.link import Link
from supervisor.team.a2a.reading import quirks
from supervisor.team.a2a.reading.outcome import outcome_of
from supervisor.team.a2a.reading.reader import ReplyReader
from supervisor.team.call import Failure, Outcome, Request, Sink
from supervisor.team.member import Member

_ADVICE = {
    "HTTP 401": "set its headers or oauth",
    "HTTP 403": "set its headers or oauth",
    "HTTP 5": "see its log",
    "certificate": "set its ca",
    "card at": "correct its url, or set card and endpoint",
    "HTTP 40": "correct its url, or set endpoint",
    "OAuth": "correct its oauth settings",
}


class A2AMember(Member):
    options: AgentSettings

    def __init__(self, name: str, settings: AgentSettings, limits: Limits) -> None:
        url = URL(settings.url)
        super().__init__(name or f"{url.host}-{url.port}", settings)
        self.unnamed = not name
        self.address = str(url.with_user(None).with_query(None))
        if settings.endpoint:
            self.address += f" {URL(settings.endpoint).with_user(None).with_query(None)}"
        self._reply_size = limits.reply_size
        self.forwards = frozenset(header.lower() for header in settings.forward_headers)
        self.connection = Connection(self.name, settings)
        self.endpoint: Endpoint | None = None
        self.breaker = Breaker()
        self._limits = client.Limits(limits.event_size, limits.json_depth)
        if settings.card:
            self._adopt(discovery.card_from_file(self.name, settings.card))

    @property
    def trouble(self) -> str:
        return self.problem or ("its calls keep failing" if self.breaker.tripped else "")

    def start(self, background: Background) -> None:
        self.connection.session = new_session()

    async def close(self) -> None:
        await self.connection.session.close()

    async def refresh(self) -> None:
        """Read the card again, and so learn whether the agent is up."""
        if self.options.card:
            return
        try:
            self._adopt(await discovery.fetch_card(self.connection, self.options))
        except errors.A2AError as error:
            if not (self.options.endpoint and isinstance(error, errors.MethodNotFound)):
                problem = self.connection.redact(str(error))
                if not self.problem:
                    logs.warning("Agent is down; will keep trying", agent=self.name, error=problem)
                self.problem = problem
                return
            self._adopt(Card())
        if self.problem:
            logs.info("Agent is back", agent=self.name)
            self.breaker.reset()
        self.problem = ""

    async def call(self, request: Request, sink: Sink) -> Outcome:
        link = request.own = _link(request)
        link.on_read = partial(self._relay, link.reader, sink)
        outcome: Outcome
        try:
            await self._ask(link, _message(request))
            link.on_read()
            if link.reader.state == State.AUTH_REQUIRED:
                # It may quote the token that it refused. A short value may be part of an address.
                for part in filter(is_prose, link.reader.closing):
                    part["text"] = self.redact(link, part["text"], shortest=12)
            outcome = outcome_of(link.reader, self.name)
        except CallError as error:
            unsent = isinstance(error, NotDelivered)
            running = bool(link.reader.task_id) and not link.reader.done
            outcome = Failure(str(error), undelivered=unsent, running=running)
        if isinstance(outcome, Failure):
            return outcome._replace(reason=self.redact(link, outcome.reason))
        return outcome

    def _relay(self, reader: ReplyReader, sink: Sink) -> None:
        sink.attach(reader.task_id, reader.context_id)
        drained = reader.drain()
        if reader.size > self._reply_size:
            raise CallError(f"its reply is over the limit of {self._reply_size} bytes")
        for kind, text in drained:
            sink.show(kind, text)

    async def _ask(self, link: Link, message: Message | None) -> None:
        is_new, began = not link.reader.task_id, time.monotonic()
        if is_new and not self.breaker.admits():
            raise CallError(f"skipped after repeated failures: {self.problem or 'see the log'}")
        try:
            endpoint = await self._reach(0 if is_new else self.options.reconnect)
            if message:
                await exchange.send(endpoint, link, message, self.options.idempotent)
            if not link.reader.done:
                await exchange.follow(endpoint, link, self.options.reconnect)
        except NotDelivered as error:
            self.problem = self.redact(link, str(error))
            self._note_failure(began)
            raise
        except errors.A2AError as error:
            if isinstance(error, errors.LinkError) or str(error).startswith("HTTP 5"):
                self._note_failure(began)
            raise CallError(str(error)) from None
        self.breaker.reset()
        self.problem = ""

    async def cancel(self, request: Request) -> bool:
        link: Link = request.own or _link(request)
        while link.reading and not link.reading.done():
            await asyncio.wait([link.reading])
        if not link.reader.task_id:
            return False
        try:
            with anyio.fail_after(10):
                await (await self._reach(0)).cancel(link)
        except (errors.A2AError, NotDelivered, TimeoutError) as error:
            reason = self.redact(link, str(error)) or "no response"
            logs.warning("Agent did not cancel", **link.ids, agent=self.name, error=reason)
            return False
        return True

    async def watch(self, request: Request) -> bool:
        link, pause = _link(request), 0.1
        try:
            while not self.endpoint or await exchange.needs_auth(self.endpoint, link):
                await anyio.sleep(pause := min(pause * 1.5, 5))
        except errors.A2AError:
            return False
        return True

    async def probe(self) -> list[str]:
        try:
            endpoint = await self._probe()
        except CallError as error:
            known = (advice for sign, advice in _ADVICE.items() if sign in str(error))
            raise ProbeError(f"{error}; {next(known, 'start it, or correct its url')}") from None
        card, way = self.card or Card(), endpoint.way
        notes = [f"A2A {way.version} over {way.binding}"]
        notes.append("streams" if endpoint.streams else "is polled")
        notes += [
            f"requires the extension {uri}, which we do not speak"
            for uri in card.required_extensions
        ]
        return notes if self.examples else [*notes, "add examples to help the router"]

    async def _probe(self) -> Endpoint:
        """Check that it speaks A2A and takes our credentials, without starting any work."""
        link, endpoint = Link(ReplyReader(), Caller(), {}), await self._reach(0)
        try:
            with anyio.fail_after(10):
                (await endpoint.get(link, "a2a-supervisor-check")).close()
        except TimeoutError:
            raise CallError("no response within 10 s") from None
        except errors.A2AError as error:  # One such as "task not found" shows that it is there.
            is_rpc = endpoint.way.binding == "JSONRPC"
            faults = ("HTTP 5", "HTTP 404", "HTTP 405") if is_rpc else ("HTTP 5",)
            kinds = errors.LinkError, errors.Refusal, errors.InvalidAgentResponse
            if isinstance(error, kinds) or str(error).startswith(faults):
                raise CallError(self.redact(link, str(error))) from None
        return endpoint

    def note_timeout(self, request: Request) -> None:
        self._note_failure(time.monotonic())

    def _note_failure(self, began: float) -> None:
        was_tripped = self.breaker.tripped
        self.breaker.failed(began)
        if self.breaker.tripped and not was_tripped:
            logs.warning("Agent keeps failing; will skip it and probe", agent=self.name)

    def redact(self, link: Link, text: str, shortest: int = 6) -> str:
        return self.connection.redact(text, link.headers.values(), shortest)

    async def _reach(self, patience: float) -> Endpoint:
        give_up = time.monotonic() + patience
        while not self.endpoint:
            await self.refresh()
            if not self.endpoint:
                if time.monotonic() >= give_up:
                    raise NotDelivered(self.problem)
                await anyio.sleep(0.25)
        return self.endpoint

    def _adopt(self, card: Card) -> None:
        if card != self.card:  # Otherwise keep what we have learnt of how it really behaves.
            self.card, self.changed = card, time.time()
            self.endpoint = Endpoint(self, self.options, card, self.connection, self._limits)


def _link(request: Request) -> Link:
    reader = ReplyReader(request.task_id, request.pause.artifacts if request.pause else ())
    return Link(reader, request.caller, request.headers, request.trace, request.ids)


def _message(request: Request) -> Message | None:
    if request.parts is None:
        return None
    pause, parts = request.pause, request.all_parts
    message: Message = {
        "messageId": request.id,
        "role": "ROLE_USER",
        "parts": quirks.shape_reply(pause.asked, parts) if pause else parts,
        "metadata": request.metadata,
    }
    if request.task_id:
        message["taskId"] = request.task_id
    if request.context_id:
        message["contextId"] = request.context_id
    return message
