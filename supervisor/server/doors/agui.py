"""The AG-UI 1.0 front door.

Agents' live text goes out as each sub-agent's reasoning, not as messages: a message cannot be
taken back when its call fails, and a client would show it again beside the answer.
"""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import Annotated, Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from protocol import params
from protocol.dialects import obj, string
from protocol.errors import A2AError, TaskNotFound
from protocol.models import Json, Message, Part, State, new_id, text_of
from protocol.responses import EventStream, HttpLimits, error_response, frame, read_json
from supervisor.core import events as ev
from supervisor.core import forms, markdown
from supervisor.core.history import History
from supervisor.core.run import Run
from supervisor.engine import Engine
from supervisor.runs.tasks import Asker, Tasks
from supervisor.server.doors import content, leaving
from supervisor.server.gate import admitted


class Resume(params.Params):
    interrupt_id: params.Id
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Input(params.Params):
    thread_id: Annotated[params.Id, Field(min_length=1)]
    run_id: params.Id
    messages: params.Items[Json] = []
    forwarded_props: Any = None
    resume: list[Resume] = Field([], max_length=1)


async def serve_run(engine: Engine, limits: HttpLimits, request: Request) -> Response:
    tasks, asker = admitted(request)
    try:
        asked = params.parse(Input, await read_json(request, limits))
        if asked.resume:
            history = await _resume(tasks, asker, asked)
        else:
            history = await tasks.send(asker, _question(asked))
    except A2AError as error:
        return error_response(error)
    stop = leaving.on_close(engine.settings, tasks, asker, history.run)
    return EventStream(_frames(tasks, history, asked), limits, on_close=stop)


def _question(asked: Input) -> Message:
    last = content.last_from_user(asked.messages)
    about = {"contextId": asked.thread_id, "metadata": _metadata(asked)}
    return content.message(content.parts_of(last), string(last, "id"), **about)


def _metadata(asked: Input) -> Json:
    return {
        key: value for key, value in obj(asked.forwarded_props).items() if key != "agents" or value
    }


async def _resume(tasks: Tasks, asker: Asker, asked: Input) -> History:
    [entry] = asked.resume
    run = (await tasks.load(asker, entry.interrupt_id.partition(":")[0])).run
    if (
        run.context_id != asked.thread_id
        or not run.waiting
        or _interrupt_id(run) != entry.interrupt_id
    ):
        raise TaskNotFound("resume: that interrupt is not open in this thread")
    if entry.status == "cancelled":
        return await tasks.cancel(asker, run.id)
    parts: list[Any] = forms.reply_parts(run.waiting.parts, entry.payload)
    return await tasks.send(asker, content.message(parts, asked.run_id, taskId=run.id))


def _interrupt_id(run: Run) -> str:
    return f"{run.id}:{len(run.history)}"


async def _frames(tasks: Tasks, history: History, asked: Input) -> AsyncGenerator[bytes, None]:
    ids = {"threadId": asked.thread_id, "runId": asked.run_id}
    yield frame({"type": "RUN_STARTED", **ids, "protocolVersion": "1.0"})
    translator = _Translator(history.run)
    async with contextlib.aclosing(tasks.follow(history, stop_at_question=True)) as batches:
        async for batch in batches:
            if events := [out for _, event in batch for out in translator.translate(event)]:
                yield b"".join(map(frame, events))
    yield b"".join(map(frame, translator.end(ids)))


