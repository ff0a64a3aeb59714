"""What a router knows of each agent, workflow and tool."""

from dataclasses import dataclass, replace
from itertools import zip_longest

MAX_TEXT = 1000
MAX_CARD = 20_000
MAX_TEAM = 200_000
"""The characters that are read of one text, of one card and of all the cards."""

_LEAST = 50  # What any text counts as, since each costs a turn of the embedding model.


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
    is_tool: bool = False
    """Its name is no more than words: "search" in a question does not call on a tool so named."""


def abridged(profile: Profile, team_size: int) -> Profile:
    """As much as a router reads. Every skill comes before any example, and they take turns."""
    left = min(MAX_CARD, MAX_TEAM // team_size)

    def take(text: str, least: int = _LEAST) -> str:
        nonlocal left
        taken = text[: max(0, min(MAX_TEXT, left))]
        left -= max(len(taken), least)
        return taken

    description, topics = take(profile.description), []
    for topic in profile.topics:
        if left > 0:
            name, about = take(topic.name), take(topic.description, 0)
            topics.append(Topic(name, about, tuple(take(tag, 0) for tag in topic.tags[:50])))
    examples: list[list[str]] = [[] for _ in topics]
    given = (topic.examples[: MAX_CARD // _LEAST] for topic in profile.topics[: len(topics)])
    for turn in zip_longest(*given, fillvalue=""):
        for own, example in zip(examples, turn, strict=True):
            if example and left > 0:
                own.append(take(example))
    kept = (replace(t, examples=tuple(own)) for t, own in zip(topics, examples, strict=True))
    return replace(profile, title=profile.title[:100], description=description, topics=(*kept,))
