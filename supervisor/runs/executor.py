"""One run: plan, call the agents at once, count those that answer, and end with one answer.

The executor keeps no state of its own that matters. It looks at the run, does what is next, and
emits what happened. So a reply from the user, a restart and a takeover all just call it again.
"""

import asyncio

from protocol.models import TERMINAL, State
from supervisor.core import answer
from supervisor.core import events as ev
from supervisor.core.run import Call
from supervisor.observe import telemetry
from supervisor.planning.conclusion import Conclusion
from supervisor.planning.planner import Planner
from supervisor.runs.calls import Calls, Log


class Executor:
    def __init__(self, log: Log, planner: Planner, calls: Calls) -> None:
        self._run = log.run
        self._emit = log.emit
        self._planner = planner
        self._calls = calls

    async def execute(self) -> None:
        """Work until the task has finished, or must wait for its user."""
        run = self._run
        while run.state not in TERMINAL and not run.waiting:
            unfinished = [call for call in run.calls.values() if not call.ended]
            if ready := [call for call in unfinished if not call.paused]:
                await self._call_at_once(ready)
            elif unfinished:
                self._ask_user(unfinished[0])
            else:
                step = await self._planner.next_step(run, self._emit)
                if isinstance(step, Conclusion):
                    self._end(step)
                else:
                    self._emit(step)

    async def _call_at_once(self, calls: list[Call]) -> None:
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(self._call(call))

    async def _call(self, call: Call) -> None:
        """One call. Its failure is an outcome, never an exception, so it stops no other call."""
        with telemetry.span(f"call {call.agent}", agent=call.agent, call=call.id) as span:
            outcome = await self._calls.make(call)
            if isinstance(outcome, ev.Paused):
                self._emit(outcome)
                return
            answered = set(self._run.replies)
            if isinstance(outcome, ev.Reply):
                sub_agents_completed = len(answered | {call.agent})
                self._emit(ev.Ended(call.id, call.agent, sub_agents_completed, outcome))
            else:
                telemetry.mark_failed(span, outcome.reason)
                self._emit(ev.Ended(call.id, call.agent, len(answered), None, *outcome[:2]))

    def _ask_user(self, call: Call) -> None:
        assert call.paused
        self._emit(ev.Waiting(call.id, call.agent, call.paused.state, call.paused.shown))

    def _end(self, conclusion: Conclusion) -> None:
        run = self._run
        if run.calls and run.sub_agents_completed == 0:
            rejected = all(call.ended and call.ended.rejected for call in run.calls.values())
            state = State.REJECTED if rejected else State.FAILED
            self._emit(ev.Finished(state, answer.describe_failures(run.failures)))
            return
        artifact = answer.compose(run.replies, run.failures, conclusion.words)
        artifact["metadata"] |= conclusion.metadata(run.plans)
        self._emit(ev.Answered(artifact, reworded=bool(conclusion.words and run.replies)))
        self._emit(ev.Finished(State.COMPLETED))
