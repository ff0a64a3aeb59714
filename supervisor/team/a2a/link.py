"""The live side of one call to an A2A agent."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from supervisor.core.caller import Caller
from supervisor.team.a2a.reading.reader import ReplyReader


@dataclass(slots=True)
class Link:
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
