"""What a router knows of each agent."""

from dataclasses import dataclass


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
