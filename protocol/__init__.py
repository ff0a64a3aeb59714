"""A2A on the wire. Internal to a2a-supervisor: the public API is in `supervisor`."""

__all__: list[str] = []
