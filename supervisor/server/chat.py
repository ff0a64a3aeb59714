"""The chat page's files, and the one thing that it needs beyond A2A: the team with its health."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from protocol.responses import json_response
from supervisor.engine import Engine
from supervisor.server.gate import admitted

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types dompurify"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class PageFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=Path(__file__).parent / "page")

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        if path.endswith(".js"):  # Windows' registry may call it text/plain, which will not run.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response

    async def serve_index(self, request: Request) -> Response:
        return await self.get_response("index.html", request.scope)


async def serve_team(engine: Engine, request: Request) -> Response:
    _, asker = admitted(request)
    await engine.team.settled()
    agents = [
        {
            "name": agent.name,
            "description": agent.description,
            "examples": agent.examples[:10],
            "healthy": agent.card is not None and not agent.trouble,
            "problem": agent.trouble,
        }
        for agent in engine.team.open_to(asker.caller)
    ]
    who = {
        "caller": asker.caller.label,
        "callerId": asker.caller.id,
        "groups": asker.caller.groups,
        "signIn": request.scope["supervisor.way_in"],
    }
    return json_response({"name": engine.settings.name, **who, "agents": agents})
