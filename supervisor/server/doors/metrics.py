"""`/metrics`, for one caller."""

from starlette.requests import Request
from starlette.responses import Response

from supervisor.engine import Engine
from supervisor.observe.metrics import CONTENT_TYPE
from supervisor.server.gate import admitted


async def serve_metrics(engine: Engine, request: Request) -> Response:
    _, asker = admitted(request)
    sees_all = asker.caller.is_among(engine.settings.server.scrapers)
    seen = engine.team if sees_all else engine.team.open_to(asker.caller)
    up = {agent.name: not agent.trouble for agent in seen}
    return Response(engine.telemetry.text(up), media_type=CONTENT_TYPE)
