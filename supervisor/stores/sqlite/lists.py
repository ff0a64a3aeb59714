"""Lists of tasks in SQLite, each read from an index."""

import sqlite3
from collections.abc import Collection

from protocol.models import State
from supervisor.stores.base import Query, Record

Db = sqlite3.Connection
COLUMNS = "id, caller, context_id, state, updated, summary"


def search(db: Db, query: Query) -> tuple[list[Record], int]:
    states = [query.state] if query.state else list(State)
    index = "by_context" if query.context_id else "by_state"
    matching = f"FROM tasks INDEXED BY {index} WHERE caller = :caller AND updated >= :since"
    matching += " AND context_id = :context_id" if query.context_id else ""
    in_states = f"state IN ({', '.join(repr(state.value) for state in states)})"
    count = f"SELECT count(*) {matching} AND {in_states}"
    if not query.context_id and not query.since:
        count = f"SELECT total(tasks) FROM counts WHERE caller = :caller AND {in_states}"
    # With no context, each state's index range is already in order, and SQLite merges them.
    ranges = [in_states] if query.context_id else [f"state = '{state}'" for state in states]
    page = " UNION ALL ".join(
        f"SELECT {COLUMNS} {matching} AND {part} AND (updated, id) < (:at, :id)" for part in ranges
    )
    at, last_id = query.before or (2**62, "")
    values = {**query._asdict(), "at": at, "id": last_id}
    rows = db.execute(f"{page} ORDER BY updated DESC, id DESC LIMIT :limit", values)
    return _records(rows), int(db.execute(count, values).fetchone()[0])


def recent(db: Db, limit: int, before: tuple[int, str] | None, context_id: str) -> list[Record]:
    within = "context_id = ?" if context_id else "'' = ?"
    page = f"{within} AND (updated, id) < (?, ?) ORDER BY updated DESC, id DESC LIMIT ?"
    values = context_id, *(before or (2**62, "")), limit
    return _records(db.execute(f"SELECT {COLUMNS} FROM tasks WHERE {page}", values))


def inbox(db: Db, names: Collection[str], limit: int) -> list[Record]:
    theirs = f"SELECT task FROM inbox WHERE name IN ({', '.join('?' * len(names))})"
    page = f"SELECT {COLUMNS} FROM tasks WHERE n IN ({theirs}) ORDER BY +updated, id LIMIT ?"
    return _records(db.execute(page, (*names, limit)))


def _records(rows: sqlite3.Cursor) -> list[Record]:
    return [Record(row[0], row[1], row[2], State(row[3]), row[4], row[5]) for row in rows]
