"""The OpenAI-compatible front door: Chat Completions, for Open WebUI and LibreChat."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from protocol import params
from protocol.dialects import obj
from protocol.errors import A2AError, TaskNotFound
from protocol.models import ACTIVE, TERMINAL, WAITING, Json, new_id
from protocol.responses import (
    EventStream,
    HttpLimits,
    error_response,
    frame,
    json_response,
    read_json,
)
from supervisor.core.history import History
from supervisor.engine import Engine
from supervisor.runs.tasks import Asker, Tasks
from supervisor.server.doors import content, leaving, narration, side_requests
from supervisor.server.gate import admitted

# A link definition, which Markdown does not show. The task's id is random, so it cannot be guessed.
_MARKER = "\n\n[//]: # (a2a-task:{})"
_MARKED = re.compile(r"\(a2a-task:([0-9a-f-]{36})(?::(\d{1,6}))?\)")

Deltas = AsyncGenerator[Json, None]


class Completion(params.Params):
    messages: params.Items[Json] = Field(min_length=1)
    stream: bool = False
    stream_options: Json = {}


async def serve_models(engine: Engine, _: Request) -> Response:
    return json_response({"object": "list", "data": [_model(engine)]})


async def serve_model(engine: Engine, request: Request) -> Response:
    if request.path_params["id"] == engine.settings.name:
        return json_response(_model(engine))
    advice = f"the only model here is {engine.settings.name!r}"
    error = {"message": advice, "type": "invalid_request_error", "code": "model_not_found"}
    return json_response({"error": error}, 404)


def _model(engine: Engine) -> Json:
    about = {"object": "model", "created": 0, "owned_by": "a2a-supervisor"}
    return {"id": engine.settings.name, **about}


async def serve_completion(engine: Engine, limits: HttpLimits, request: Request) -> Response:
    tasks, asker = admitted(request)
    head = {
        "id": f"chatcmpl-{new_id()}",
        "created": int(time.time()),
        "model": engine.settings.name,
    }
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    stop = None
    try:
        asked = params.parse(Completion, await read_json(request, limits))
        if prompt := side_requests.prompt_of(asked.messages):
            deltas = _just(await side_requests.complete(engine.planner, prompt))
        else:
            named = request.headers.get(engine.settings.server.conversation_header, "")
            history = await _send(tasks, asker, named, asked.messages)
            deltas = _tell(tasks, history, not named, usage)
            stop = leaving.on_close(engine.settings, tasks, asker, history.run)
        if asked.stream:
            wanted = usage if asked.stream_options.get("include_usage") else None
            return EventStream(_frames(head, deltas, wanted), limits, on_close=stop)
        said = [delta async for delta in deltas]
    except A2AError as error:
        response = error_response(error, _error(error))
        if isinstance(error, leaving.Interrupted):  # A retry would ask the agents again.
            response.headers["X-Should-Retry"] = "false"
        return response
    message = {
        key: "".join(d.get(key, "") for d in said) for key in ("content", "reasoning_content")
    }
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})


async def _send(tasks: Tasks, asker: Asker, named: str, messages: list[Json]) -> History:
    """Send the user's message to its conversation, and to its task if it answers a question."""
    message = content.message(content.parts_of(content.last_from_user(messages)), contextId=named)
    marked, number = await _marked(tasks, asker, messages)
    if marked and named in ("", marked.run.context_id):
        run = marked.run
        message["contextId"] = run.context_id
        had = run.history[number]["parts"] if number < len(run.history) else None
        if number and run.waiting and had is None:
            message["taskId"] = run.id
        elif number and had and (run.state not in TERMINAL or had == message["parts"]):
            return marked  # "Regenerate": this must not pass for the reply to a later question.
    elif named and (last := await tasks.latest(asker, named)) and last.state in WAITING:
        message["taskId"] = last.id
    return await tasks.send(asker, message)


async def _marked(tasks: Tasks, asker: Asker, messages: list[Json]) -> tuple[History | None, int]:
    """The task of our last answer, and if that was a question, its place in the task's history."""
    for message in reversed(messages):
        said = content.text_of(message) if message.get("role") == "assistant" else ""
        if marks := _MARKED.findall(said):
            task_id, number = marks[-1]  # Ours comes after any agent's text.
            with contextlib.suppress(TaskNotFound):
                return await tasks.load(asker, task_id), int(number or 0)
            break
    return None, 0


async def _just(text: str) -> Deltas:
    yield {"content": text}


async def _tell(tasks: Tasks, history: History, mark: bool, usage: dict[str, int]) -> Deltas:
    """A failed task is content too: clients retry an HTTP error, and would ask the agents again."""
    run, progress, answer = history.run, narration.Progress(), narration.Content()
    async with contextlib.aclosing(tasks.follow(history, stop_at_question=True)) as batches:
        async for batch in batches:
            if told := "".join(text for _, event in batch for text in progress.tell(event)):
                yield {"reasoning_content": told}
            if drafted := "".join(answer.tell(event) for _, event in batch):
                yield {"content": drafted}
    if run.state in ACTIVE:
        raise leaving.Interrupted(run)
    spent = obj(run.answer and run.answer.artifact["metadata"].get("usage"))
    for theirs, ours in zip(usage, ("input_tokens", "output_tokens", "total_tokens"), strict=True):
        usage[theirs] = spent.get(ours, 0)
    marker = _MARKER.format(f"{run.id}:{len(run.history)}" if run.waiting else run.id)
    yield {"content": answer.finish(run) + (marker if mark or run.waiting else "")}


async def _frames(head: Json, deltas: Deltas, usage: Json | None) -> AsyncGenerator[bytes, None]:
    head = {**head, "object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None) -> bytes:
        return frame({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk({"role": "assistant"})
    try:
        async with contextlib.aclosing(deltas):
            async for delta in deltas:
                yield chunk(delta)
    except A2AError as error:
        yield frame(_error(error))
        return
    total = frame({**head, "choices": [], "usage": usage}) if usage else b""
    yield chunk({}, "stop") + total + b"data: [DONE]\n\n"


def _error(error: A2AError) -> Json:
    kind = "invalid_request_error" if error.wire.http < 500 else "server_error"
    return {"error": {"message": str(error), "type": kind, "code": error.wire.reason.lower()}}
