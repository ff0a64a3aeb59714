"""The owner of all work that outlives a request."""

from collections.abc import Awaitable, Callable
from typing import TypeVarTuple

from anyio.abc import TaskGroup

from supervisor.observe import logs

Args = TypeVarTuple("Args")


class Background:
    """The server's task group, in which one child's crash is logged and spares the others."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group

    def spawn(self, work: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        async def guarded() -> None:
            try:
                await work(*args)
            except Exception:
                logs.exception("Background work crashed", work=work.__qualname__)

        self._group.start_soon(guarded, name="background")
