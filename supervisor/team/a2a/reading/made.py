"""The artifacts that an agent has made, as they stand after its updates."""

from collections.abc import Iterable

from protocol import codec
from protocol.models import Artifact, Part, extend, is_prose
from supervisor.team.a2a.reading import quirks
from supervisor.team.a2a.reading.speech import bytes_in


class Made:
    def __init__(self, artifacts: Iterable[Artifact] = ()) -> None:
        self.size = 0
        """The bytes that they hold."""
        self._artifacts: dict[str, Artifact] = {}
        self._sizes: dict[str, int] = {}
        self._code: dict[str, list[str]] = {}
        """Chunks that go on an artifact's last part. Adding each at once would copy all of it."""
        self._stream = ""
        for artifact in artifacts:
            self.put(artifact["artifactId"], artifact.get("name", ""), list(artifact["parts"]))

    def all(self) -> list[Artifact]:
        for key in list(self._code):
            self._finish_code(key)
        return list(self._artifacts.values())

    def find(self, key: str, name: str) -> Artifact | None:
        """The artifact that an update is for. CAIPE may give each chunk of its stream a new id."""
        known = self._artifacts.get(key)
        return known or (
            self._artifacts.get(self._stream) if name == quirks.STREAMED_NAME else None
        )

    def put(self, key: str, name: str, parts: list[Part]) -> Artifact:
        """Begin an artifact, or replace it."""
        artifact: Artifact = {"artifactId": key, "parts": parts}
        if name:
            artifact["name"] = name
        if name == quirks.STREAMED_NAME and not self._stream:
            self._stream = key
        size = len(key) + len(name) + weigh(parts)
        self.size += size - self._sizes.get(key, 0)
        self._artifacts[key], self._sizes[key] = artifact, size
        self._code.pop(key, None)
        return artifact

    def append(self, artifact: Artifact, more: list[Part]) -> None:
        """Add an update's parts. Code goes on from where the last update left it."""
        key, parts = artifact["artifactId"], artifact["parts"]
        size = 0
        if parts and more and len(more[0]) > 1 and _is_same_code(parts[-1], more[0]):
            self._code.setdefault(key, []).append(more[0]["text"])
            size, more = bytes_in(more[0]["text"]), more[1:]
        if more and key in self._code:
            self._finish_code(key)
        extend(parts, more)
        size += weigh(more)
        self.size += size
        self._sizes[key] += size

    def _finish_code(self, key: str) -> None:
        parts = self._artifacts[key]["parts"]
        parts[-1] = {**parts[-1], "text": "".join([parts[-1]["text"], *self._code.pop(key)])}


def weigh(parts: list[Part]) -> int:
    size = 0
    for part in parts:
        is_bare = len(part) == 1 and "text" in part
        size += bytes_in(part["text"]) if is_bare else len(codec.dumps(part))
    return size


def _is_same_code(last: Part, first: Part) -> bool:
    is_code = "text" in last and "text" in first and not is_prose(first)
    return is_code and {**last, "text": ""} == {**first, "text": ""}
