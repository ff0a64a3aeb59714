"""How to reach one agent: what its card says, corrected by what it turns out to accept."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from protocol import errors
from protocol.cards import Card, Interface
from protocol.client import Client, Events, Limits
from protocol.models import Message
from supervisor.observe import logs
from supervisor.settings.members import AgentSettings
from supervisor.team.a2a import discovery
from supervisor.team.a2a.connection import Connection
from supervisor.team.a2a.link import Link
from supervisor.team.member import Member

# The 0.3 SDK gives this the code of an internal error. Nothing looser will do: an error that
# merely mentions streams may have come after the agent did its work.
_NO_STREAMS = re.compile(r"(HTTP \d+: )?streaming (is )?not supported( by th\w+ agent)?\.?", re.I)


class Endpoint:
    def __init__(
        self,
        agent: Member,
        settings: AgentSettings,
        card: Card,
        connection: Connection,
        limits: Limits,
    ) -> None:
        self.streams = card.streaming if settings.streaming is None else settings.streaming
        self._ways = discovery.interfaces(settings, card)
        self._agent, self._settings = agent, settings
        self._connection, self._limits = connection, limits

    @property
    def way(self) -> Interface:
        return self._ways[0]

    async def send(self, link: Link, message: Message) -> Events:
        """Send, trying another version, address or no stream only after a flat refusal."""
        wait = "taskId" in message  # The task id is known, and waiting rules out a stale snapshot.
        if self.streams:
            try:
                return await self._try_each(link, lambda client: client.send(message, True))
            except errors.A2AError as error:
                refused = isinstance(error, errors.UnsupportedOperation | errors.MethodNotFound)
                if not (refused or _NO_STREAMS.fullmatch(str(error))):
                    raise
        events = await self._try_each(link, lambda client: client.send(message, False, wait))
        if self.streams:
            self.streams = False
            logs.warning("Agent differs from its card", agent=self._agent.name, streaming=False)
        return events

    async def get(self, link: Link, task_id: str) -> Events:
        return await self._try_each(link, lambda client: client.get(task_id))

    async def subscribe(self, link: Link) -> Events:
        return await self._client(link, self.way).subscribe(link.reader.task_id)

    async def cancel(self, link: Link) -> None:
        (await self._try_each(link, lambda client: client.cancel(link.reader.task_id))).close()

    async def _try_each(self, link: Link, request: Callable[[Client], Awaitable[Events]]) -> Events:
        refusals = []
        for way in self._ways:
            try:
                events = await request(self._client(link, way))
            except (errors.MethodNotFound, errors.VersionNotSupported) as error:
                refusals.append(error)
                continue
            if way != self.way:
                self._ways = [way, *(other for other in self._ways if other != way)]
                logs.warning(
                    "Agent differs from its card", agent=self._agent.name, version=way.version
                )
            return events
        raise refusals[0]

    def _client(self, link: Link, way: Interface) -> Client:
        headers = {key: value for key, value in link.headers.items() if key in self._agent.forwards}
        if header := self._settings.identity_header:
            headers[header.lower()] = quote(link.caller.id, safe="/:#@%|")
        headers |= link.trace
        return Client(self._connection.request, way, headers, self._limits)
