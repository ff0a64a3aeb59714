"""Replies recorded from real frameworks with scripted models. The readings are model-labelled."""

import gzip
import json
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

with gzip.open(Path(__file__).parents[3] / "data/captures.jsonl.gz") as file:
    CAPTURES = [json.loads(line) for line in file]


def replaying(capture):
    polls = list(capture["polls"])

    async def body():
        yield capture["body"]
        if capture["stream_end"] == "truncated":
            raise ConnectionError("the recorded link was cut here")

    async def respond(request):
        if request.url.path == capture["card_path"]:
            return JSONResponse(capture["card"])
        sent = await request.json() if request.method == "POST" else {}
        if "message" in sent.get("params", sent):
            return StreamingResponse(body(), media_type=capture["content_type"])
        if polls:
            return Response(polls.pop(0), media_type="application/json")
        return JSONResponse({"error": {"code": -32001, "message": "Task not found"}})

    paths = {capture["card_path"], capture["path"], capture["path"].replace(":stream", ":send")}
    return Starlette(routes=[Route(path, respond, methods=["GET", "POST"]) for path in paths])


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda capture: capture["name"])
async def test_a_recorded_reply_reads_as_expected(world, capture):
    url = await world.serve(replaying(capture)) + capture["card_path"].partition("/.well")[0]
    stream = await (await world.team(x=url)).stream("How is the tide?")
    expect = capture["expect"]
    has_content = expect["text"] or expect["data"]
    unusable = expect["state"] == "working" or (expect["state"] == "completed" and not has_content)
    assert stream.state == ("failed" if unusable else expect["state"])
    live = stream.texts.get("x", "")
    assert live in [expect["text"], *capture.get("also_acceptable_text", [])]
    if "question" in capture:
        assert capture["question"] in stream.last_words
    if stream.state == "completed":
        parts = stream.answer["parts"]
        assert "".join(part.get("text", "") for part in parts) == live
        assert repr([part["data"] for part in parts if "data" in part]) == repr(expect["data"])
        assert sum("raw" in part or "url" in part for part in parts) == expect["files"]
        is_rich = expect["data"] or expect["files"]
        assert stream.answer["metadata"]["mode"] == ("passthrough" if is_rich else "text")
