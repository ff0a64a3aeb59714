"""An in-process agent's strings and rich replies, added up to one reply with nothing guessed."""

import base64
import mimetypes
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import msgspec

from protocol import codec
from protocol.models import Part, is_prose
from supervisor.core.events import Reply
from supervisor.errors import CallError
from supervisor.team.notes import Notes
from supervisor.team.rich import Code, File, RichReply


class Pieces:
    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._parts: list[str | Part] = []
        self._named: list[Part] = []
        """The named extras, which come last."""
        self._notes = Notes()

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
        metadata, sources = self._notes.metadata, self._notes.sources.all()
        return Reply(text if text.strip() else "", parts, metadata, sources)

    def _add_rich(self, reply: RichReply) -> None:
        code = Code(reply.code) if isinstance(reply.code, str) else reply.code
        values = reply.data, code, *reply.images, *reply.files
        parts = [_part(value) for value in values if value is not None]
        named = [_named_part(name, value) for name, value in reply.artifacts.items()]
        sources = (
            {"source_documents": list(reply.source_documents)} if reply.source_documents else {}
        )
        metadata = _copy({**reply.metadata, **sources})
        self._size += len(codec.dumps([parts, named, metadata]))
        self._parts += parts
        self._named += named
        self._notes.add(metadata)


def _named_part(name: str, value: Any) -> Part:
    # A file name keeps a string apart from the reply's own text.
    part: Part = {"text": value, "filename": name} if isinstance(value, str) else _part(value)
    return {**part, "metadata": {"artifact_name": name}}


def _part(value: Any) -> Part:
    if isinstance(value, Code):
        return {"text": value.text, "mediaType": f"text/x-{value.language.lower()}"}
    if not isinstance(value, File):
        return {"data": _copy(value)}
    media = value.media_type or mimetypes.guess_type(value.name)[0] or "application/octet-stream"
    if value.url is not None:
        return {"url": value.url, "filename": value.name, "mediaType": media}
    raw = base64.b64encode(value.content or b"").decode()
    return {"raw": raw, "filename": value.name, "mediaType": media}


def _copy(value: Any) -> Any:
    """As JSON, sharing no object with the agent's own, which it may go on to change."""
    exact = (codec.ExactFloat,)
    plain = msgspec.to_builtins(codec.mend(value), builtin_types=exact, enc_hook=_builtin)
    return codec.loads(codec.dumps(plain))


def _builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
