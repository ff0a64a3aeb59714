"""A run's events as A2A 1.0, in the format that `docs/wire.md` describes."""

import re

from protocol.errors import InvalidParams
from protocol.models import Json, State, Status, StatusUpdate, StreamResponse, Task
from supervisor.core import events as ev
from supervisor.core.history import Entry, Position
from supervisor.core.run import Run, status_of

EXTENSION = "urn:a2a-supervisor:progress:v1"

_NAMES: dict[type, str] = {ev.Chunk: "chunk", ev.Replace: "replace", ev.Activity: "activity"}


def render(run: Run, event: ev.Event, event_id: str) -> StreamResponse | None:
    """What an A2A client sees of an event, if anything."""
    about: Json
    text: str | None = None
    match event:
        case ev.Chunk() | ev.Replace() | ev.Activity():
            about = {"event": _NAMES[type(event)], "source_agent": event.agent, "call": event.call}
            text = event.text
        case ev.Draft():
            about = {"event": "draft", "restart": True} if event.restart else {"event": "draft"}
            text = event.text
        case ev.Planned():
            agents = list(dict.fromkeys(step.agent for step in event.steps))
            about = {"event": "plan", "agents": agents, "reason": event.reason}
        case ev.Started():
            about = {"event": "started", "source_agent": event.agent, "call": event.call}
        case ev.Ended():
            name = "failed" if event.reply is None else "completed"
            about = {"event": name, "source_agent": event.agent, "call": event.call}
            about["sub_agents_completed"] = event.sub_agents_completed
            if event.error:
                about["error"] = event.error
        case ev.Answered():
            return {
                "artifactUpdate": {
                    "taskId": run.id,
                    "contextId": run.context_id,
                    "artifact": event.artifact,
                    "lastChunk": True,
                }
            }
        case ev.Waiting() | ev.Replied() | ev.Resumed() | ev.Finished():
            about = {"source_agent": event.agent} if isinstance(event, ev.Waiting) else {}
            return _update(run, status_of(run.id, run.context_id, event), about)
        case _:
            return None
    status: Status = {"state": State.WORKING}
    if text is not None:
        status["message"] = {
            "messageId": f"{run.id}-{event_id}",
            "contextId": run.context_id,
            "taskId": run.id,
            "role": "ROLE_AGENT",
            "parts": [{"text": text}],
        }
    return _update(run, status, about)


def catch_up(entries: list[Entry]) -> list[ev.Event]:
    """What a late subscriber needs: each call's text, which calls have ended, and the draft."""
    texts: dict[tuple[str, str], list[str]] = {}
    ends: list[ev.Event] = []
    draft: list[str] = []
    for _, event in entries:
        match event:
            case ev.Started():
                texts[event.call, event.agent] = []
            case ev.Chunk():
                texts.setdefault((event.call, event.agent), []).append(event.text)
            case ev.Replace():
                texts[event.call, event.agent] = [event.text]
            case ev.Ended():
                ends.append(event)
            case ev.Draft():
                draft = [] if event.restart else draft
                draft.append(event.text)
    replaces = [ev.Replace("".join(pieces), *call) for call, pieces in texts.items()]
    return [*replaces, *ends, *([ev.Draft("".join(draft), restart=True)] if draft else [])]


def read_event_id(text: str) -> tuple[Position, int | None]:
    """An event id's position, and which event of a late subscriber's catch-up it is, if any."""
    found = re.fullmatch(r"0|(\d{1,9})-(\d{1,15})(?:-(\d{1,9}))?", text.strip(), re.ASCII)
    if not found:
        raise InvalidParams("Last-Event-ID must be the id of one of this task's events, or 0")
    return (int(found[1] or 0), int(found[2] or 0)), int(found[3]) if found[3] else None


def trimmed(task: Task, history_length: int | None) -> Task:
    if history_length is not None:
        history = task.pop("history", [])
        if history_length:
            task["history"] = history[-history_length:]
    return task


def _update(run: Run, status: Status, about: Json) -> StreamResponse:
    update: StatusUpdate = {"taskId": run.id, "contextId": run.context_id, "status": status}
    if about:
        update["metadata"] = about
    return {"statusUpdate": update}
