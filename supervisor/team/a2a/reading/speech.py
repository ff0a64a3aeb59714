"""Text that comes in pieces with nothing to say whether each one adds or repeats."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Updates = Literal["deltas", "snapshots"] | None
"""A member's `text_updates`: each piece adds, each piece restates, or we must judge."""


class Speech:
    """Pieces add up, unless one restates what came before: all of it, or the current turn.

    `2`, `0`, `20` may be a restatement or a year. So a restatement of so little that it could be
    chance counts only while the stream ends with one, or once a surer one bears it out.
    """

    def __init__(self, updates: Updates = None) -> None:
        self._updates = updates
        self._trusting = self._best = _Reading()
        """It takes every restatement for one."""
        self._wary: _Reading | None = None
        """It takes those since the last sure one for pieces like any other."""

    def __str__(self) -> str:
        return str(self._best)

    @property
    def size(self) -> int:
        return self._best.size

    def add(self, piece: str) -> str | None:
        """Take a piece. Returns what it added, or None if the earlier text changed as well."""
        size, trusting, wary, was = bytes_in(piece), self._trusting, self._wary, self._best
        if self._updates == "snapshots":
            self._best = _Reading(turn=[piece], size=size)
            return piece[len(str(was)) :] if piece.startswith(str(was)) else None
        is_too_short = size < trusting.turn_size and size <= len(trusting.turn[-1]) and not wary
        for reading in () if self._updates or is_too_short else (trusting, wary):
            if reading and (restated := reading.restated_by(piece, size)):
                self._trusting = self._best = restated.reading
                self._wary = None if restated.is_sure else (wary or trusting).append(piece, size)
                return restated.added if reading is was else None
        trusting.append(piece, size)
        self._best = wary.append(piece, size) if wary else trusting
        return piece if self._best is was else None


class _Restated(NamedTuple):
    reading: "_Reading"
    added: str | None
    is_sure: bool


@dataclass(slots=True)
class _Reading:
    """One way to read the pieces: turns that have ended, and then the current one."""

    ended: list[str] = field(default_factory=list)
    """Shared with the readings that grow out of this one, so only the first `turns` are ours."""
    turns: int = 0
    turn: list[str] = field(default_factory=list)
    size: int = 0
    turn_size: int = 0
    grown: bool = False
    """The turn began with a piece that restated the one before it."""

    def __str__(self) -> str:
        return "".join(self.ended[: self.turns] + self.turn)

    def append(self, piece: str, size: int) -> "_Reading":
        self.turn.append(piece)
        self.size += size
        self.turn_size += size
        return self

    def restated_by(self, piece: str, size: int) -> _Restated | None:
        """The reading in which this piece says again what came before, if there is one."""
        if self.turns and size >= self.size and piece.startswith(whole := str(self)):
            return _Reading()._go_on(whole, piece, size, several=True, grown=True)
        if 0 < self.turn_size <= size and piece.startswith(turn := "".join(self.turn)):
            several = len(self.turn) > 1 or self.grown
            if several or piece != turn:  # Two equal pieces alone are just two pieces.
                return self._go_on(turn, piece, size, several, self.grown)
        if len(self.turn) > 2 and _builds_up(self.turn[-2], self.turn[-1], piece):
            # A note came first, and each piece since has held all the text after it.
            reading = self._after("".join(self.turn[:-2])).append(piece, size)
            reading.grown = True
            return _Restated(reading, None, is_telling(self.turn[-1]))
        return None

    def _go_on(self, said: str, piece: str, size: int, several: bool, grown: bool) -> _Restated:
        if piece == said:
            return _Restated(self._after(said), "", several and is_telling(said))
        reading = _Reading(self.ended, self.turns, [], self.size - self.turn_size, grown=True)
        added = piece[len(said) :]
        return _Restated(reading.append(piece, size), added, grown and is_telling(said))

    def _after(self, turn: str) -> "_Reading":
        """The reading in which the current turn has ended as this text."""
        self.ended[self.turns :] = [turn]
        return _Reading(self.ended, self.turns + 1, [], self.size - self.turn_size + bytes_in(turn))


def is_telling(text: str) -> bool:
    """Whether text is too particular to come twice in a row by chance, as `20` or `ha ha` may."""
    return len(set(text[:200].split())) > 1 or len(set(text[:200])) >= 10


def bytes_in(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _builds_up(first: str, second: str, third: str) -> bool:
    grows = len(first) < len(second) < len(third) and third.startswith(second)
    return grows and second.startswith(first) and bool(first.strip()) and " " in third.strip()
