"""What a run needs of a member of the team, whatever its kind and wherever it runs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from protocol.cards import Card
from protocol.models import Artifact, Json, Part, State
from supervisor.background import Background
from supervisor.core import events as ev
from supervisor.core.caller import Caller
from supervisor.settings.members import AgentOptions


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    """The JSON Schema of its arguments."""
    read_only: bool = False
    idempotent: bool = False


@dataclass(slots=True)
class Request:
    """One call: a question, the user's reply to the member's question, or a call to rejoin."""

    id: str
    """The same if it is sent again."""
    parts: list[Part] | None
    """Without any, the member is to find `task_id` again, and send nothing."""
    caller: Caller = field(default_factory=Caller)
    attached: Mapping[str, list[Part]] = field(default_factory=dict)
    """Earlier results by name, which go after `parts`."""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    """The tool's, already checked against its schema."""
    metadata: Json = field(default_factory=dict)
    extensions: list[str] = field(default_factory=list)
    """Those that the caller asked for, which the member may or may not know."""
    output_modes: list[str] = field(default_factory=list)
    headers: Mapping[str, str] = field(default_factory=dict)
    """The caller's own, by lower-case name. A member forwards only those it is set to."""
    trace: Mapping[str, str] = field(default_factory=dict)
    ids: Mapping[str, str] = field(default_factory=dict)
    """Our own task's, for the log."""
    task_id: str = ""
    context_id: str = ""
    """The member's own ids, as it gave them to `Sink.attach` in this call or conversation."""
    pause: ev.Paused | None = None
    """The member's latest question in this call. Any `parts` are the reply to it."""
    heard: str = ""
    """For a call to rejoin, the text that the journal holds. Its last moment may be missing."""
    deadline: float = float("inf")
    """When the call will be cancelled, by `anyio.current_time`."""
    own: Any = None
    """The member's to use, between `call` and `cancel`."""

    @property
    def all_parts(self) -> list[Part]:
        return [*(self.parts or ()), *(part for own in self.attached.values() for part in own)]


class Sink(Protocol):
    """Where a member tells of a call as it goes."""

    def show(self, kind: type[ev.Chunk | ev.Replace | ev.Activity], text: str) -> None:
        """Each `call` starts from no text, and its chunks add up to its reply's text."""

    def attach(self, task_id: str, context_id: str) -> None:
        """Give the ids by which the call and its conversation can be found again."""


class Asks(NamedTuple):
    """The member has a question for the user. All of it comes back as `Request.pause`."""

    state: State
    asked: list[Part]
    shown: list[Part]
    artifacts: list[Artifact] = []


class Failure(NamedTuple):
    reason: str
    """For users to read, so it holds no secret."""
    rejected: bool = False
    undelivered: bool = False
    """The request cannot have arrived."""
    running: bool = False
    """The member may still be at work on it, and is to be told to stop."""
    quotes_data: bool = False
    """The reason may hold a value that a model is not to see."""


Outcome = ev.Reply | Asks | Failure


class Member(ABC):
    """A new kind needs only `call`, and a line in `kinds.py`."""

    def __init__(self, name: str, options: AgentOptions) -> None:
        self.name = self.alias = name
        """`alias` never changes, though an unnamed member's name does when its card comes."""
        self.unnamed = False
        """It takes the name on its card, once that is known."""
        self.options = options
        self.address = ""
        """Where its calls go, with no secret. An approval holds for this address alone."""
        self.card: Card | None = None
        self.changed = time.time()
        """When its card or its tools last changed."""
        self.problem = ""
        """Why it is down, if it is."""
        self.forwards: frozenset[str] = frozenset()
        """The caller's headers that it gets, in lower case."""
        self.tools: Mapping[str, Tool] | None = None
        """Those known so far. None for a member that takes questions instead."""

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
    async def call(self, request: Request, sink: Sink) -> Outcome:
        """Make one call. A timeout or a cancel arrives as anyio's cancellation."""

    async def cancel(self, request: Request) -> bool:
        """Stop a call that we no longer read. False if the member may still be working on it."""
        return True

    def start(self, background: Background) -> None:  # noqa: B027
        """Get ready for calls, without waiting. It may be started again after `close`."""

    async def close(self) -> None:  # noqa: B027
        pass

    async def refresh(self) -> None:  # noqa: B027
        """Learn its card or tools, and so its `problem`. The team calls this from time to time."""

    async def probe(self) -> list[str]:
        """Check that calls would reach it, and start no work. Returns notes for the operator.

        Raises:
            ProbeError: they would not.
        """
        return []

    async def watch(self, request: Request) -> bool:
        """Wait while the member's task needs authorisation. False if that cannot be watched."""
        return False

    def note_timeout(self, request: Request) -> None:  # noqa: B027
        """Learn that a call ran out of time."""
