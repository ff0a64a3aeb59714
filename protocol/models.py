"""The A2A 1.0 data model, in its JSON shape. Every other dialect is translated to this one."""

import functools
import uuid
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]
Role = Literal["ROLE_USER", "ROLE_AGENT"]


class State(StrEnum):
    SUBMITTED = "TASK_STATE_SUBMITTED"
    WORKING = "TASK_STATE_WORKING"
    INPUT_REQUIRED = "TASK_STATE_INPUT_REQUIRED"
    AUTH_REQUIRED = "TASK_STATE_AUTH_REQUIRED"
    COMPLETED = "TASK_STATE_COMPLETED"
    FAILED = "TASK_STATE_FAILED"
    CANCELED = "TASK_STATE_CANCELED"
    REJECTED = "TASK_STATE_REJECTED"

    @property
    def label(self) -> str:
        """The name that people and A2A 0.3 use, such as `input-required`."""
        return self.name.lower().replace("_", "-")


ACTIVE = frozenset({State.SUBMITTED, State.WORKING})
WAITING = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})
TERMINAL = frozenset(State) - ACTIVE - WAITING


class Part(TypedDict, total=False):
    """Holds exactly one of `text`, `data`, `raw` (base64) and `url`."""

    text: str
    data: Any
    raw: str
    url: str
    filename: str
    mediaType: str
    metadata: Json


class Message(TypedDict):
    messageId: str
    role: Role
    parts: list[Part]
    contextId: NotRequired[str]
    taskId: NotRequired[str]
    metadata: NotRequired[Json]
    extensions: NotRequired[list[str]]
    referenceTaskIds: NotRequired[list[str]]


class Artifact(TypedDict):
    artifactId: str
    parts: list[Part]
    name: NotRequired[str]
    metadata: NotRequired[Json]


class Status(TypedDict):
    state: State
    message: NotRequired[Message]
    timestamp: NotRequired[str]


class Task(TypedDict):
    id: str
    contextId: str
    status: Status
    artifacts: NotRequired[list[Artifact]]
    history: NotRequired[list[Message]]
    metadata: NotRequired[Json]


class StatusUpdate(TypedDict):
    taskId: str
    contextId: str
    status: Status
    metadata: NotRequired[Json]


class ArtifactUpdate(TypedDict):
    taskId: str
    contextId: str
    artifact: Artifact
    append: NotRequired[bool]
    lastChunk: NotRequired[bool]
    metadata: NotRequired[Json]


class StreamResponse(TypedDict, total=False):
    """Holds exactly one of its keys."""

    task: Task
    message: Message
    statusUpdate: StatusUpdate
    artifactUpdate: ArtifactUpdate


class TaskPage(TypedDict):
    tasks: list[Task]
    nextPageToken: str
    pageSize: int
    totalSize: int


class PushConfig(TypedDict):
    id: str
    taskId: str
    url: str
    token: NotRequired[str]
    authentication: NotRequired[dict[str, str]]


def new_id() -> str:
    return str(uuid.uuid4())


def timestamp(seconds: float) -> str:
    """Each chunk has one, so the date is written once a second."""
    whole, micros = divmod(int(seconds) * 10**6 + round(seconds % 1 * 1e6), 10**6)
    return f"{_second(whole)}.{micros // 1000:03}Z"


@functools.lru_cache(maxsize=16)
def _second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:-6]


def media_type(part: Part) -> str:
    """A part's bare media type, or "". In 0.3, text and data carry it in their metadata."""
    declared = part.get("mediaType") or part.get("metadata", {}).get("mimeType")
    return declared.partition(";")[0].strip().lower() if isinstance(declared, str) else ""


def file_size(part: Part) -> int:
    """The bytes in a part's `raw`."""
    return len(part["raw"].rstrip("=")) * 3 // 4


def is_prose(part: Part) -> bool:
    """Whether a part is text for reading, as opposed to data, a file or code."""
    if "text" not in part or "filename" in part:
        return False
    return len(part) == 1 or media_type(part) in ("", "text", "text/plain", "text/markdown")


def is_plain_data(part: Part) -> bool:
    return "data" in part and media_type(part) in ("", "application/json")


def extend(parts: list[Part], more: list[Part]) -> None:
    """Append parts, packing bare text into blocks: a dict costs more than a token's text.

    The first part stays apart, so a reader can still tell that the text came in pieces.
    """
    for part in more:
        last = parts[-1] if len(parts) > 1 else {}
        is_bare = len(last) == len(part) == 1 and "text" in last and "text" in part
        if is_bare and len(last["text"]) < 1024:
            parts[-1] = {"text": last["text"] + part["text"]}
        else:
            parts.append(part)


def text_of(parts: list[Part], separator: str = "\n\n") -> str:
    return separator.join(part["text"] for part in parts if is_prose(part) and part["text"])
