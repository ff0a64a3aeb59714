"""The owner of all work that outlives a request."""

from collections.abc import Awaitable, Callable
from typing import TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from supervisor.observe import logs

Args = TypeVarTuple("Args")


class Background:
    """The server's task group, in which one child's crash is logged and spares the others."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._errands = 0

    def spawn(self, work: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        async def guarded() -> None:
            try:
                await work(*args)
            except Exception:
                logs.exception("Background work crashed", work=work.__qualname__)

        self._group.start_soon(guarded, name="background")

    def errand(self, work: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Spawn short work that a shutdown should wait for, such as cancelling an agent."""

        async def counted() -> None:
            try:
                await work(*args)
            finally:
                self._errands -= 1

        self._errands += 1
        self.spawn(counted)

    async def finish_errands(self) -> None:
        with anyio.move_on_after(2):
            while self._errands:
                await anyio.sleep(0.01)
