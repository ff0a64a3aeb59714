"""`GET /tasks/{id}/calls`: how an answer came about."""

from starlette.requests import Request
from starlette.responses import Response

from protocol.responses import json_response
from supervisor.server.gate import admitted


async def serve_calls(request: Request) -> Response:
    from supervisor.explain.account import account

    tasks, asker = admitted(request)
    history = await tasks.load(asker, request.path_params["id"], as_reader=True)
    return json_response(account(history))
