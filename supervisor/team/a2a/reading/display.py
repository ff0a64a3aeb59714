"""What goes out live for one call: the difference between its text and what was shown."""

from protocol.codec import mend
from supervisor.core.events import Activity, Chunk, Replace
from supervisor.team.a2a.reading.speech import bytes_in

Kind = type[Chunk] | type[Replace] | type[Activity]


class Display:
    def __init__(self) -> None:
        self.size = 0
        self.last = ""
        """The last character shown."""
        self.activity = 0
        """The bytes of activity shown."""
        self._replaced = self._peak = 0
        self._shown: list[str] = []
        self._pending: list[tuple[Kind, list[str]]] = []
        self._half = ""

    def append(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self.size += len(text)
            self.last = text[-1]
            self._queue(Chunk, text)

    def become(self, text: str, final: bool) -> bool:
        """Show this text in place of what was shown. False if that has to wait.

        The journal holds every replacement whole, so together they may come to only a few times
        the text's size. An agent that rewrites more than that is shown less often.
        """
        shown = "".join(self._shown)
        self._peak = max(self._peak, len(text))
        if text.startswith(shown):
            self._shown = [shown]
            self.append(text[len(shown) :])
        elif self._replaced > 8 * self._peak + 2**20 and not final:
            return False
        else:
            self._replaced += len(text)
            self._shown, self.size, self.last = [text], len(text), text[-1:]
            self._pending = [item for item in self._pending if item[0] is Activity]
            self._pending.append((Replace, [text]))
            self._half = ""
        return True

    def aside(self, text: str) -> None:
        if text:
            self.activity += bytes_in(text)
            self._queue(Activity, text)

    def drain(self, final: bool) -> list[tuple[Kind, str]]:
        """Everything since the last drain, with neighbouring chunks joined."""
        if final and self._half:
            self._queue(Chunk, "")
        drained = []
        for kind, pieces in self._pending:
            text = "".join(pieces)
            if kind is not Activity:
                text, self._half = self._half + text, ""
                # JavaScript agents cut emoji in two. The first half waits for the second.
                if "\ud800" <= text[-1:] <= "\udbff":
                    if final:
                        self._shown = ["".join(self._shown)[:-1], mend(text[-1])]
                    else:
                        text, self._half = text[:-1], text[-1]
            if text or kind is Replace:
                drained.append((kind, text if text.isascii() else mend(text)))
        self._pending.clear()
        return drained

    def _queue(self, kind: Kind, text: str) -> None:
        if self._pending and self._pending[-1][0] is kind:
            self._pending[-1][1].append(text)
        else:
            self._pending.append((kind, [text]))
