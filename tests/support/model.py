"""A scripted OpenAI-compatible server. A turn is a list of deltas and steps, or an HTTP status."""

import asyncio
import json

from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route


def calls(**questions):
    """A turn that calls tools. A question in braces is sent as the raw arguments."""
    tools = [
        {
            "index": n,
            "id": f"call-{name}-{len(text)}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": text if text[0] == "{" else json.dumps({"question": text}),
            },
        }
        for n, (name, text) in enumerate(questions.items())
    ]
    return [({"tool_calls": tools}, None), ({}, "tool_calls")]


def writes(*pieces, finish="stop"):
    deltas = [({"content": piece}, None) if isinstance(piece, str) else piece for piece in pieces]
    return [*deltas, ({}, finish)] if finish else deltas


class Model:
    def __init__(self, *turns):
        self.turns, self.requests = turns, []
        self.app = Starlette(routes=[Route("/v1/chat/completions", self._turn, methods=["POST"])])

    async def start(self, world, **settings):
        url = await world.serve(self.app)
        return {"model": {"name": "openai-chat:scripted", "base_url": f"{url}/v1", **settings}}

    async def _turn(self, request):
        self.requests.append(await request.json())
        turn = self.turns[min(len(self.requests), len(self.turns)) - 1]
        if isinstance(turn, int):
            said = {"error": {"message": request.headers["authorization"]}}
            return JSONResponse(said, turn, {"x-should-retry": "false"})
        return StreamingResponse(_frames(turn), media_type="text/event-stream")


async def _frames(turn):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    for step in turn:
        if isinstance(step, asyncio.Event):
            await step.wait()
            continue
        body = {**head, "choices": [{"index": 0, "delta": step[0], "finish_reason": step[1]}]}
        if step[1]:
            body["usage"] = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        yield f"data: {json.dumps(body)}\n\n"
