"""Between a run's events and what a store keeps of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from protocol import codec
from protocol.models import Task
from supervisor.core import events as ev
from supervisor.core.run import Run, Turn
from supervisor.stores.base import Batch, Position, Record

Entry = tuple[Position, ev.Event]


class Summary(msgspec.Struct):
    task: Task
    """Without its artifact."""
    turn: Turn


class History(NamedTuple):
    """A task's events so far, and the state that they add up to."""

    entries: list[Entry]
    run: Run

    @classmethod
    def of(cls, entries: list[Entry]) -> "History":
        return cls(entries, Run.of(event for _, event in entries))


def task_of(run: Run) -> Task:
    task: Task = {"id": run.id, "contextId": run.context_id, "status": run.status}
    task["history"] = list(run.history)
    if run.answer:
        task["artifacts"] = [run.answer.artifact]
    if metadata := run.metadata:
        task["metadata"] = metadata
    return task


def record_of(run: Run) -> Record:
    task = task_of(run)
    task.pop("artifacts", None)
    summary = codec.dumps(Summary(task, run.turn()))
    caller = run.accepted.caller.id
    return Record(run.id, caller, run.context_id, run.state, int(run.updated * 1e6), summary)


def summary_of(record: Record) -> Summary:
    return msgspec.convert(codec.loads(record.summary), Summary)


def pack(entries: Sequence[Entry]) -> Batch:
    return Batch(entries[-1][0], codec.dumps([event for _, event in entries]))


def unpack(batches: Iterable[Batch], after: Position = (0, 0)) -> list[Entry]:
    entries: list[Entry] = []
    for (epoch, last), stored in batches:
        events = ev.read_events(codec.loads(stored))
        numbered = enumerate(events, last - len(events) + 1)
        entries += [((epoch, n), event) for n, event in numbered if (epoch, n) > after]
    return entries
