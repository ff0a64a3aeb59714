"""The fast path for the commonest frame of all: plain text appended to an artifact, in A2A 1.0.

A frame with anything more in it fails to decode here, and is read by `dialects` instead.
"""

import msgspec

from protocol.models import Artifact, StreamResponse, extend


class _Exact(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    pass


class _Text(_Exact):
    text: str


class _Artifact(_Exact):
    artifact_id: str
    parts: tuple[_Text]
    name: str = ""


class Chunk(_Exact):
    task_id: str
    context_id: str
    artifact: _Artifact
    append: bool
    last_chunk: bool = False

    def event(self) -> StreamResponse:
        own = self.artifact
        artifact: Artifact = {"artifactId": own.artifact_id, "parts": [{"text": own.parts[0].text}]}
        if own.name:
            artifact["name"] = own.name
        return {
            "artifactUpdate": {
                "taskId": self.task_id,
                "contextId": self.context_id,
                "artifact": artifact,
                "append": self.append,
            }
        }


class _Result(_Exact):
    artifact_update: Chunk


class _Frame(_Exact):
    jsonrpc: str
    id: int | str
    result: _Result


_decode = msgspec.json.Decoder(_Frame).decode


def read_chunk(frame: bytes) -> Chunk | None:
    try:
        return _decode(frame).result.artifact_update
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def join(earlier: StreamResponse, chunk: Chunk) -> bool:
    """Add a chunk to the event before it, if that has the same effect as an event of its own."""
    update, own = earlier.get("artifactUpdate"), chunk.artifact
    if not (update and chunk.append and update["artifact"]["artifactId"] == own.artifact_id):
        return False
    is_tagged = "metadata" in update or "metadata" in update["artifact"]
    if is_tagged or update["artifact"].get("name", "") != own.name:
        return False
    extend(update["artifact"]["parts"], [{"text": own.parts[0].text}])
    return True
