"""An agent on the network: its card, its health, and its calls."""

import asyncio
import time

import anyio
from yarl import URL

from protocol import client, errors
from protocol.cards import Card
from protocol.models import Message
from supervisor.core.caller import Caller
from supervisor.errors import CallError, NotDelivered
from supervisor.observe import logs
from supervisor.settings.members import AgentSettings
from supervisor.settings.schema import Limits
from supervisor.team.a2a import discovery, exchange
from supervisor.team.a2a.breaker import Breaker
from supervisor.team.a2a.connection import Connection
from supervisor.team.a2a.endpoint import Endpoint
from supervisor.team.a2a.reading.reader import ReplyReader
from supervisor.team.member import Link, Member


class A2AMember(Member):
    options: AgentSettings

    def __init__(self, name: str, settings: AgentSettings, limits: Limits) -> None:
        url = URL(settings.url)
        super().__init__(name or f"{url.host}-{url.port}", settings)
        self.unnamed = not name
        """It takes the name on its card, once that is known."""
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

    async def ask(self, link: Link, message: Message | None) -> None:
        is_new, began = not link.reader.task_id, time.monotonic()
        if is_new and not self.breaker.admits():
            raise CallError(f"skipped after repeated failures: {self.problem or 'see the log'}")
        link.reading = asyncio.current_task()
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

    async def cancel(self, link: Link) -> None:
        while link.reading and not link.reading.done():
            await asyncio.wait([link.reading])
        if not link.reader.task_id:
            return
        try:
            with anyio.fail_after(10):
                await (await self._reach(0)).cancel(link)
        except (errors.A2AError, NotDelivered, TimeoutError) as error:
            reason = self.redact(link, str(error)) or "no response"
            logs.warning("Agent did not cancel", **link.ids, agent=self.name, error=reason)

    async def watch(self, link: Link) -> bool:
        pause = 0.1
        try:
            while not self.endpoint or await exchange.needs_auth(self.endpoint, link):
                await anyio.sleep(pause := min(pause * 1.5, 5))
        except errors.A2AError:
            return False
        return True

    async def probe(self) -> Endpoint:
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

    def note_timeout(self) -> None:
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
