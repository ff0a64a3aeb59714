"""When the server or the client leaves before a run has ended."""

import contextlib
from collections.abc import Awaitable, Callable

from protocol.errors import A2AError, Unavailable
from protocol.models import ACTIVE, Json
from supervisor.core.run import Run
from supervisor.runs.tasks import Asker, Tasks
from supervisor.settings.schema import Settings


class Interrupted(Unavailable):
    def __init__(self, run: Run) -> None:
        super().__init__(f"the server stopped; the task {run.id} goes on elsewhere")
        self._ids = {"taskId": run.id, "contextId": run.context_id}

    def details(self) -> list[Json]:
        return [{**info, "metadata": self._ids} for info in super().details()]


def on_close(
    settings: Settings, tasks: Tasks, asker: Asker, run: Run
) -> Callable[[], Awaitable[None]] | None:
    """What to do when a chat UI closes its stream, which is how it says Stop."""

    async def cancel() -> None:
        if run.state in ACTIVE:
            with contextlib.suppress(A2AError):
                await tasks.cancel(asker, run.id)

    return cancel if settings.server.cancel_on_disconnect else None
