"""One run's calls: what each agent is sent, how long it may take, and what came of it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import anyio

from protocol.models import Message, Part, State, is_prose
from supervisor.background import Background
from supervisor.core import events as ev
from supervisor.core.run import Call, Run
from supervisor.observe import logs, telemetry
from supervisor.settings.schema import Limits
from supervisor.stores.base import Lost
from supervisor.team.call import Asks, Failure, Outcome, Request
from supervisor.team.member import Member
from supervisor.team.team import Team

VIA = "via_supervisors"
"""The message metadata that lists the supervisors which a question has passed through."""

_LAST_LOOK = 1.0
"""Seconds that an overdue call gets after a takeover: its agent may have finished in time."""
_MAX_REASON = 1000


class Log(Protocol):
    """Where a run's events go."""

    run: Run

    def heard(self, call: str) -> str: ...
    def emit(self, event: ev.Event) -> None: ...
    async def commit(self) -> None: ...


@dataclass(frozen=True)
class Services:
    """What all runs share."""

    team: Team
    limits: Limits
    telemetry: telemetry.Telemetry
    background: Background


class Calls:
    def __init__(self, log: Log, services: Services, headers: Mapping[str, str]) -> None:
        self._log, self._run, self._services = log, log.run, services
        self._headers = {**log.run.accepted.headers, **headers}
        self._requests: dict[str, Request] = {}
        self._reply: tuple[str, Message] | None = None

    def hear(self, headers: Mapping[str, str], reply: Message | None = None) -> None:
        """Take the caller's latest headers, and the reply to the question now waiting.

        The reply is kept in memory on purpose. After a crash we cannot tell whether it arrived,
        so we rejoin the agent's task, and ask the user again if the agent is still waiting.
        """
        self._headers.update(headers)
        if reply and (waiting := self._run.waiting):
            paused = self._run.calls[waiting.call].paused
            if paused and paused.asked:  # Otherwise it was we who asked, for credentials.
                self._reply = waiting.call, reply

    async def make(self, call: Call) -> ev.Reply | ev.Paused | Failure:
        """Begin or carry on a call, relaying its text, until it ends or has a question."""
        agent, limit = self._agent(call), self._services.limits.calls_per_run
        if agent is None or not agent.admits(self._run.accepted.caller):
            return Failure("it is no longer in the team")
        if int(call.id) > limit:
            return Failure(f"not asked: a run may make {limit} calls")
        replying = call.last_pause if self._reply and self._reply[0] == call.id else None
        if call.started and not (call.task_id or replying or agent.options.idempotent):
            return Failure("outcome unknown: the supervisor stopped before it learnt the task's id")
        if missing := missing_credentials(self._run, agent, self._headers):
            note = f"To go on, reply with the {missing} header set: it is never stored."
            return ev.Paused(call.id, State.AUTH_REQUIRED, [], [{"text": note}])
        request = self._requests[call.id] = self._request(call)
        try:
            outcome = await self._ask(agent, call, request)
        except Lost:
            raise
        except Exception:
            logs.exception("Call crashed", **self._run.ids, agent=call.agent)
            outcome = Failure("an error in the supervisor; see its log", running=True)
        del self._requests[call.id]
        if isinstance(outcome, Asks):
            return ev.Paused(call.id, *outcome)
        if isinstance(outcome, ev.Reply):
            is_empty = not (outcome.text or outcome.parts)
            return Failure("it completed with no content") if is_empty else outcome
        if replying and outcome.undelivered:  # Its question stays open.
            note = f"Your reply did not reach {call.agent}; please send it again."
            shown: list[Part] = [{"text": f"{note}\n\n"}, *replying.shown]
            shown = replying.shown if shown[0] in replying.shown else shown
            return ev.Paused(call.id, replying.state, replying.asked, shown, replying.artifacts)
        if outcome.running:
            self._services.background.errand(agent.cancel, request)
        return outcome._replace(reason=outcome.reason[:_MAX_REASON])

    def cancel_all(self) -> None:
        """Tell the agent of every unfinished call to stop, and wait for none of them."""
        for call in self._run.calls.values():
            if call.started and not call.ended and (agent := self._agent(call)):
                request = self._requests.pop(call.id, None) or self._request(call)
                self._services.background.errand(agent.cancel, request)

    async def authorised(self, call: Call) -> bool:
        """Wait for the agent of a call at auth-required to go on. False if we cannot tell."""
        agent = self._agent(call)
        if not agent or not call.task_id or missing_credentials(self._run, agent, self._headers):
            return False
        return bool(call.paused and call.paused.asked) and await agent.watch(self._request(call))

    def _agent(self, call: Call) -> Member | None:
        return self._services.team.get(call.alias) or self._services.team.get(call.agent)

    async def _ask(self, agent: Member, call: Call, request: Request) -> Outcome:
        timeout, relay = agent.options.timeout, _Relay(self._log, call, self._services)
        if call.started is None:
            alias = "" if agent.alias == agent.name else agent.alias
            self._log.emit(ev.Started(call.id, call.agent, alias))
            await self._log.commit()  # Or a crash could lead us to ask twice.
        else:
            self._log.emit(ev.Replace("", call.id, call.agent))
            timeout = max(call.started + call.waited + timeout - time.time(), _LAST_LOOK)
        request.deadline = anyio.current_time() + timeout
        with anyio.CancelScope(deadline=request.deadline):
            return await agent.call(request, relay)
        agent.note_timeout(request)
        return Failure(f"timed out after {agent.options.timeout:g} s", running=True)

    def _request(self, call: Call) -> Request:
        """The question, the user's reply, or nothing, to rejoin the agent's task."""
        run, cause = self._run, self._run.accepted.message
        parts: list[Part] | None = cause["parts"]
        if self._reply and self._reply[0] == call.id and call.last_pause:
            cause, self._reply = self._reply[1], None
            parts = cause["parts"]
        elif call.task_id:
            parts = None
        elif call.step.text is not None:
            parts = [{"text": call.step.text}, *(p for p in cause["parts"] if not is_prose(p))]
        via = run.accepted.message.get("metadata", {}).get(VIA, [])
        return Request(
            f"{cause['messageId']}-{run.id}-{call.id}",
            parts,
            run.accepted.caller,
            metadata={VIA: [*via, self._services.team.identity]},
            headers=self._headers,
            trace=telemetry.trace_headers(),
            ids=run.ids,
            task_id=call.task_id,
            context_id=call.context_id or run.contexts.get(call.agent, ""),
            pause=call.last_pause if call.task_id or cause is not run.accepted.message else None,
            heard=self._log.heard(call.id) if parts is None else "",
        )


def missing_credentials(run: Run, agent: Member, headers: Mapping[str, str]) -> str:
    """The forwarded headers that came with the question, and that we no longer have."""
    return ", ".join(sorted(agent.forwards.intersection(run.accepted.credentials) - headers.keys()))


class _Relay:
    """A call's sink: it turns what the member tells into events."""

    def __init__(self, log: Log, call: Call, services: Services) -> None:
        self._emit, self._call, self._services = log.emit, call, services
        self._silent = call.started is None

    def attach(self, task_id: str, context_id: str) -> None:
        call = self._call
        if task_id != call.task_id or context_id not in ("", call.context_id):
            self._emit(ev.Attached(call.id, task_id, context_id or call.context_id))

    def show(self, kind: type[ev.Chunk | ev.Replace | ev.Activity], text: str) -> None:
        call = self._call
        self._emit(kind(text, call.id, call.agent))
        if self._silent and kind is not ev.Activity and call.started:
            self._silent = False
            waited = time.time() - call.started
            self._services.telemetry.first_chunk.labels(call.agent).observe(waited)
