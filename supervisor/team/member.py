"""What the executor needs of an agent, wherever that agent runs."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from protocol.cards import Card
from protocol.models import Message
from supervisor.core.caller import Caller
from supervisor.settings.members import AgentOptions
from supervisor.team.a2a.reading.reader import ReplyReader


@dataclass(slots=True)
class Link:
    """The live side of one call."""

    reader: ReplyReader
    caller: Caller
    headers: Mapping[str, str]
    """The caller's own, by lower-case name. An agent forwards only those it is set to."""
    trace: Mapping[str, str] = field(default_factory=dict)
    ids: Mapping[str, str] = field(default_factory=dict)
    """Our own task's, for the log."""
    on_read: Callable[[], None] = lambda: None
    """To be called after each batch of events is fed to the reader."""
    reading: "asyncio.Task[None] | None" = None
    """Whatever may yet learn the call's task id, which a cancel needs."""


class Member(ABC):
    def __init__(self, name: str, options: AgentOptions) -> None:
        self.name = self.alias = name
        """`alias` never changes, though an unnamed agent's name does when its card comes."""
        self.options = options
        self.card: Card | None = None
        self.changed = time.time()
        """When its card last changed."""
        self.problem = ""
        """Why it is down, if it is."""
        self.forwards: frozenset[str] = frozenset()
        """The caller's headers that it gets, in lower case."""

    @property
    def description(self) -> str:
        return self.options.description or (self.card.description if self.card else "")

    @property
    def trouble(self) -> str:
        """Why a call to it would fail now, if we know of a reason."""
        return self.problem

    @property
    def examples(self) -> list[str]:
        skills = self.card.skills if self.card else ()
        return [*self.options.examples, *(text for skill in skills for text in skill.examples)]

    def admits(self, caller: Caller) -> bool:
        allow = self.options.allow
        return allow is None or caller.operator or caller.is_among(allow)

    @abstractmethod
    async def ask(self, link: Link, message: Message | None) -> None:
        """Send the message, or without one rejoin the task, and read until the reader is done.

        Raises:
            CallError: the call failed.
        """

    async def cancel(self, link: Link) -> None:  # noqa: B027 (cancelling `ask` may be enough)
        """Tell the agent to stop a call that we no longer read."""

    async def watch(self, link: Link) -> bool:
        """Wait while the agent's task needs authorisation. False if that cannot be watched."""
        return False

    def note_timeout(self) -> None:  # noqa: B027
        """Learn that a call ran out of time."""

    def redact(self, link: Link, text: str, shortest: int = 6) -> str:
        """Text from the agent, without any credentials of ours that it quotes."""
        return text
