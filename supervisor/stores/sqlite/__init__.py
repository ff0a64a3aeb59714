"""SQLite: the default store, for one server."""

from supervisor.stores.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
