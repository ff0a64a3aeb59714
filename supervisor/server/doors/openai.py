"""The OpenAI-compatible front door: Chat Completions, for Open WebUI and LibreChat."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from protocol import params
from protocol.dialects import obj, objects, string
from protocol.errors import A2AError, InvalidParams, TaskNotFound, Unavailable
from protocol.models import ACTIVE, TERMINAL, WAITING, Json, new_id
from protocol.responses import (
    EventStream,
    HttpLimits,
    error_response,
    frame,
    json_response,
    read_json,
)
from supervisor.engine import Engine
from supervisor.runs.records import History
from supervisor.runs.tasks import Asker, Tasks
from supervisor.server.doors import narration, side_requests
from supervisor.server.gate import admitted

# A link definition, which Markdown does not show. The task's id is random, so it cannot be guessed.
_MARKER = "\n\n[//]: # (a2a-task:{})"
_MARKED = re.compile(r"\(a2a-task:([0-9a-f-]{36})(?::(\d{1,6}))?\)")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,(.*)", re.S)

Deltas = AsyncGenerator[Json, None]


class Completion(params.Params):
    messages: list[Json] = Field(min_length=1)
    stream: bool = False
    stream_options: Json = {}


async def serve_models(engine: Engine, _: Request) -> Response:
    model = {
        "id": engine.settings.name,
        "object": "model",
        "created": 0,
        "owned_by": "a2a-supervisor",
    }
    return json_response({"object": "list", "data": [model]})


async def serve_completion(engine: Engine, limits: HttpLimits, request: Request) -> Response:
    tasks, asker = admitted(request)
    head = {
        "id": f"chatcmpl-{new_id()}",
        "created": int(time.time()),
        "model": engine.settings.name,
    }
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    try:
        asked = params.parse(Completion, await read_json(request, limits))
        last = next((m for m in reversed(asked.messages) if m.get("role") == "user"), None)
        if side_requests.is_side_request(prompt := _text(last or asked.messages[-1])):
            deltas = _just(await side_requests.complete(engine.planner, prompt))
        elif last is None:
            raise InvalidParams("messages: there is no message from the user")
        else:
            named = request.headers.get(engine.settings.server.conversation_header, "")
            history = await _send(tasks, asker, named, asked.messages, _parts(last))
            deltas = _tell(tasks, history, not named, usage)
        if asked.stream:
            wanted = usage if asked.stream_options.get("include_usage") else None
            return EventStream(_frames(head, deltas, wanted), limits)
        said = [delta async for delta in deltas]
    except A2AError as error:
        response = error_response(error, _error(error))
        if isinstance(error, _Interrupted):  # A retry would ask the agents again.
            response.headers["X-Should-Retry"] = "false"
        return response
    message = {
        key: "".join(d.get(key, "") for d in said) for key in ("content", "reasoning_content")
    }
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    return json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})


class _Interrupted(Unavailable):
    """The server stopped in mid-run."""


async def _send(
    tasks: Tasks, asker: Asker, named: str, messages: list[Json], parts: list[Json]
) -> History:
    """Send the user's message to its conversation, and to its task if it answers a question."""
    body = {"messageId": new_id(), "role": "ROLE_USER", "parts": parts, "contextId": named}
    message = params.parse(params.Message, body).model()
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
        if message.get("role") == "assistant" and (marks := _MARKED.findall(_text(message))):
            task_id, number = marks[-1]  # Ours comes after any agent's text.
            with contextlib.suppress(TaskNotFound):
                return await tasks.load(asker, task_id), int(number or 0)
            break
    return None, 0


def _text(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n".join(string(piece, "text") for piece in objects(content))


def _parts(message: Json) -> list[Json]:
    if isinstance(message.get("content"), str):
        return [{"text": message["content"]}]
    parts = []
    for content in objects(message.get("content")):
        file = obj(content.get("file"))
        url = string(obj(content.get("image_url")), "url") or string(file, "file_data")
        if inline := _DATA_URL.fullmatch(url):
            parts.append(
                {"raw": inline[2], "mediaType": inline[1], "filename": file.get("filename")}
            )
        elif content.get("type") == "text" or url:
            parts.append({"url": url} if url else {"text": content.get("text")})
        else:
            raise InvalidParams(
                "messages: content must be text, image_url, or a file with file_data"
            )
    return parts


async def _just(text: str) -> Deltas:
    yield {"content": text}


async def _tell(tasks: Tasks, history: History, mark: bool, usage: dict[str, int]) -> Deltas:
    """A failed task is content too: clients retry an HTTP error, and would ask the agents again."""
    run, progress, content = history.run, narration.Progress(), narration.Content()
    async with contextlib.aclosing(tasks.follow(history, stop_at_question=True)) as batches:
        async for batch in batches:
            if told := "".join(text for _, event in batch for text in progress.tell(event)):
                yield {"reasoning_content": told}
            if drafted := "".join(content.tell(event) for _, event in batch):
                yield {"content": drafted}
    if run.state in ACTIVE:
        raise _Interrupted(f"the server stopped; the task {run.id} goes on elsewhere")
    spent = obj(run.answer and run.answer.artifact["metadata"].get("usage"))
    for theirs, ours in zip(usage, ("input_tokens", "output_tokens", "total_tokens"), strict=True):
        usage[theirs] = spent.get(ours, 0)
    marker = _MARKER.format(f"{run.id}:{len(run.history)}" if run.waiting else run.id)
    yield {"content": content.finish(run) + (marker if mark or run.waiting else "")}


async def _frames(head: Json, deltas: Deltas, usage: Json | None) -> AsyncIterator[bytes]:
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
