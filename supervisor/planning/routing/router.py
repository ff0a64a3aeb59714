"""Choosing agents from what their cards say. Routers score differently, and share these rules."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from supervisor.planning.routing.index import WordIndex
from supervisor.planning.routing.text import Passage, read

Scores = Mapping[str, float]
Parts = Sequence[tuple[Passage, Scores]]


@dataclass(frozen=True)
class Bars:
    """What an agent must score, on one router's scale."""

    fit: float
    """To be chosen for the whole question. Half of it to be considered for a clause."""
    request: float
    """To be added for a clause that is a request, beyond what the chosen agents score there."""
    fragment: float
    """The same for any other clause."""
    crowd: float
    """How fast the last two rise with the team's size, as a match by chance grows likelier."""
    rival: float
    """The share of the chosen agents' score that counts against a newcomer."""


@dataclass(frozen=True)
class Choice:
    agent: str
    reason: str


class Router(ABC):
    """Built from a team's profiles, and again whenever they change. Safe to share by threads."""

    bars: Bars
    index: WordIndex

    @abstractmethod
    def score(self, passage: Passage, team: Sequence[str]) -> Scores: ...

    @abstractmethod
    def explain(self, passage: Passage, agent: str) -> str: ...

    def is_new_subject(self, passage: Passage, agent: str, previous: Sequence[str]) -> bool:
        return self.index.is_new_subject(passage, agent, previous)

    def choose(
        self, question: str, among: Collection[str], previous: Sequence[str] = ()
    ) -> list[Choice]:
        """The agents that the question needs, in the order that it mentions their subjects.

        Only agents `among` may be chosen. `previous` answered the conversation's last turn.
        """
        team = [agent for agent in self.index.examples if agent in among]
        whole, clauses = read(question)
        parts = [(clause, self.score(clause, team)) for clause in clauses]
        named = self.index.named(whole).intersection(team)
        chosen = named.union(_select(self.score(whole, team), parts, len(team), self.bars))

        last = [agent for agent in dict.fromkeys(previous) if agent in team]
        if last and not named and whole.is_elliptical:
            moved_on = any(self.is_new_subject(whole, agent, last) for agent in chosen)
            if not moved_on:
                return [Choice(agent, "follows up on its last answer") for agent in last]

        placed = []
        for agent in chosen:
            number = _clause_of(agent, chosen - {agent}, parts)
            passage = clauses[number] if clauses and len(chosen) > 1 else whole
            offset = next(map(passage.words.index, self.index.shared(passage, agent)), 0)
            reason = "named in the question" if agent in named else self.explain(passage, agent)
            placed.append((number, offset, agent, reason))
        return [Choice(agent, reason) for _, _, agent, reason in sorted(placed)]


def _select(whole: Scores, parts: Parts, team_size: int, bars: Bars) -> list[str]:
    """The best agent for the whole question, and one more for each clause that it serves badly."""
    chosen = [agent for agent in _best(whole) if whole[agent] >= bars.fit]
    crowding = bars.crowd * math.log(max(team_size / 7, 1))
    claims = [
        (agent, scores, crowding + (bars.request if clause.is_request else bars.fragment))
        for clause, scores in parts
        for agent in _best(scores)
        if scores[agent] >= bars.fit / 2
    ]
    while leads := [
        (scores[agent] - bar - (bars.rival * _top(scores, chosen) if chosen else bars.fit), agent)
        for agent, scores, bar in claims
        if agent not in chosen
    ]:
        lead, agent = max(leads)
        if lead < 0:
            break
        chosen.append(agent)
    # A blend of two subjects can look like a third, which then is best for no clause.
    leaders = {a for _, scores in parts for a in _best({a: scores.get(a, 0) for a in chosen})}
    return [agent for agent in chosen if agent in leaders] or chosen


def _clause_of(agent: str, others: Collection[str], parts: Parts) -> int:
    """The number of the first clause that is clearly this agent's."""
    leads = [scores.get(agent, 0) - _top(scores, others) for _, scores in parts]
    best = max(leads, default=0)
    return next((i for i, lead in enumerate(leads) if lead >= min(best, best / 2)), 0)


def _best(scores: Scores) -> list[str]:
    return [max(scores, key=scores.__getitem__)] if scores else []


def _top(scores: Scores, agents: Collection[str]) -> float:
    return max((scores.get(agent, 0) for agent in agents), default=0)
