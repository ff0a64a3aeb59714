"""Feeds events to a reply reader, as its member would."""

import copy

from protocol.dialects import read_event
from supervisor.core import events as ev
from supervisor.team.a2a.reading.outcome import outcome_of
from supervisor.team.a2a.reading.reader import ReplyReader
from tests.support.agent import status

CUT = object()
"""The link breaks here."""


class Reading:
    def __init__(self, *events, **options):
        self.reader, self.live, self.shown = ReplyReader(**options), [], ""
        for event in events:
            if event is CUT:
                self.reader.cut()
            else:
                self.reader.feed(read_event(copy.deepcopy(event)))
                self._drain()
        self.reader.end_of_stream()
        self._drain()
        self.reply = self.reader.reply()

    def _drain(self):
        for kind, text in self.reader.drain():
            self.live.append((kind, text))
            self.shown = {ev.Chunk: self.shown + text, ev.Replace: text}.get(kind, self.shown)

    @property
    def outcome(self):
        return outcome_of(self.reader, "x")

    @property
    def activity(self):
        return "".join(text for kind, text in self.live if kind is ev.Activity)


def working(*texts):
    return [status("working", text) for text in texts]


def task(state, *history, artifacts=()):
    bodies = [item["artifactUpdate"]["artifact"] for item in artifacts]
    return {
        "task": {"id": "t", **state["statusUpdate"], "history": list(history), "artifacts": bodies}
    }
