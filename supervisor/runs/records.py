"""Between a run's events and what a store keeps of them."""

from collections.abc import Iterable, Sequence

import msgspec

from protocol import codec
from protocol.models import Task
from supervisor.core import events as ev
from supervisor.core.history import Entry as Entry
from supervisor.core.history import History as History
from supervisor.core.history import task_of as task_of
from supervisor.core.run import Run, Turn
from supervisor.stores.base import TITLE, Batch, Position, Record


class Summary(msgspec.Struct):
    task: Task
    """Without its artifact."""
    turn: Turn


def record_of(run: Run) -> Record:
    task = task_of(run)
    task.pop("artifacts", None)
    summary = codec.dumps(Summary(task, turn := run.turn()))
    caller, updated, title = run.accepted.caller.id, int(run.updated * 1e6), turn.question[:TITLE]
    return Record(run.id, caller, run.context_id, run.state, updated, summary, title=title)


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
