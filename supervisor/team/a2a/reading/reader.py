"""The reply reader: one call's events go in, and live text and one reply come out. No I/O.

1. Echoes of the user are dropped. Thoughts, tool calls and error notes are activity.
2. A working status or a bare Message is speech, which adds up unless it restates itself.
3. Artifacts append or replace by id, and a snapshot replaces them all.
4. Artifacts outrank the closing message, which outranks speech. Text, data and files are ranked
   apart, so data in a status counts unless an artifact supplies data.
"""

from collections.abc import Iterable

from protocol import codec
from protocol.models import (
    ACTIVE,
    TERMINAL,
    WAITING,
    Artifact,
    Json,
    Message,
    Part,
    State,
    Status,
    StreamResponse,
    Task,
    is_prose,
    text_of,
)
from supervisor.core.events import Reply
from supervisor.team.a2a.reading import quirks, ranking
from supervisor.team.a2a.reading.display import Display, Kind
from supervisor.team.a2a.reading.speech import Speech


class ReplyReader:
    def __init__(self, task_id: str = "", earlier: Iterable[Artifact] = ()) -> None:
        """`task_id` and `earlier` carry on a call that was paused or taken over."""
        self.task_id = task_id
        self.context_id = ""
        self.state = State.WORKING
        self.closing: list[Part] = []
        """The message of the last state that was not working: a farewell, question or reason."""
        self.size = 0
        """About how many bytes the reply has cost us."""
        self.artifacts = {artifact["artifactId"]: artifact.copy() for artifact in earlier}
        self._made_before = ranking.joined_text(ranking.standing(self.artifacts.values()))
        self._speech, self._thoughts = Speech(), Speech()
        self._spoken: dict[bytes, Part] = {}
        self._last_spoken: Message | None = None
        self._metadata: Json = {}
        self._sources: dict[bytes, Json] = {}
        self._error = ""
        self._saw_task = self._saw_message = False
        self._display = Display()
        # Where the shown text ends: an artifact, the speech, or None if it must be worked out.
        self._tail: Artifact | Speech | None = None
        self._stale = bool(self.artifacts)
        self._behind = 0

    @property
    def done(self) -> bool:
        return self.state not in ACTIVE

    def take(self, batch: list[StreamResponse]) -> None:
        """Feed a batch and empty it, so that it is not held while the next one is awaited."""
        for event in batch:
            self.feed(event)
        batch.clear()

    def feed(self, event: StreamResponse) -> None:
        if update := event.get("artifactUpdate"):
            self._locate(update["taskId"], update["contextId"])
            self._artifact(update["artifact"], update.get("append", False))
        elif status := event.get("statusUpdate"):
            self._locate(status["taskId"], status["contextId"])
            self._status(status["status"], status.get("metadata", {}))
        elif task := event.get("task"):
            self._locate(task["id"], task["contextId"])
            self._snapshot(task)
        elif (message := event.get("message")) and message["role"] != "ROLE_USER":
            self.context_id = message.get("contextId") or self.context_id
            self._saw_message = True
            self._speak(message)

    def end_of_stream(self) -> None:
        """A bare Message is the whole reply only if no task ever appeared."""
        if self._saw_message and not self._saw_task:
            self._move({"state": State.COMPLETED})

    def restart(self) -> None:
        """Forget what was said, because the question is being sent again."""
        self._speech, self._spoken, self._stale = Speech(), {}, True

    def drain(self) -> list[tuple[Kind, str]]:
        """What to show for the events fed since the last drain."""
        # Text that grows in its middle must be sent whole each time. Once it is long, doing so
        # only as it grows by a sixteenth keeps the cost linear.
        due = self.done or 16 * self._behind + 4096 >= self._display.size
        if self._stale or (self._behind and due):
            text, self._tail = self._best_text()
            self._display.become(text)
            self._stale, self._behind = False, 0
        drained = self._display.drain(self.done)
        for _, text in drained:
            self.size += len(text)
        return drained

    def reply(self) -> Reply:
        text, _ = self._best_text()
        standing = ranking.standing(self.artifacts.values())
        sources = [
            [part for artifact in standing for part in ranking.whole_parts(artifact)],
            ranking.whole_parts({"artifactId": "", "parts": self._farewell()}),
            list(self._spoken.values()),
        ]
        parts = ranking.best_parts(text, sources)
        return Reply(codec.mend(text), parts, self._metadata, list(self._sources.values()))

    def reason(self) -> str:
        """Why the agent did not complete, in its own words."""
        return self._error or text_of(self.closing, " ").strip()

    def _locate(self, task_id: str, context_id: str) -> None:
        self._saw_task = True
        self.task_id = task_id or self.task_id
        self.context_id = context_id or self.context_id

    def _artifact(self, artifact: Artifact, append: bool) -> None:
        name, parts = artifact.get("name", ""), artifact["parts"]
        # CAIPE may give each chunk of its stream a new id.
        is_stream = name == quirks.STREAMED_NAME
        key = artifact["artifactId"]
        if is_stream and key not in self.artifacts:
            streams = (a for a in self.artifacts.values() if a.get("name") == name)
            if first := next(streams, None):
                key, append = first["artifactId"], True
        known = self.artifacts.get(key)
        name = name or (known.get("name", "") if known else "")
        if name == quirks.ERROR_NAME:
            self._error = text_of(parts, "") or "it reported an error"
            return
        aside = quirks.names_activity(name) or quirks.is_aside(artifact.get("metadata"))
        parts = self._sift(parts, aside, artifact.get("metadata"))
        if known and append:
            ranking.append(known["parts"], parts)
            self._grow(known, self._weigh(parts))
        elif parts or known or name:
            new: Artifact = {"artifactId": key, "parts": parts}
            self.artifacts[key] = new
            if name:
                new["name"] = name
            self._begin(new, self._weigh(parts), replaced=known is not None)

    def _begin(self, artifact: Artifact, text: str, replaced: bool) -> None:
        may_restate = artifact.get("name") in quirks.FINAL_NAMES
        may_restate = may_restate or 4 * len(text) >= self._display.size
        if replaced or may_restate or not isinstance(self._tail, dict):
            self._stale = True
        elif text and not (self._stale or self._behind):
            self._display.append(ranking.gap(self._display.last, text) + text)
            self._tail = artifact
        else:
            self._behind += len(text)

    def _grow(self, source: Artifact | Speech, text: str) -> None:
        if source is self._tail and not (self._stale or self._behind):
            self._display.append(text)
        elif isinstance(source, Speech) and isinstance(self._tail, dict):
            self.size += len(text)  # Outranked, so it changes nothing that is shown.
        elif isinstance(self._tail, dict):
            self._behind += len(text)
        else:
            self._stale = True

    def _status(self, status: Status, metadata: Json) -> None:
        message = status.get("message")
        if status["state"] not in ACTIVE:
            self._move(status)
        elif "event" in metadata and metadata.keys() & {"source_agent", "agents", "restart"}:
            self._relay(message, metadata)
        elif message:
            self._speak(message, quirks.is_aside(metadata))
        elif isinstance(tool := metadata.get("tool_name"), str):  # Agno
            self._display.aside(f"{tool}\n")
        if status["state"] in ACTIVE and self.state in WAITING:
            self.state = State.WORKING

    def _relay(self, message: Message | None, metadata: Json) -> None:
        """Another supervisor's progress: its first call is speech until its answer comes."""
        text = text_of(message["parts"], "") if message else ""
        if metadata.get("call") == "1" and metadata["event"] in ("chunk", "replace"):
            if metadata["event"] == "replace":
                self._speech, self._stale = Speech(), True
            self._say(text)
        elif metadata["event"] in ("started", "completed", "failed"):
            self._display.aside(f"{metadata.get('source_agent')} {metadata['event']}\n")

    def _move(self, status: Status) -> None:
        if self.state in TERMINAL:
            return
        self.state, self._stale = status["state"], True
        if self._error and self.state == State.COMPLETED:
            self.state = State.FAILED
        message = status.get("message")
        self.closing = message["parts"] if message and message["role"] != "ROLE_USER" else []
        if message and self.state == State.COMPLETED:
            self._note(message.get("metadata"))

    def _snapshot(self, task: Task) -> None:
        display, self._display = self._display, Display()  # Its activity has been shown before.
        size, status = self.size, task["status"]
        if task.get("artifacts"):
            self.artifacts = {}
        for number, artifact in enumerate(task.get("artifacts", ())):
            artifact["artifactId"] = artifact["artifactId"] or f"unnamed-{number}"
            self._artifact(artifact, append=True)
        current = status.get("message") if status["state"] in ACTIVE else None
        self._recall(task.get("history", []), current)
        self._display, self.size, self._stale = display, size, True
        if status["state"] not in ACTIVE:
            self._move(status)

    def _recall(self, history: list[Message], current: Message | None) -> None:
        """Take a snapshot's history as the speech, if it holds at least what we have heard."""
        asked = [n for n, message in enumerate(history, 1) if message["role"] == "ROLE_USER"]
        turn = history[max(asked, default=0) :]
        heard, last, self._speech = self._speech, self._last_spoken, Speech()
        for message in [*turn, current] if current and current not in turn else turn:
            self._speak(message)
        if not str(self._speech).startswith(str(heard)):
            self._speech, self._last_spoken = heard, last
            if current and current != last:
                self._speak(current)

    def _speak(self, message: Message, aside: bool = False) -> None:
        if message["role"] == "ROLE_USER":
            return
        self._last_spoken = message
        metadata = message.get("metadata")
        parts = self._sift(message["parts"], aside or quirks.is_aside(metadata), metadata)
        self._say(self._weigh(parts))
        for part in parts:
            if "data" in part and quirks.is_tool_step(part):
                self._sift([part], True, None)
            elif not is_prose(part):  # Speech restates its attachments too.
                self._spoken.setdefault(codec.dumps(part), part)

    def _say(self, text: str) -> None:
        if not text:
            return
        added = self._speech.add(text)
        if added is None:
            self._stale = True
        else:
            self._grow(self._speech, added)

    def _sift(self, parts: list[Part], aside: bool, metadata: Json | None) -> list[Part]:
        """Show what is activity, and return the rest."""
        if metadata and not aside:
            self._note(metadata)
        kept = []
        for part in parts:
            if not aside and not ("metadata" in part and quirks.is_aside(part["metadata"])):
                kept.append(part)
            elif text := part.get("text"):
                added = self._thoughts.add(text)
                self._display.aside(text if added is None else added)
            elif text is None:
                self._thoughts = Speech()
                self._display.aside(f"\n{quirks.describe(part)}\n")
        return kept

    def _weigh(self, parts: list[Part]) -> str:
        """Count the attachments toward the size, and return the text."""
        texts = []
        for part in parts:
            if is_prose(part):
                texts.append(part["text"])
            else:
                self.size += len(codec.dumps(part))
        return "".join(texts)

    def _note(self, metadata: Json | None) -> None:
        for key, value in (metadata or {}).items():
            if key != "source_documents" or not isinstance(value, list):
                self._metadata[key] = value
                continue
            for source in value:
                entry = source if isinstance(source, dict) else {"source": source}
                self._sources.setdefault(codec.dumps(entry), entry)

    def _farewell(self) -> list[Part]:
        closing = self.closing if self.state == State.COMPLETED else []
        return [part for part in closing if not quirks.is_aside(part.get("metadata"))]

    def _best_text(self) -> tuple[str, Artifact | Speech | None]:
        standing = ranking.standing(self.artifacts.values())
        made = ranking.joined_text(standing)
        if made.strip() and made != self._made_before:
            last = next(a for a in reversed(standing) if text_of(a["parts"], ""))
            return made, self.artifacts[last["artifactId"]]
        # What it made before it asked a question does not outrank what it says after the reply.
        made = made if made.strip() else ""
        for said, tail in (
            (text_of(self._farewell(), ""), None),
            (str(self._speech), self._speech),
        ):
            if said.strip():
                return (said if made in said else made + ranking.gap(made, said) + said), tail
        return made, None
