"""Lists of tasks in SQLite, each read from an index."""

import sqlite3
from collections.abc import Collection

from protocol.models import State
from supervisor.stores.base import Query, Record

Db = sqlite3.Connection
COLUMNS = "id, caller, context_id, state, updated, summary"
_BEFORE = "(updated, id) < (:at, :id)"
_LATEST = "ORDER BY updated DESC, id DESC LIMIT :limit"


def search(db: Db, query: Query) -> tuple[list[Record], int]:
    page, count = _in_conversation(query) if query.context_id else _in_all(query)
    at, last_id = query.before or (2**62, "")
    values = {**query._asdict(), "at": at, "id": last_id}
    return _records(db.execute(f"{page} {_LATEST}", values)), int(
        db.execute(count, values).fetchone()[0]
    )


def _in_conversation(query: Query) -> tuple[str, str]:
    """Each turn asks this, so only numbers are sorted, and an index alone is counted if it can."""
    own = "FROM tasks INDEXED BY by_context WHERE caller = :caller AND context_id = :context_id"
    own += " AND updated >= :since" * bool(query.since) + " AND state = :state" * bool(query.state)
    numbers = f"SELECT n {own} AND {_BEFORE} {_LATEST}"
    return f"SELECT {COLUMNS} FROM tasks WHERE n IN ({numbers})", f"SELECT count(*) {own}"


def _in_all(query: Query) -> tuple[str, str]:
    """Each state's index range is already in order, and SQLite merges them."""
    states = [repr(state.value) for state in ([query.state] if query.state else State)]
    own = "FROM tasks INDEXED BY by_state WHERE caller = :caller AND updated >= :since"
    ranges = (f"SELECT {COLUMNS} {own} AND state = {state} AND {_BEFORE}" for state in states)
    count = f"count(*) {own}" if query.since else "total(tasks) FROM counts WHERE caller = :caller"
    return " UNION ALL ".join(ranges), f"SELECT {count} AND state IN ({', '.join(states)})"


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
