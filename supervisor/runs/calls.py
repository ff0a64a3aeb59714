"""One run's calls: what each agent is sent, how long it may take, and what came of it."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from protocol.models import WAITING, Message, Part, State, is_prose, text_of
from supervisor.background import Background
from supervisor.core import events as ev
from supervisor.core.run import Call, Run
from supervisor.errors import CallError, NotDelivered
from supervisor.observe import logs, telemetry
from supervisor.settings.schema import Limits
from supervisor.team.a2a.reading import quirks
from supervisor.team.a2a.reading.reader import ReplyReader
from supervisor.team.member import Link, Member
from supervisor.team.team import Team

VIA = "via_supervisors"
"""The message metadata that lists the supervisors which a question has passed through."""

_LAST_LOOK = 1.0
"""Seconds that an overdue call gets after a takeover: its agent may have finished in time."""
_MAX_REASON = 1000


class Log(Protocol):
    """Where a run's events go."""

    run: Run

    def emit(self, event: ev.Event) -> None: ...
    async def commit(self) -> None: ...


class Failure(NamedTuple):
    reason: str
    rejected: bool = False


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
        self._links: dict[str, Link] = {}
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
        link = self._links[call.id] = self._link(call)
        link.on_read = _Relay(self._log, call, link.reader, self._services)
        try:
            await self._ask(agent, call, link)
            outcome = _outcome(call, agent, link)
        except CallError as error:
            outcome = Failure(str(error))
            if replying and isinstance(error, NotDelivered):  # Its question stays open.
                note = f"Your reply did not reach {call.agent}; please send it again."
                shown: list[Part] = [{"text": f"{note}\n\n"}, *replying.shown]
                shown = replying.shown if shown[0] in replying.shown else shown
                outcome = ev.Paused(
                    call.id, replying.state, replying.asked, shown, replying.artifacts
                )
        except Exception:
            logs.exception("Call crashed", **self._run.ids, agent=call.agent)
            outcome = Failure("an error in the supervisor; see its log")
        self._links.pop(call.id, None)
        if not isinstance(outcome, Failure):
            return outcome
        if not link.reader.done:
            self._services.background.errand(agent.cancel, link)
        return outcome._replace(reason=agent.redact(link, outcome.reason)[:_MAX_REASON])

    def cancel_all(self) -> None:
        """Tell the agent of every unfinished call to stop, and wait for none of them."""
        for call in self._run.calls.values():
            if call.started and not call.ended and (agent := self._agent(call)):
                link = self._links.pop(call.id, None) or self._link(call)
                self._services.background.errand(agent.cancel, link)

    async def authorised(self, call: Call) -> bool:
        """Wait for the agent of a call at auth-required to go on. False if we cannot tell."""
        agent = self._agent(call)
        if not agent or not call.task_id or missing_credentials(self._run, agent, self._headers):
            return False
        return bool(call.paused and call.paused.asked) and await agent.watch(self._link(call))

    def _agent(self, call: Call) -> Member | None:
        return self._services.team.get(call.alias) or self._services.team.get(call.agent)

    async def _ask(self, agent: Member, call: Call, link: Link) -> None:
        message = self._message(call)
        timeout = agent.options.timeout
        if call.started is None:
            self._log.emit(
                ev.Started(call.id, call.agent, "" if agent.alias == agent.name else agent.alias)
            )
            await self._log.commit()  # Or a crash could lead us to ask twice.
        else:
            self._log.emit(ev.Replace("", call.id, call.agent))
            timeout = max(call.started + call.waited + timeout - time.time(), _LAST_LOOK)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await agent.ask(link, message)
        if not link.reader.done:
            agent.note_timeout()
            raise CallError(f"timed out after {agent.options.timeout:g} s")
        link.on_read()

    def _message(self, call: Call) -> Message | None:
        """What to send: the question, the user's reply, or nothing, to rejoin the agent's task."""
        cause = self._run.accepted.message
        parts = cause["parts"]
        if self._reply and self._reply[0] == call.id and call.last_pause:
            cause, self._reply = self._reply[1], None
            parts = quirks.shape_reply(call.last_pause.asked, cause["parts"])
        elif call.task_id:
            return None
        elif call.step.text is not None:
            parts = [{"text": call.step.text}, *(part for part in parts if not is_prose(part))]
        via = self._run.accepted.message.get("metadata", {}).get(VIA, [])
        message: Message = {
            "messageId": f"{cause['messageId']}-{self._run.id}-{call.id}",
            "role": "ROLE_USER",
            "parts": parts,
            "metadata": {VIA: [*via, self._services.team.identity]},
        }
        if call.task_id:
            message["taskId"] = call.task_id
        if context_id := call.context_id or self._run.contexts.get(call.agent):
            message["contextId"] = context_id
        return message

    def _link(self, call: Call) -> Link:
        reader = ReplyReader(call.task_id, call.last_pause.artifacts if call.last_pause else ())
        caller, trace = self._run.accepted.caller, telemetry.trace_headers()
        return Link(reader, caller, self._headers, trace, self._run.ids)


def missing_credentials(run: Run, agent: Member, headers: Mapping[str, str]) -> str:
    """The forwarded headers that came with the question, and that we no longer have."""
    return ", ".join(sorted(agent.forwards.intersection(run.accepted.credentials) - headers.keys()))


class _Relay:
    """Emits what the reader has learnt since the last batch of events."""

    def __init__(self, log: Log, call: Call, reader: ReplyReader, services: Services) -> None:
        self._emit, self._call, self._reader, self._services = log.emit, call, reader, services
        self._silent = call.started is None

    def __call__(self) -> None:
        call, reader = self._call, self._reader
        if reader.task_id != call.task_id or reader.context_id not in ("", call.context_id):
            self._emit(ev.Attached(call.id, reader.task_id, reader.context_id or call.context_id))
        drained = reader.drain()
        if reader.size > (limit := self._services.limits.reply_size):
            raise CallError(f"its reply is over the limit of {limit} bytes")
        for kind, text in drained:
            self._emit(kind(text, call.id, call.agent))
            if self._silent and kind is not ev.Activity and call.started:
                self._silent = False
                waited = time.time() - call.started
                self._services.telemetry.first_chunk.labels(call.agent).observe(waited)


def _outcome(call: Call, agent: Member, link: Link) -> ev.Reply | ev.Paused | Failure:
    reader = link.reader
    if reader.state == State.AUTH_REQUIRED:
        # It may quote the token that it refused. A short value may be part of a sign-in address.
        for part in filter(is_prose, reader.closing):
            part["text"] = agent.redact(link, part["text"], shortest=12)
    if reader.state in WAITING:
        shown = quirks.plain_question(reader.closing)
        if not text_of(shown):
            need = "more input" if reader.state == State.INPUT_REQUIRED else "authorisation"
            shown = [{"text": reader.reply().text or f"{call.agent} needs {need}."}, *shown]
        asked: list[Part] = reader.closing or shown
        return ev.Paused(call.id, reader.state, asked, shown, list(reader.artifacts.values()))
    if reader.state != State.COMPLETED:
        label, said = reader.state.label, reader.reason()
        if reader.state == State.FAILED:
            return Failure(said or "it failed and gave no reason")
        return Failure(f"{label}: {said}" if said else label, reader.state == State.REJECTED)
    reply = reader.reply()
    return reply if reply.text or reply.parts else Failure("it completed with no content")
