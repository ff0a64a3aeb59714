"""The OpenAI-compatible front door, for Open WebUI and LibreChat."""

from starlette.requests import Request
from starlette.responses import Response

from protocol.models import Json
from protocol.responses import HttpLimits, json_response
from supervisor.engine import Engine


async def serve_completion(engine: Engine, limits: HttpLimits, request: Request) -> Response:
    from supervisor.server.doors.openai import completions  # Most servers are never asked.

    return await completions.serve(engine, limits, request)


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
