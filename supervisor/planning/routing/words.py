"""Routing by the words that a question shares with each agent's card."""

from collections.abc import Sequence

from supervisor.planning.routing.index import WordIndex
from supervisor.planning.routing.profiles import Profile
from supervisor.planning.routing.router import Router, Scores
from supervisor.planning.routing.text import Passage


class WordRouter(Router):
    bar = (0.025, 0.052)

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self.index = WordIndex(profiles)

    def score(self, passage: Passage, team: Sequence[str]) -> Scores:
        return self.index.score(passage, team)

    def explain(self, passage: Passage, agent: str) -> str:
        shared = self.index.shared(passage, agent)
        return f"matches {', '.join(shared[:4])}" if shared else "phrased like its examples"
