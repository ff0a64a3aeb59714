"""Text that comes in pieces with nothing to say whether each one adds or repeats."""


class Speech:
    """Pieces add up, unless one restates what came before: all of it, or the current turn."""

    def __init__(self) -> None:
        self._earlier = ""
        self._turn: list[str] = []
        self._size = 0
        self._grown = False
        self._doubt = ""

    def __str__(self) -> str:
        return self._earlier + "".join(self._turn)

    def add(self, piece: str) -> str | None:
        """Take a piece. Returns what it added, or None if the earlier text changed as well."""
        doubt, self._doubt = self._doubt, ""
        if self._size and len(piece) >= self._size:
            turn = "".join(self._turn)
            several = len(self._turn) > 1 or self._grown
            if self._earlier and piece.startswith(self._earlier + turn):
                turn, self._earlier, several = self._earlier + turn, "", True
            if piece == turn and several:  # Two equal pieces alone are just two pieces.
                self._earlier, self._turn, self._size = self._earlier + turn, [], 0
                self._grown = False
                return ""
            if piece != turn and piece.startswith(turn):
                # "1" then "10" may be two pieces after all. The next one will tell.
                self._doubt = "" if several else turn
                self._turn, self._size, self._grown = [piece], len(piece), True
                return piece[len(turn) :]
        elif not self._size and self._earlier and piece.startswith(self._earlier):
            added, self._earlier = piece[len(self._earlier) :], ""
            self._turn, self._size, self._grown = [piece], len(piece), True
            return added
        if len(self._turn) > 2 and _builds_up(self._turn[-2], self._turn[-1], piece):
            # A note came first, and each piece since has held all the text after it.
            self._earlier += "".join(self._turn[:-2])
            self._turn, self._size, self._grown = [piece], len(piece), True
            return None
        if doubt:
            self._turn.insert(0, doubt)
        self._turn.append(piece)
        self._size += len(doubt) + len(piece)
        return None if doubt else piece


def _builds_up(first: str, second: str, third: str) -> bool:
    grows = len(first) < len(second) < len(third) and third.startswith(second)
    return grows and second.startswith(first) and bool(first.strip()) and " " in third.strip()
