"""What an agent says about its reply: metadata, and the sources that it drew on."""

import hashlib
from typing import Generic, TypeVar

from protocol import codec
from protocol.models import Json

T = TypeVar("T")


class Distinct(Generic[T]):
    """JSON values in the order that they came, each once."""

    def __init__(self) -> None:
        self.size = 0
        self._values: dict[bytes, T] = {}

    def add(self, value: T) -> None:
        raw = codec.dumps(value)
        if (key := hashlib.sha256(raw).digest()) not in self._values:
            self._values[key] = value
            self.size += len(raw)

    def all(self) -> list[T]:
        return list(self._values.values())


class Notes:
    def __init__(self) -> None:
        self.metadata: Json = {}
        self.sources = Distinct[Json]()
        self._sizes: dict[str, int] = {}
        self.size = 0
        """The metadata's bytes."""

    def add(self, metadata: Json | None) -> None:
        for key, value in (metadata or {}).items():
            if key == "source_documents" and isinstance(value, list):
                for source in value:
                    self.sources.add(source if isinstance(source, dict) else {"source": source})
                continue
            if key not in self.metadata or self.metadata[key] != value:
                size = len(key) + len(codec.dumps(value))
                self.size += size - self._sizes.get(key, 0)
                self._sizes[key] = size
            self.metadata[key] = value
