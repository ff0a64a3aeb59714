"""What a run needs and no store may hold. After a crash, the user is asked for it again."""

from dataclasses import dataclass, field
from typing import Any

from protocol.models import Message
from supervisor.core.events import Wishes


@dataclass
class Unstored:
    headers: dict[str, str] = field(default_factory=dict)
    """The caller's own: the trace, and those that members get."""
    passwords: dict[str, Any] = field(default_factory=dict)
    """By their markers."""
    replies: dict[str, tuple[Message, Wishes | None]] = field(default_factory=dict)
    """The reply to a member's question, by call.

    It is here on purpose, though the journal has it too. After a crash we cannot tell whether it
    arrived, so we rejoin the member's task, and ask the user again if the member is still waiting.
    """
    forms: int = 0
    """The run's count of them when this was put aside."""

    def update(self, other: "Unstored") -> None:
        self.headers |= other.headers
        self.passwords |= other.passwords
        self.replies |= other.replies
