"""Choosing agents for a question from what their cards say, with no language model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Topic:
    """One thing an agent does: a skill of its card, or the examples in its settings."""

    name: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    """All that is known of what an agent is for."""

    name: str
    title: str = ""
    """The name on its card, which may differ from the name the team knows it by."""
    description: str = ""
    topics: tuple[Topic, ...] = ()


@dataclass(frozen=True)
class Choice:
    agent: str
    reason: str


class Router(Protocol):
    """Built from a team's profiles, and again whenever they change. Safe to share by threads."""

    def choose(
        self, question: str, among: Collection[str], previous: Sequence[str] = ()
    ) -> list[Choice]:
        """The agents that the question needs, in the order that it mentions their subjects.

        Only agents `among` may be chosen. `previous` answered the conversation's last turn.
        """
