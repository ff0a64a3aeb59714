"""The leaves of a JSON value: what it holds at any depth that is no list or object."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each with the nearest key above it."""
    if isinstance(value, dict):
        for own, item in value.items():
            yield from leaves(item, own)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with each leaf changed. What `change` returns is not looked into."""
    if isinstance(value, dict):
        return {key: with_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_leaves(item, change) for item in value]
    return change(value)
