"""The events that a run emits. Together they are its journal, and all that is stored of it.

Their names and fields are the stored format. A new field needs a default; any other change needs
a new format version and a migration.
"""

import time

import msgspec
from msgspec import Struct, field

from protocol.models import Artifact, Json, Message, Part, State
from supervisor.core.caller import Caller


class Reply(Struct, omit_defaults=True):
    """What one agent said in one call."""

    text: str = ""
    parts: list[Part] = []
    """Its text and its attachments, in order. Empty if there is only text."""
    metadata: Json = {}
    sources: list[Json] = []
    incomplete: bool = False
    """Its link was cut, and the agent could not give again what we may have missed."""


class Step(Struct, omit_defaults=True):
    """One line of a plan."""

    agent: str
    text: str | None = None
    """The model's wording. Without one, the agent gets the user's."""
    tool_call: str = ""


class Live(Struct, tag=True, omit_defaults=True, gc=False):
    """Shown at once and stored a moment later."""

    text: str


class Chunk(Live):
    call: str
    agent: str


class Replace(Live):
    call: str
    agent: str


class Activity(Live):
    call: str
    agent: str


class Draft(Live):
    restart: bool = False


class Change(Struct, tag=True, kw_only=True, omit_defaults=True):
    """A change of state: stored first, and only then shown."""

    at: float = field(default_factory=time.time)


class Heard(Change, kw_only=True):
    """A message from the user, with what tells a repeat of it."""

    message: Message
    fingerprint: str = ""
    key: str = ""


class Accepted(Heard, kw_only=True):
    caller: Caller
    named: list[str] = []
    headers: dict[str, str] = {}
    """Forwarded headers that are known to be no secret."""
    credentials: list[str] = []
    """The names of the others. Their values are never stored."""


class Replied(Heard, kw_only=True):
    """The user answered the task's question."""


class Planned(Change):
    steps: list[Step] = field(name="questions")
    reason: str
    by_model: bool = False
    response: str = ""
    """The model's turn as its library wrote it: some providers want their signatures back."""
    usage: dict[str, int] = {}
    fallback: str = ""
    unavailable: list[str] = []
    """Agents that the router knew nothing of, as their cards have never come."""


class Started(Change):
    call: str
    agent: str
    alias: str = ""
    """For an agent named by its card: what finds it after a restart, before the card comes."""


class Attached(Change):
    """The agent named its task, so the call can be found again."""

    call: str
    task_id: str
    context_id: str


class Paused(Change):
    call: str
    state: State
    asked: list[Part]
    """The agent's question as it sent it. Empty if we are the ones who need credentials."""
    shown: list[Part]
    artifacts: list[Artifact] = []
    """What it had produced before it asked."""


class Ended(Change):
    call: str
    agent: str
    sub_agents_completed: int
    reply: Reply | None = None
    error: str = ""
    rejected: bool = False


class Waiting(Change):
    """The task puts a paused call's question to the user."""

    call: str
    agent: str
    state: State
    parts: list[Part]


class Resumed(Change):
    """The agent that needed authorisation went on by itself."""


class Answered(Change):
    artifact: Artifact
    reworded: bool = False
    """The agents' own text is not in the artifact."""


class Finished(Change):
    state: State
    reason: str = ""


Event = (
    Chunk
    | Replace
    | Activity
    | Draft
    | Accepted
    | Replied
    | Planned
    | Started
    | Attached
    | Paused
    | Ended
    | Waiting
    | Resumed
    | Answered
    | Finished
)


def read_events(stored: object) -> list[Event]:
    return msgspec.convert(stored, list[Event])