class _Translator:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._agents: dict[str, Json] = {}
        """For each open call, what attributes an event to it."""
        self._messages: dict[str, Json] = {}
        """The open reasoning message of each call, and of the draft under ""."""

    def translate(self, event: ev.Event) -> Iterator[Json]:
        match event:
            case ev.Started():
                yield from self._open(event.call, event.agent)
            case ev.Chunk() | ev.Replace() | ev.Activity():
                yield from self._open(event.call, event.agent)
                yield from self._say(event.call, event.text, isinstance(event, ev.Replace))
            case ev.Draft():
                yield from self._say("", event.text, event.restart)
            case ev.Ended(reply=reply):
                yield from self._open(event.call, event.agent)
                done = reply and {"type": "SUBAGENT_FINISHED", "outcome": {"type": "success"}}
                yield from self._close(event.call, done or _failed(event.error))
            case ev.Answered():
                yield from self._hush("")
                yield from _show(event.artifact["artifactId"], event.artifact["parts"])

    def end(self, ids: Json) -> Iterator[Json]:
        run, finished = self._run, {"type": "RUN_FINISHED", **ids}
        reason = text_of(run.status["message"]["parts"]) if "message" in run.status else ""
        reason = reason or f"The server stopped. The task {run.id} goes on elsewhere."
        yield from self._hush("")
        asking = run.waiting.call if run.waiting else ""
        interrupt = _interrupt(run, self._agents.get(asking, {})) if asking else None
        for call in list(self._agents):
            own = [_interrupt_id(run)] if call == asking else []
            outcome = {"type": "suspended", "interruptIds": own}
            paused = {"type": "SUBAGENT_FINISHED", "outcome": outcome}
            yield from self._close(call, paused if interrupt else _failed(reason))
        if interrupt:
            yield {**finished, "outcome": {"type": "interrupt", "interrupts": [interrupt]}}
        elif run.answer:
            result = {"taskId": run.id, **run.answer.artifact["metadata"]}
            yield {**finished, "outcome": {"type": "success"}, "result": result}
        elif run.state == State.CANCELED:
            yield {**finished, "outcome": {"type": "cancelled"}}
        else:
            yield {"type": "RUN_ERROR", "message": reason, "code": run.state.label}

    def _open(self, call: str, agent: str) -> Iterator[Json]:
        if call not in self._agents:
            self._agents[call] = {"subagentRunId": f"{self._run.id}:{call}"}
            yield {"type": "SUBAGENT_STARTED", **self._agents[call], "name": agent}

    def _say(self, call: str, text: str, afresh: bool) -> Iterator[Json]:
        if afresh:
            yield from self._hush(call)
        if text and call not in self._messages:
            self._messages[call] = about = {"messageId": new_id(), **self._agents.get(call, {})}
            yield {"type": "REASONING_START", **about}
            yield {"type": "REASONING_MESSAGE_START", **about, "role": "reasoning"}
        if text:
            yield {"type": "REASONING_MESSAGE_CONTENT", **self._messages[call], "delta": text}

    def _hush(self, call: str) -> Iterator[Json]:
        if about := self._messages.pop(call, None):
            yield {"type": "REASONING_MESSAGE_END", **about}
            yield {"type": "REASONING_END", **about}

    def _close(self, call: str, last: Json) -> Iterator[Json]:
        yield from self._hush(call)
        yield {**last, **self._agents.pop(call)}


def _failed(reason: str) -> Json:
    return {"type": "SUBAGENT_ERROR", "message": reason}


def _show(message_id: str, parts: list[Part]) -> Iterator[Json]:
    if text := markdown.render([part for part in parts if "text" in part]):
        yield {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"}
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text}
        yield {"type": "TEXT_MESSAGE_END", "messageId": message_id}
    for number, part in enumerate(parts):
        if "text" not in part:
            kind = "a2a.data" if "data" in part else "a2a.file"
            about = {"messageId": f"{message_id}:{number}", "activityType": kind}
            yield {"type": "ACTIVITY_SNAPSHOT", **about, "content": part}


def _interrupt(run: Run, attribution: Json) -> Json:
    assert run.waiting
    parts = run.waiting.parts
    interrupt: Json = {
        **attribution,
        "id": _interrupt_id(run),
        "reason": run.state.name.lower(),
        "message": text_of(parts),
        "metadata": {"source_agent": run.waiting.agent, "parts": parts},
    }
    if schema := forms.schema_of(parts):
        interrupt["responseSchema"] = schema
    return interrupt
