"""The routes that start a workflow, and those that list and decide approvals."""

from functools import partial

from pydantic import Field, StrictBool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from protocol import params
from protocol.errors import InvalidParams, TaskNotFound
from protocol.models import Json, new_id
from protocol.responses import HttpLimits, json_response, read_json
from supervisor.core import inputs, passwords
from supervisor.core.approvals import MAX_REASON
from supervisor.engine import Engine
from supervisor.server.gate import admitted


class Verdict(params.Params):
    approve: StrictBool
    reason: str = Field("", max_length=MAX_REASON)


def routes(engine: Engine, limits: HttpLimits) -> list[Route]:
    return [
        Route("/workflows/{name}", partial(_trigger, engine, limits), methods=["POST"]),
        Route("/approvals", _list),
        Route("/approvals/{id}", _get),
        Route("/approvals/{id}", partial(_decide, limits), methods=["POST"]),
    ]


async def _trigger(engine: Engine, limits: HttpLimits, request: Request) -> Response:
    tasks, asker = admitted(request)
    workflow = engine.team.get(name := request.path_params["name"])
    if not (workflow and workflow.procedure and workflow.admits(asker.caller)):
        known = ", ".join(m.name for m in engine.team.open_to(asker.caller) if m.procedure)
        raise TaskNotFound(f"workflow {name[:100]!r} not found; known workflows: {known or 'none'}")
    has_body = request.headers.get("content-length", "0") != "0"
    has_body = has_body or "transfer-encoding" in request.headers
    parts: list[Json] = [{"text": workflow.name}]
    parts += [{"data": await read_json(request, limits)}] if has_body else []
    body = {"messageId": new_id(), "role": "ROLE_USER", "parts": parts}
    message = params.parse(params.Message, body | {"metadata": {"agents": [workflow.name]}}).model()
    # Nobody may be there to see a form, so a wrong value is refused now.
    schema = workflow.procedure.schema
    given = inputs.first_data(message["parts"]) if schema["properties"] else {}
    if given and (wrong := inputs.faults(given, schema, passwords.fields_of(schema))):
        raise InvalidParams(f"wrong inputs for {workflow.name}: {inputs.describe(wrong)}")
    run = (await tasks.send(asker, message)).run
    return json_response({"id": run.id, "contextId": run.context_id}, 202)


async def _list(request: Request) -> Response:
    tasks, asker = admitted(request)
    return json_response({"approvals": await tasks.approvals.open_to(asker.caller)})


async def _get(request: Request) -> Response:
    tasks, asker = admitted(request)
    return json_response(await tasks.approvals.get(asker.caller, request.path_params["id"]))


async def _decide(limits: HttpLimits, request: Request) -> Response:
    tasks, asker = admitted(request)
    verdict, id_ = (
        params.parse(Verdict, await read_json(request, limits)),
        request.path_params["id"],
    )
    await tasks.approvals.decide(asker, id_, verdict.approve, verdict.reason)
    return json_response({"id": id_, "approved": verdict.approve, "by": asker.caller.label})
