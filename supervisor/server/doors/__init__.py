"""The front doors. Each is a translation of the same tasks, for one kind of client."""
