"""The configured router, kept in step with the team's cards."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anyio import to_thread

from supervisor.core.caller import Caller
from supervisor.errors import MissingExtra, SettingsError
from supervisor.planning.routing.profiles import Profile, Topic
from supervisor.planning.routing.router import Choice, Router
from supervisor.planning.routing.words import WordRouter
from supervisor.settings.schema import Settings
from supervisor.team.member import Member
from supervisor.team.team import Team

if TYPE_CHECKING:
    from supervisor.planning.routing.embeddings import Embedder


class Dispatcher:
    def __init__(self, team: Team, settings: Settings) -> None:
        self._team = team
        self._kind = settings.router
        self._embedder = _embedder(settings) if self._kind == "embeddings" else None
        self._router: Router | None = None
        self._built_from: object = None
        self._building = asyncio.Lock()

    def candidates(self, caller: Caller) -> list[Member]:
        """The agents that may be chosen for a caller who named none."""
        return [agent for agent in self._team.open_to(caller) if not agent.options.explicit_only]

    def unknown(self, caller: Caller) -> list[str]:
        """The candidates that have only a name to be chosen by."""
        agents = self.candidates(caller)
        return [a.name for a in agents if not (a.card or a.description or a.examples)]

    async def choose(self, question: str, caller: Caller, previous: Sequence[str]) -> list[Choice]:
        names = [agent.name for agent in self.candidates(caller)]
        if self._kind == "all" or len(self._team.open_to(caller)) == 1:
            why = "every agent is asked" if self._kind == "all" else "the only agent"
            return [Choice(name, why) for name in names]
        if not names:
            return []
        router = await self._current()
        if self._embedder:
            choices = await to_thread.run_sync(router.choose, question, names, previous)
        else:
            choices = router.choose(question, names, previous)
        if not choices and self.unknown(caller) == names:  # An outage, not a misfit.
            return [Choice(name, "no agent's card is known") for name in names]
        return choices

    async def _current(self) -> Router:
        cards = [(agent.name, agent.card) for agent in self._team]
        if self._router is None or cards != self._built_from:
            async with self._building:
                if self._router is None or cards != self._built_from:
                    profiles = [_profile(agent) for agent in self._team]
                    self._router = await to_thread.run_sync(self._build, profiles)
                    self._built_from = cards
        return self._router

    def _build(self, profiles: list[Profile]) -> Router:
        if self._embedder is None:
            return WordRouter(profiles)
        from supervisor.planning.routing.embeddings import EmbeddingRouter

        return EmbeddingRouter(profiles, self._embedder)


def _profile(agent: Member) -> Profile:
    card, options = agent.card, agent.options
    topics = [
        Topic(s.name, s.description, s.tags, s.examples) for s in (card.skills if card else ())
    ]
    if options.examples:
        topics.append(Topic(examples=tuple(options.examples)))
    return Profile(agent.name, card.name if card else "", agent.description, tuple(topics))


def _embedder(settings: Settings) -> "Embedder":
    try:
        from supervisor.planning.routing.embeddings import Embedder

        return Embedder(settings.embedding_model)
    except ImportError:
        raise MissingExtra('router = "embeddings"', "embeddings") from None
    except ValueError as error:
        raise SettingsError(f"embedding_model: {error}") from None
