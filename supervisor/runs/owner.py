"""Our ownership of one run, from when we create or claim it until we finish, release or lose it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import anyio
import anyio.lowlevel

from protocol.errors import Unavailable
from protocol.models import ACTIVE, TERMINAL, Message, State
from supervisor.core import events as ev
from supervisor.core.history import History
from supervisor.observe import logs, telemetry
from supervisor.planning.planner import Planner
from supervisor.runs.calls import Calls, Services
from supervisor.runs.executor import Executor
from supervisor.runs.journal import Journal
from supervisor.runs.push import Pusher
from supervisor.stores.base import Lost, Store


@dataclass(frozen=True)
class Workplace:
    """What every owner works with."""

    store: Store
    planner: Planner
    pusher: Pusher
    services: Services
    lease: float


class Owner:
    def __init__(
        self, place: Workplace, history: History, epoch: int, headers: Mapping[str, str]
    ) -> None:
        self.journal = Journal(place.store, history, epoch)
        self.run = history.run
        self.on_busy: Callable[[bool], None] = lambda _: None
        """Told whenever the run starts or stops working."""
        self._place = place
        self._headers = headers or self.run.accepted.headers
        self._calls = Calls(self.journal, place.services, headers)
        self._executor = Executor(self.journal, place.planner, self._calls)
        self._scope = anyio.CancelScope()

    @property
    def time_left(self) -> float | None:
        """Seconds until the task next needs an owner's attention, if it ever does."""
        if waiting := self.run.waiting:
            return max(waiting.at + self._place.services.limits.wait - time.time(), 0)
        return None if self.run.state in TERMINAL else self._place.lease

    def reply(self, event: ev.Replied, headers: Mapping[str, str]) -> None:
        self._hear(headers, event.message)
        self.journal.emit(event)

    def cancel(self, reason: str, headers: Mapping[str, str]) -> None:
        self._hear(headers, None)
        self.journal.emit(ev.Finished(State.CANCELED, reason))

    def let_go(self) -> None:
        """Stop at once. We send no final status and cancel nothing: the run is another's now."""
        self.journal.close()
        self._scope.cancel()

    async def work(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            # A reply or a cancel interrupts whatever is going on, and we look at the run afresh.
            while not self.journal.closed:
                with anyio.CancelScope() as self._scope, contextlib.suppress(Lost):
                    await self._advance()
                    await self._rest()
                if not self._scope.cancel_called:
                    break
        finally:
            self.journal.close()
            writer.cancel()

    def _hear(self, headers: Mapping[str, str], reply: Message | None) -> None:
        self._headers = headers
        self._calls.hear(headers, reply)
        self._scope.cancel()

    async def _advance(self) -> None:
        run = self.run
        while run.state not in TERMINAL:
            self.on_busy(run.state in ACTIVE)
            if run.state in ACTIVE:
                await self._execute()
            elif not await self._wait():
                break
        self.on_busy(False)
        await self.journal.commit()

    async def _execute(self) -> None:
        run = self.run
        with telemetry.span("run", self._headers, **run.ids) as span:
            try:
                await self.journal.commit()  # A reply is stored before an agent hears it.
                await self._place.services.team.settled()
                await self._executor.execute()
            except* Lost:
                self.let_go()
            except* Exception:
                logs.exception("Run crashed", **run.ids)
                self.journal.emit(ev.Finished(State.FAILED, "The supervisor failed; see its log."))
            if run.state == State.FAILED:
                telemetry.mark_failed(span, "the task failed")
        await anyio.lowlevel.checkpoint_if_cancelled()

    async def _wait(self) -> bool:
        """Watch a waiting task for as long as that is of use. True if it has moved on."""
        waiting = self.run.waiting
        assert waiting
        left = self.time_left or 0
        if left > 0 and waiting.state == State.AUTH_REQUIRED:
            await self._place.services.team.settled()
            with anyio.move_on_after(left) as watch:
                if await self._calls.authorised(self.run.calls[waiting.call]):
                    if self.run.waiting is waiting:
                        self.journal.emit(ev.Resumed())
                    return True
            left = 0 if watch.cancelled_caught else left
        if left > 0:
            return False
        wait = self._place.services.limits.wait
        reason = f"Expired: {waiting.agent} had no reply within {wait:g} s."
        self.journal.emit(ev.Finished(State.CANCELED, reason))
        return True

    async def _rest(self) -> None:
        """Leave the task to the store, once its webhooks have been called."""
        await self._place.pusher.delivered(self.run.id)
        # In the common case, the commit that finished the task has already said when it is due.
        if self.journal.has_hooks or self.run.waiting or self.journal.epoch > 1:
            with contextlib.suppress(Unavailable):  # Then the lease runs out, to the same effect.
                await self._place.store.hold([(self.run.id, self.journal.epoch)], self.time_left)

    async def _write(self) -> None:
        try:
            await self.journal.write(lambda: self.time_left, self._on_stored)
        except Lost:
            logs.warning("Run was taken over", **self.run.ids)
        except Exception:
            logs.exception("Journal crashed", **self.run.ids)
        finally:
            self.let_go()

    def _on_stored(self, change: ev.Change) -> None:
        self._place.services.telemetry.report(self.run, change)
        if isinstance(change, ev.Finished):  # Only now do we know that a cancel won.
            self._calls.cancel_all()
        if self.journal.has_hooks:
            self._place.pusher.notify(self.run, change)
