"""The old home of `core.wire`, until its last importer has moved."""

from supervisor.core.wire import EXTENSION, catch_up, read_event_id, render, trimmed

__all__ = ["EXTENSION", "catch_up", "read_event_id", "render", "trimmed"]
