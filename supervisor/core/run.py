"""The state of one run: a pure fold of its events, so any replica can rebuild it and go on."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from protocol.models import Json, Message, Part, State, Status, text_of, timestamp
from supervisor.core import events as ev

_TURN_SIZE = 4000


class Turn(Struct, omit_defaults=True):
    """What later runs of a conversation remember of this one."""

    question: str = ""
    answer: str = ""
    agents: list[str] = []
    contexts: dict[str, str] = {}
    """The `contextId` that each agent issued to the conversation."""


@dataclass(slots=True)
class Call:
    id: str
    agent: str
    step: ev.Step
    alias: str = ""
    task_id: str = ""
    context_id: str = ""
    started: float | None = None
    waited: float = 0
    """Seconds spent paused, which do not count against its timeout."""
    paused: ev.Paused | None = None
    last_pause: ev.Paused | None = None
    """The agent's latest question, even once it has been answered."""
    ended: ev.Ended | None = None

    @property
    def reply(self) -> ev.Reply | None:
        return self.ended.reply if self.ended else None

    @property
    def duration(self) -> float:
        return self.ended.at - self.started - self.waited if self.ended and self.started else 0


@dataclass(slots=True)
class Run:
    id: str
    context_id: str
    accepted: ev.Accepted
    status: Status
    updated: float
    history: list[Message]
    plans: list[ev.Planned] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    waiting: ev.Waiting | None = None
    answer: ev.Answered | None = None
    earlier: list[Turn] = field(default_factory=list)
    """The conversation before this run, oldest first. Its owner loads it."""

    @classmethod
    def of(cls, events: Iterable[ev.Event]) -> "Run":
        first, *rest = events
        assert isinstance(first, ev.Accepted)
        message = first.message
        status: Status = {"state": State.WORKING, "timestamp": timestamp(first.at)}
        run = cls(message["taskId"], message["contextId"], first, status, first.at, [message])
        for event in rest:
            if not isinstance(event, ev.Live):
                run.apply(event)
        return run

    @property
    def ids(self) -> dict[str, str]:
        """The fields of each log line about it."""
        return {"task_id": self.id, "context_id": self.context_id}

    @property
    def state(self) -> State:
        return self.status["state"]

    @property
    def question(self) -> str:
        return text_of(self.accepted.message["parts"], "\n")

    @property
    def replies(self) -> dict[str, list[ev.Reply]]:
        """Each agent that has answered, in plan order, with its replies."""
        replies: dict[str, list[ev.Reply]] = {call.agent: [] for call in self.calls.values()}
        for call in self.calls.values():
            if call.reply is not None:
                replies[call.agent].append(call.reply)
        return {agent: said for agent, said in replies.items() if said}

    @property
    def sub_agents_completed(self) -> int:
        return len(self.replies)

    @property
    def failures(self) -> dict[str, str]:
        ends = (call.ended for call in self.calls.values())
        return {end.agent: end.error for end in ends if end and end.reply is None}

    @property
    def contexts(self) -> dict[str, str]:
        contexts = {agent: id_ for turn in self.earlier for agent, id_ in turn.contexts.items()}
        return contexts | {c.agent: c.context_id for c in self.calls.values() if c.context_id}

    @property
    def metadata(self) -> Json:
        """The task's metadata: who is asking back, and any text that the answer does not hold."""
        if self.waiting:
            return {"source_agent": self.waiting.agent}
        if self.state == State.CANCELED or (self.answer and self.answer.reworded):
            replies = self.replies.items()
            return {"replies": {name: "\n\n".join(r.text for r in said) for name, said in replies}}
        return {}

    def turn(self) -> Turn:
        answer = text_of(self.answer.artifact["parts"]) if self.answer else ""
        agents = list(self.replies or dict.fromkeys(call.agent for call in self.calls.values()))
        return Turn(self.question[:_TURN_SIZE], answer[:_TURN_SIZE], agents, self.contexts)

    def apply(self, event: ev.Change) -> None:
        match event:
            case ev.Planned():
                self.plans.append(event)
                for step in event.steps:
                    number = str(len(self.calls) + 1)
                    self.calls[number] = Call(number, step.agent, step)
            case ev.Started():
                call = self.calls[event.call]
                call.started, call.alias = event.at, event.alias
            case ev.Attached():
                call = self.calls[event.call]
                call.task_id, call.context_id = event.task_id, event.context_id
            case ev.Paused():
                call = self.calls[event.call]
                call.paused = event
                call.last_pause = event if event.asked else call.last_pause
            case ev.Ended():
                self.calls[event.call].ended = event
            case ev.Answered():
                self.answer = event
            case ev.Waiting() | ev.Replied() | ev.Resumed() | ev.Finished():
                self._move(event)

    def _move(self, event: ev.Waiting | ev.Replied | ev.Resumed | ev.Finished) -> None:
        if self.waiting and isinstance(event, ev.Replied | ev.Resumed):
            self._unpause(self.calls[self.waiting.call], event.at)
        self.status = status_of(self.id, self.context_id, event)
        self.updated = event.at
        self.waiting = event if isinstance(event, ev.Waiting) else None
        if isinstance(event, ev.Replied):
            self.history.append(event.message)
        elif self.waiting:
            self.history.append(self.status["message"])

    def _unpause(self, answered: Call, now: float) -> None:
        for call in self.calls.values():
            # One message brings the credentials that every recovered call was waiting for.
            if call.paused and (call is answered or not call.paused.asked):
                call.waited += now - call.paused.at if call.started else 0
                call.paused = None


def status_of(
    task_id: str, context_id: str, event: ev.Waiting | ev.Replied | ev.Resumed | ev.Finished
) -> Status:
    state = event.state if isinstance(event, ev.Waiting | ev.Finished) else State.WORKING
    status: Status = {"state": state, "timestamp": timestamp(event.at)}
    parts: list[Part] = event.parts if isinstance(event, ev.Waiting) else []
    if isinstance(event, ev.Finished) and event.reason:
        parts = [{"text": event.reason}]
    if parts:
        status["message"] = {
            "messageId": f"{task_id}-{event.at:.6f}",
            "contextId": context_id,
            "taskId": task_id,
            "role": "ROLE_AGENT",
            "parts": parts,
        }
    return status
