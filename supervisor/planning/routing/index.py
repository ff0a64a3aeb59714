"""The words on a team's cards, weighted by how well each tells the agents apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

from supervisor.planning.routing import text
from supervisor.planning.routing.profiles import Profile
from supervisor.planning.routing.text import Passage

Vector = dict[str, float]

_STEMMERS = {name: SnowballStemmer(name) for name in ("english", "russian", "arabic")}
_UNKNOWN = 1.5  # A term on no card weighs most: it is a sign that the question is for nobody.
_CLAUSE_PADDING = 3  # Keeps a clause of one or two words from looking like a perfect match.
_MARGIN = 0.2
_LEARNING_RATE = 0.2
_MAX_LESSONS = 1000  # Bounds the time to build.


class WordIndex:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        cards = {profile.name: list(_samples(profile)) for profile in profiles}
        self.examples = {p.name: sum(len(t.examples) for t in p.topics) for p in profiles}
        self._known = {agent: set[str]().union(*samples) for agent, samples in cards.items()}
        self._subjects = {profile.name: _subjects(profile) for profile in profiles}
        # A name that another card uses may be meant as an ordinary word.
        self._names = {
            name: profile.name
            for profile in profiles
            for name in _spellings(profile)
            if not any(_stem(name) in self._known[a] for a in cards if a != profile.name)
        }
        size = max(len(cards), 8)  # Among a few agents, a word on two cards is still rare.
        spread = Counter(term for known in self._known.values() for term in known)
        self._rarity = {t: math.log(1 + size / n, 1 + size) ** 1.15 for t, n in spread.items()}
        self._weights: dict[str, Vector] = {term: {} for term in spread}
        lessons: list[tuple[str, Vector]] = []
        for agent, samples in cards.items():
            total: Vector = defaultdict(float)
            for sample in samples:
                lessons.append((agent, vector := _unit(self._weigh(sample))))
                for term, weight in vector.items():
                    total[term] += weight
            for term, weight in _unit({t: weight**0.8 for t, weight in total.items()}).items():
                self._weights[term][agent] = weight
        for agent, vector in lessons[:: len(lessons) // _MAX_LESSONS + 1]:
            self._separate(agent, vector)

    def score(self, passage: Passage, team: Sequence[str]) -> Vector:
        """About the cosine between the passage and each card that shares a term with it."""
        vector = self._weigh(_terms(passage.words))
        length = math.hypot(*vector.values(), _CLAUSE_PADDING * passage.is_clause)
        sums = self._multiply(vector)
        scores = {agent: sums[agent] / length for agent in team if agent in sums}
        if keys := {key for word in passage.content for key in _keys(word)}:
            # Phrasing alone ("what is the") is evidence only from a card with many examples.
            enough = 10 if passage.is_clause else 50
            for agent in scores:
                if self.examples[agent] < enough and keys.isdisjoint(self._known[agent]):
                    scores[agent] *= self.examples[agent] / enough
        return scores

    def shared(self, passage: Passage, agent: str) -> list[str]:
        """The passage's words that the agent's card has too, the most telling first."""
        known = self._known[agent]
        words = [w for w in dict.fromkeys(passage.content) if not known.isdisjoint(_keys(w))]
        return sorted(words, key=lambda word: -self._weights.get(_stem(word), {}).get(agent, 0))

    def named(self, passage: Passage) -> set[str]:
        words = passage.words
        runs = {"".join(words[i : i + n]) for i in range(len(words)) for n in (1, 2, 3)}
        return {self._names[run] for run in runs if run in self._names}

    def is_new_subject(self, passage: Passage, agent: str, previous: Collection[str]) -> bool:
        """Whether the passage has a word for what this agent does and the previous ones do not."""
        stems = self._subjects[agent].intersection(map(_stem, passage.subjects))
        return bool(stems.difference(*(self._subjects[other] for other in previous)))

    def _weigh(self, terms: Vector) -> Vector:
        return {term: weight * self._rarity.get(term, _UNKNOWN) for term, weight in terms.items()}

    def _multiply(self, vector: Vector) -> Vector:
        sums: Vector = defaultdict(float)
        for term, value in vector.items():
            if weights := self._weights.get(term):
                for agent, weight in weights.items():
                    sums[agent] += value * weight
        return sums

    def _separate(self, agent: str, vector: Vector) -> None:
        """A perceptron's step, for a sample that scarcely favours the card it came from."""
        sums = self._multiply(vector)
        own = sums.pop(agent, 0)
        rival = max(sums, key=sums.__getitem__, default="")
        step = _LEARNING_RATE * (_MARGIN - own + sums.get(rival, 0))
        if step > 0:
            for term, value in vector.items():
                weights = self._weights[term]
                weights[agent] += step * value
                if rival in weights:
                    weights[rival] = max(0, weights[rival] - step * value)


def _samples(profile: Profile) -> Iterator[Vector]:
    names = [*text.name_words(profile.name), *text.name_words(profile.title), *_spellings(profile)]
    # Small words show how a question is phrased, but in a description they say nothing.
    for words in (names, text.words(profile.description)):
        yield _terms(list(filter(text.is_content, words)))
    for topic in profile.topics:
        yield _terms(Passage(" ".join((topic.name, topic.description, *topic.tags))).content)
        yield from (_terms(text.words(example)) for example in topic.examples)


def _spellings(profile: Profile) -> list[str]:
    """The agent's names run together, so that "Argo CD", "argo_cd" and "ArgoCD" are one."""
    cuts = (text.name_words, text.words)
    names = ("".join(cut(name)) for name in (profile.name, profile.title) for cut in cuts)
    return [name for name in dict.fromkeys(names) if len(name) > 1 and text.is_content(name)]


def _subjects(profile: Profile) -> set[str]:
    """The stems that say what an agent is for, unlike a city that one example mentions."""
    said = [profile.description, *text.name_words(profile.name), *text.name_words(profile.title)]
    recurring: set[str] = set()
    for topic in profile.topics:
        said += (topic.name, topic.description, *topic.tags)
        uses = Counter(stem for example in topic.examples for stem in _stems(example))
        recurring.update(stem for stem, n in uses.items() if n >= max(2, len(topic.examples) / 2))
    return recurring | _stems(" ".join(said))


def _stems(sentence: str) -> set[str]:
    return set(map(_stem, Passage(sentence).content))


def _terms(words: list[str]) -> Vector:
    """Stems, exact forms and pairs; and prefixes, for what no stemmer here can read."""
    terms: Vector = {}
    for word in words:
        if text.is_content(word):
            stem, prefix = _keys(word)
            terms |= {stem: 1, f"={word}": 0.5, prefix: 0.5, f"{word[:4]}-": 0.5}
        else:
            terms[f"={word}"] = 1
    return terms | {f"{first} {second}": 0.6 for first, second in pairwise(map(_stem, words))}


def _keys(word: str) -> tuple[str, str]:
    """The terms by which a card can be said to have this word."""
    return _stem(word), f"{word[:6]}*"


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    cyrillic, arabic = "\u0400" <= word < "\u0500", "\u0600" <= word < "\u0700"
    language = "russian" if cyrillic else "arabic" if arabic else "english"
    return str(_STEMMERS[language].stem_word(word))


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}
