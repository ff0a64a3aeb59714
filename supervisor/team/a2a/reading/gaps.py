"""Whether words went by while we were not listening.

A cut link, a restart and the wait between two polls each leave a gap. It closes when the agent
gives again what it has said, in its task or by restating it. Speech and artifacts close apart,
since many agents keep their artifacts and no history.
"""

from enum import IntEnum

from protocol.models import ACTIVE, Artifact, Message, Task, text_of
from supervisor.team.a2a.reading import tokens
from supervisor.team.a2a.reading.speech import Speech, Updates, is_telling


class Loss(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """The text's start or end may be missing, or its two sides only seem to meet."""
    SPLICE = 2
    """The text went on after a gap, and nothing shows that its two sides meet."""


class Transcript:
    """An agent's speech, across any gaps."""

    def __init__(self, updates: Updates, heard: str = "") -> None:
        self.speech = Speech(updates)
        self.loss = Loss.NONE
        self.last: Message | None = None
        self._updates = updates
        self._before: str | None = None
        """The text up to the gap, if there has been one."""
        self._is_loose = False
        """The next piece would be a splice."""
        self._previous = ""
        if heard:
            self.speech.add(heard)

    def add(self, piece: str) -> str | None:
        """As `Speech.add`."""
        if not self.loss:
            return self.speech.add(piece)
        if self._restates_all(piece):
            self.speech, self.loss = Speech(self._updates), Loss.NONE
            self.speech.add(piece)
            return None
        self._previous = piece
        self.loss = Loss.SPLICE if self._is_loose else self.loss
        return self.speech.add(piece)

    def cut(self) -> None:
        heard = str(self.speech)
        if not self.loss:
            self.loss, self._before, self._previous = Loss.POSSIBLE, heard, ""
        self._is_loose = bool(heard)

    def is_as_left(self, task: Task) -> bool:
        """Whether a task shows that its agent has said nothing since we last heard it."""
        current, history = task["status"].get("message"), task.get("history", [])
        if task["status"]["state"] not in ACTIVE:
            return False
        if current or self.speech.size:
            return self.is_last(current)
        return bool(history) and history[-1]["role"] == "ROLE_USER"

    def is_last(self, current: Message | None) -> bool:
        last = self.last
        if not (current and last and current["messageId"]):
            return False
        return (current["messageId"], current["parts"]) == (last["messageId"], last["parts"])

    def recall(self, kept: list[str], is_whole: bool, has_ended: bool) -> bool:
        """Take a task's history as the speech, if it holds what we heard. Returns whether it did.

        The history `is_whole` if it reaches back to the user's message.
        """
        recalled = Speech(self._updates)
        for piece in filter(None, kept):
            recalled.add(piece)
        text, heard = str(recalled), str(self.speech)
        known = heard if self._before is None else self._before
        # What was shown of a doubtful restatement, such as `10` of `1`, `10`, may not be its start.
        holds = known in text if is_whole and self.loss else text.startswith(known)
        if holds and len(text) >= len(heard) and (is_whole or known or not self.loss):
            self.speech, self.loss = recalled, Loss.NONE
            return True
        # It keeps only some of what it says.
        if self.loss and (has_ended or not heard) and text not in heard:
            self.speech = Speech(self._updates)
            self.speech.add(f"{heard}\n\n{text}" if heard else text)
        return False

    def resume(self, current: str) -> None:
        """Go on from a task's status, when its history did not help."""
        if current and str(self.speech).endswith(current):
            self._is_loose = False  # Probably our last piece, though one word may come twice.
        elif current:
            self.add(current)

    def _restates_all(self, piece: str) -> bool:
        if self._updates:
            return self._updates == "snapshots"
        before, previous = self._before or "", self._previous
        if not piece.startswith(before) or piece in (before, previous):
            return False
        has_previous = piece.startswith(previous) or piece.endswith(previous)
        return is_telling(before) or (is_telling(previous) and has_previous)


class ArtifactGap:
    """A gap in an agent's artifacts, from a cut until its task shows them."""

    def __init__(self, heard: str) -> None:
        self.heard = heard
        """Text from before a restart that nothing has accounted for. It may be an artifact's."""
        self.is_open = self._is_doubtful = False
        self._loose: set[str] = set()
        self._spliced: set[str] = set()

    def cut(self, held: list[Artifact]) -> None:
        self.is_open = True
        self._loose = {artifact["artifactId"] for artifact in held if artifact["parts"]}

    def shown(self, has_artifacts: bool, holds_new: bool) -> None:
        """Take note of a task. One that lacks what we hold does not keep its artifacts."""
        if has_artifacts:
            self.heard, self.is_open, self._is_doubtful = "", False, False
            self._loose, self._spliced = set(), set()
        elif self.is_open and holds_new:
            self._is_doubtful = True

    def update(self, key: str, is_known: bool, appends: bool) -> None:
        if not self.is_open:
            return
        if not appends:
            self._loose.discard(key)
            self._spliced.discard(key)
        elif key in self._loose or (self.heard and not is_known):
            self._spliced.add(key)
        elif not is_known:
            self._is_doubtful = True

    def loss(self, standing: list[Artifact], text: str) -> Loss:
        if not self.is_open:
            return Loss.NONE
        if any(a["artifactId"] in self._spliced and text_of(a["parts"], "") for a in standing):
            return Loss.SPLICE
        is_in_pieces = any(map(tokens.is_joined, standing)) or tokens.is_mid_sentence("", text)
        is_whole = text.startswith(self.heard) and not (self._is_doubtful or is_in_pieces)
        return Loss.NONE if is_whole else Loss.POSSIBLE
