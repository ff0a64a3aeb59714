"""Routing by the words that a question shares with each agent's card."""

import re
from collections.abc import Collection, Sequence

from supervisor.planning.router import Choice, Profile

_COMMON = {"a", "an", "and", "the", "for", "of", "in", "to", "is", "what", "about", "why", "me"}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold())} - _COMMON


class WordRouter:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._words = {p.name: _words(f"{p.name} {p.title} {p.description}") for p in profiles}
        for profile in profiles:
            for t in profile.topics:
                text = " ".join((t.name, t.description, *t.tags, *t.examples))
                self._words[profile.name] |= _words(text)

    def choose(
        self, question: str, among: Collection[str], previous: Sequence[str] = ()
    ) -> list[Choice]:
        chosen: dict[str, Choice] = {}
        for clause in re.split(r"[,;?]|\band\b", question[:2000]):
            words = _words(clause)
            shared = {a: words & known for a, known in self._words.items() if a in among}
            best = max(shared, key=lambda agent: len(shared[agent]), default=None)
            if best is not None and shared[best]:
                chosen.setdefault(best, Choice(best, f"matches {', '.join(sorted(shared[best]))}"))
        if not chosen and len(_words(question[:2000])) <= 2:
            return [Choice(a, "follows up the last turn") for a in previous if a in among]
        return list(chosen.values())
