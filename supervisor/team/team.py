"""A supervisor's agents: found by name, and kept up to date in the background."""

import contextlib
import hashlib
import re
import time
from collections.abc import AsyncIterator, Iterator

import anyio

from protocol.errors import InvalidParams
from protocol.models import Message, text_of
from supervisor.background import Background
from supervisor.core.caller import Caller
from supervisor.errors import SettingsError
from supervisor.settings.values import fold
from supervisor.team.member import Member

_FIRST_CARD = 3
"""Seconds from an agent's start in which questions wait for the first attempt at its card."""
_RETRY = 1.0
_CODE = re.compile(r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]*`", re.S)
_MENTION = re.compile(r"(?<![^\s(\[{,;\"'“‘，、。])@([\w-]{1,100}(?:\.[\w-]+)*)(?![\w/@-]|\.\w)")


class Team:
    def __init__(self, name: str, card_refresh: float) -> None:
        self.identity = _digest(name)
        """The same for each replica, and different for another supervisor: it reveals cycles."""
        self._card_refresh = card_refresh
        self._agents: list[Member] = []
        self._by_name: dict[str, Member] = {}
        self._first_attempts: dict[anyio.Event, float] = {}
        self._live: Background | None = None

    def __iter__(self) -> Iterator[Member]:
        return iter(self._agents)

    def add(self, agent: Member) -> None:
        if not agent.name.isprintable() or not fold(agent.name):
            raise SettingsError(f"{agent.name!r} cannot be an agent's name; use letters and digits")
        if agent.unnamed:
            agent.name = agent.alias = self._free(agent.name)
        if fold(agent.name) in self._by_name:
            raise SettingsError(f"two agents are named {agent.name!r}; rename one")
        self._agents.append(agent)
        self.identity = _digest(self.identity + agent.name + agent.address)
        self._by_name[fold(agent.name)] = agent
        self._start(agent)

    def get(self, name: str) -> Member | None:
        return self._by_name.get(fold(name))

    def open_to(self, caller: Caller) -> list[Member]:
        return [agent for agent in self._agents if agent.admits(caller)]

    def named_in(self, message: Message, caller: Caller) -> list[str]:
        """The agents that a message names, in its metadata or with `@`.

        Raises:
            InvalidParams: `metadata.agents` names one that is unknown, or not open to the caller.
        """
        listed = message.get("metadata", {}).get("agents")
        names = [listed] if isinstance(listed, str) else [] if listed is None else listed
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InvalidParams("message.metadata.agents must be a list of names")
        text = "" if names else text_of(message["parts"])
        mentions = _MENTION.findall(_CODE.sub("`", text)) if "@" in text else []
        found = []
        for name in names or mentions:
            if (agent := self.get(name)) and agent.admits(caller):
                found.append(agent.name)
            elif names:
                known = ", ".join(agent.name for agent in self.open_to(caller))
                raise InvalidParams(f"unknown agent {name[:100]!r}; known agents: {known}")
        return list(dict.fromkeys(found))

    @contextlib.asynccontextmanager
    async def connected(self, background: Background) -> AsyncIterator[None]:
        self._live = background
        try:
            for agent in self._agents:
                self._start(agent)
            yield
        finally:
            self._live = None
            self._first_attempts.clear()
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as group:
                    for agent in self._agents:
                        group.start_soon(agent.close)

    async def settled(self) -> None:
        """Wait, briefly, for the first attempt at each card."""
        for attempt, deadline in list(self._first_attempts.items()):
            with anyio.move_on_after(deadline - time.monotonic()):
                await attempt.wait()
            self._first_attempts.pop(attempt, None)

    def _start(self, agent: Member) -> None:
        if background := self._live:
            agent.start(background)
            attempt, earlier = anyio.Event(), next(reversed(self._first_attempts), None)
            self._first_attempts[attempt] = time.monotonic() + _FIRST_CARD
            background.spawn(self._keep_fresh, agent, attempt, earlier)

    async def _keep_fresh(
        self, agent: Member, attempt: anyio.Event, earlier: anyio.Event | None
    ) -> None:
        await agent.refresh()
        if earlier and agent.unnamed:  # Of two cards with one name, the first listed keeps it.
            with anyio.move_on_after(_FIRST_CARD - 1):
                await earlier.wait()
        while True:
            self._take_card_name(agent)
            attempt.set()
            due = time.monotonic() + self._card_refresh
            while time.monotonic() < due:
                await anyio.sleep(min(_RETRY, self._card_refresh))
                self._take_card_name(agent)
                if agent.problem:
                    break
            await agent.refresh()

    def _take_card_name(self, agent: Member) -> None:
        if agent.unnamed and agent.card:
            agent.unnamed = False
            name = re.sub(r"[^\w-]+", "_", agent.card.name).strip("_-").lower()[:60]
            if name and fold(name) != fold(agent.name):  # The old name goes on working.
                agent.name = self._free(name)
                self._by_name[fold(agent.name)] = agent

    def _free(self, name: str) -> str:
        names = (name, *(f"{name}_{number}" for number in range(2, len(self._by_name) + 3)))
        return next(name for name in names if fold(name) not in self._by_name)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
