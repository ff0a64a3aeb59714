"""The configured router, kept in step with the team's cards."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, TypeVar

from anyio import to_thread

from supervisor.core.caller import Caller
from supervisor.core.run import Turn
from supervisor.errors import MissingExtra, SettingsError
from supervisor.planning.routing.profiles import Profile, Topic, abridged
from supervisor.planning.routing.router import Choice, Router
from supervisor.planning.routing.talk import agrees, asks, is_small_talk, leans_back
from supervisor.planning.routing.words import WordRouter
from supervisor.settings.schema import Settings
from supervisor.team.member import Member
from supervisor.team.team import Team

if TYPE_CHECKING:
    from supervisor.planning.routing.embeddings import Embedder


T = TypeVar("T")


@dataclass
class Route:
    choices: list[Choice] = field(default_factory=list)
    """Each is a member, a workflow or a `MEMBER.TOOL`."""
    explicit: list[str] = field(default_factory=list)
    """Those that fit as well, and that only a mention may call."""
    is_small_talk: bool = False
    is_judged: bool = False
    """The question decided the choices, and not just the settings or an outage."""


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
        return [a.name for a in agents if not (a.card or a.description or a.examples or a.tools)]

    async def route(self, question: str, caller: Caller, earlier: Sequence[Turn] = ()) -> Route:
        members = {agent.name: agent for agent in self._team.open_to(caller)}
        agents = [agent for agent in members.values() if not agent.procedure]
        names = [agent.name for agent in agents if not agent.options.explicit_only]
        last, judged = last_asked(earlier), []
        if self._kind != "all" and (len(agents) != 1 or len(members) > 1):
            judged = await self._judge(question, members, earlier)
        if self._kind == "all" or (len(agents) == 1 and not judged):
            why = "every agent is asked" if self._kind == "all" else "the only agent"
        elif not judged and is_small_talk(question):
            return Route(is_small_talk=True)
        else:  # With no card known, it is an outage and not a misfit.
            why = "no agent's card is known" if not judged and self.unknown(caller) == names else ""
        leans = bool(why and last.agents) and leans_back(question)
        choices = [Choice(name, why, question, leans) for name in names] if why else judged
        route = await self._settle(choices, members, f"{last.question}\n{question}")
        return replace(route, is_judged=not why)

    async def named(
        self, names: Sequence[str], question: str, earlier: Sequence[Turn] = ()
    ) -> list[Choice]:
        """Those that the user named. A member with tools gets the one that fits best."""
        leans, choices = bool(earlier) and leans_back(question), []
        for name in names:
            tool = (agent := self._team.get(name)) and await self._best_tool(agent, question)
            choices.append(Choice(tool or name, "named by the user", question, leans))
        return choices

    async def ranked(
        self, question: str, earlier: Sequence[Turn], among: Sequence[str]
    ) -> list[str]:
        """All of these names, the likeliest first. The last turn's take turns with the new."""
        texts, names = filter(None, (question, last_asked(earlier).question)), set(among)
        ranks = await self._ask(lambda router: [router.rank(text, names) for text in texts])
        return list(dict.fromkeys([*filter(None, chain(*zip_longest(*ranks))), *among]))

    async def _judge(
        self, question: str, members: dict[str, Member], earlier: Sequence[Turn]
    ) -> list[Choice]:
        last = last_asked(earlier)
        # A workflow acts, and would not know what a follow-up changes, so it needs its own subject.
        previous = [name for name in last.agents if name in members and not members[name].procedure]
        if previous and last is earlier[-1] and asks(last) and agrees(question):
            return [Choice(name, "agrees to its question", leans=True) for name in previous]
        among = {name for agent in members.values() for name in _names(agent)}
        choices = await self._ask(lambda router: router.choose(question, among, previous))
        if last.agents and not previous and choices and leans_back(choices[0].clause):
            return [replace(choice, leans=True) for choice in choices]
        return choices

    async def _best_tool(self, agent: Member, question: str) -> str | None:
        _, *tools = _names(agent)
        if len(tools) > 1:
            tools = await self._ask(lambda router: router.rank(question, tools))
        return next(iter(tools), None)

    async def _settle(
        self, choices: list[Choice], members: dict[str, Member], context: str
    ) -> Route:
        """Set aside what only a mention may call, and give each member with tools a tool."""
        owners = {name: agent for agent in members.values() for name in _names(agent)} | members
        route = Route()
        for choice in choices:
            agent = owners[choice.agent]
            if agent.options.explicit_only:
                route.explicit.append(choice.agent)
            elif not agent.tools or choice.agent not in members:
                route.choices.append(choice)
            elif not any(owners[c.agent] is agent for c in choices if c is not choice):
                tool = await self._best_tool(agent, choice.clause or context)
                route.choices.append(replace(choice, agent=tool or agent.name))
        return route

    async def _ask(self, work: Callable[[Router], T]) -> T:
        router = await self._current()
        return await to_thread.run_sync(work, router) if self._embedder else work(router)

    async def _current(self) -> Router:
        cards = [(agent.name, agent.card, agent.tools) for agent in self._team]
        if self._router is None or cards != self._built_from:
            async with self._building:
                if self._router is None or cards != self._built_from:
                    profiles = [profile for agent in self._team for profile in _profiles(agent)]
                    self._router = await to_thread.run_sync(self._build, profiles)
                    self._built_from = cards
        return self._router

    def _build(self, profiles: list[Profile]) -> Router:
        profiles = [abridged(profile, len(profiles)) for profile in profiles]
        if self._embedder is None:
            return WordRouter(profiles)
        from supervisor.planning.routing.embeddings import EmbeddingRouter

        return EmbeddingRouter(profiles, self._embedder)


def last_asked(earlier: Sequence[Turn]) -> Turn:
    """The turn that a follow-up leans on."""
    return next((turn for turn in reversed(earlier) if turn.agents), Turn())


def _names(agent: Member) -> list[str]:
    return [agent.name, *(f"{agent.name}.{tool}" for tool in agent.tools or ())]


def _profiles(agent: Member) -> Iterator[Profile]:
    card, options = agent.card, agent.options
    topics = [
        Topic(s.name, s.description, s.tags, s.examples) for s in (card.skills if card else ())
    ]
    if options.examples:
        topics.append(Topic(examples=tuple(options.examples)))
    yield Profile(agent.name, card.name if card else "", agent.description, tuple(topics))
    for name, tool in (agent.tools or {}).items():
        yield Profile(f"{agent.name}.{name}", name, tool.description, is_tool=True)


def _embedder(settings: Settings) -> "Embedder":
    try:
        from supervisor.planning.routing.embeddings import Embedder

        return Embedder(settings.embedding_model)
    except ImportError:
        raise MissingExtra('router = "embeddings"', "embeddings") from None
    except ValueError as error:
        raise SettingsError(f"embedding_model: {error}") from None
