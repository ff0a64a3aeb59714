"""`show`. It only reads, so it is safe beside a running server."""

import asyncio

from protocol.errors import TaskNotFound
from protocol.models import text_of, timestamp
from supervisor.cli.team import TeamFlags
from supervisor.cli.terminal import columns, one_line
from supervisor.core import events as ev
from supervisor.core.run import Run
from supervisor.runs import records
from supervisor.stores import store_at
from supervisor.stores.base import Store


def run(flags: TeamFlags, task_id: str | None) -> None:
    print(asyncio.run(_show(store_at(flags.settings().store, 1, guest=True), task_id)))


async def _show(store: Store, task_id: str | None) -> str:
    await store.open()
    try:
        return await (_timeline(store, task_id.strip()) if task_id else _recent(store))
    finally:
        await store.close()


async def _recent(store: Store) -> str:
    rows = [["task", "updated", "state", "caller", "agents", "question"]]
    for record in await store.recent(20):
        turn = records.summary_of(record).turn
        about = [timestamp(record.updated / 1e6)[:19] + "Z", record.state.label, record.caller]
        rows.append([record.id, *about, ",".join(turn.agents), one_line(turn.question)[:60]])
    return columns(rows) if rows[1:] else "No tasks yet."


async def _timeline(store: Store, task_id: str) -> str:
    if not (entries := records.unpack(await store.read(task_id))):
        raise TaskNotFound(f"task {task_id!r} not found; run `show` alone to list tasks")
    run = records.History.of(entries).run
    rows, epoch = [], 1
    for (own_epoch, _), event in entries:
        if isinstance(event, ev.Change) and (line := _describe(run, event)):
            when = f"{event.at - run.accepted.at:+.3f} s"
            if own_epoch > epoch and not isinstance(event, ev.Replied):
                rows.append(["", "taken over", f"epoch {own_epoch}"])
            epoch = own_epoch
            rows.append([when, *line])
    head = [
        ["task", run.id],
        ["conversation", run.context_id],
        ["caller", run.accepted.caller.id],
        ["state", run.state.label],
        ["began", timestamp(run.accepted.at)],
    ]
    return f"{columns(head)}\n\n{columns(rows)}"


def _describe(run: Run, event: ev.Change) -> tuple[str, str] | None:
    match event:
        case ev.Heard():
            name = "asked" if isinstance(event, ev.Accepted) else "replied"
            return name, text_of(event.message["parts"])[:200]
        case ev.Planned():
            agents = ", ".join(step.agent for step in event.steps) or "nobody"
            return "plan", f"{agents} ({'; '.join(filter(None, [event.reason, event.fallback]))})"
        case ev.Started():
            return "started", f"{event.agent}, call {event.call}"
        case ev.Ended():
            took = f"{event.agent}, call {event.call}, after {run.calls[event.call].duration:.3f} s"
            return ("completed", took) if event.reply else ("failed", f"{took}: {event.error}")
        case ev.Waiting():
            return event.state.label, f"{event.agent}: {text_of(event.parts)[:200]}"
        case ev.Answered():
            about = event.artifact["metadata"]
            return "answer", f"mode {about['mode']}, {about['sub_agents_completed']} agents"
        case ev.Finished():
            return "end", f"{event.state.label} {event.reason}"
    return None
