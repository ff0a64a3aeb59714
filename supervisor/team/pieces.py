"""An in-process agent's strings and rich replies, added up to one reply with nothing guessed."""

from itertools import groupby
from typing import Any

from protocol import codec
from protocol.models import Json, Part, is_prose
from supervisor.core.events import Reply
from supervisor.errors import CallError
from supervisor.team.rich import RichReply, contents_of


class Pieces:
    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._parts: list[str | Part] = []
        self._named: list[Part] = []
        self._metadata: Json = {}
        self._sources: dict[bytes, Json] = {}

    def add(self, piece: object) -> str:
        """Returns the text that it added. Raises `CallError` for a wrong type, or too much."""
        if not isinstance(piece, str | RichReply):
            raise CallError(f"it gave a {type(piece).__name__}, not a str or a RichReply")
        text: str = codec.mend(str(piece if isinstance(piece, str) else piece.text))
        self._size += len(text)
        if text:
            self._parts.append(text)
        if isinstance(piece, RichReply):
            self._add_rich(piece)
        if self._size > self._limit:
            raise CallError(f"its reply is over the limit of {self._limit} bytes")
        return text

    def reply(self) -> Reply:
        parts: list[Part] = []
        for is_text, run in groupby(self._parts, lambda part: isinstance(part, str)):
            own: list[Any] = list(run)
            parts += [{"text": "".join(own)}] if is_text else own
        text = "".join(part["text"] for part in parts if is_prose(part))
        parts += self._named
        parts = [] if all(map(is_prose, parts)) else parts
        sources = list(self._sources.values())
        return Reply(text if text.strip() else "", parts, self._metadata, sources)

    def _add_rich(self, reply: RichReply) -> None:
        parts, named, metadata = contents = contents_of(reply)
        self._size += len(codec.dumps(contents))
        self._parts += parts
        self._named += named
        if isinstance(metadata.get("source_documents"), list):
            for source in metadata.pop("source_documents"):
                entry = source if isinstance(source, dict) else {"source": source}
                self._sources.setdefault(codec.dumps(entry), entry)
        self._metadata |= metadata
