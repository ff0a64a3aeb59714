"""What is sent too large or too slowly, on a bare socket."""

import asyncio
import contextlib
import json

from protocol import codec
from tests.support.agent import says
from tests.support.client import question, state_of

POST = b"POST /message:send HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


async def exchange(team, *pieces, pause=0):
    """All that the server says until it closes the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", team.server.port)

    async def write():
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(pause)

    writing, said = asyncio.create_task(write()), b""
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        async with asyncio.timeout(20):
            while more := await reader.read(2**16):
                said += more
    writing.cancel()
    return said


async def test_a_request_that_is_too_large_or_never_ends_is_dropped_and_others_are_not(world):
    team = await world.process({"limits": {"stall": 1}}, x=[1.5, *says("late")])
    body = codec.dumps(question("q" * 200_000))
    closing = POST.replace(b"Host", b"Connection: close\r\nHost")
    chunked = POST.replace(b"Content-Length: %d", b"Transfer-Encoding: chunked")
    cases = [
        (b"HTTP/1.1 431", [GET + b"X: " + b"x" * 2**16]),
        (b"HTTP/1.1 431", [GET + b"X: y\r\n" * 11_000]),
        (b"HTTP/1.1 431", [b"GET /" + b"x" * 2**16]),
        (b"HTTP/1.1 200", [GET + b"Connection: close\r\nX: " + b"x" * 60_000 + b"\r\n\r\n"]),
        (b"", []),
        (b"", [GET, *[b"X: y\r\n"] * 300]),
        (b"", [chunked + b"0\r\nX: " + b"x" * 2**18]),
        (b"HTTP/1.1 200", [GET + b"\r\n", *[b"\r\n"] * 300]),
        (b"HTTP/1.1 408", [POST % 2**20 + b" " * 2**19]),
        (b"HTTP/1.1 408", [POST % 2**20, *[b" "] * 300]),
        (b"HTTP/1.1 413", [POST % 2**30, *[b" "] * 300]),
        (
            b"HTTP/1.1 200",
            [closing % len(body), *(body[n : n + 10**4] for n in range(0, len(body), 10**4))],
        ),
    ]
    said = await asyncio.gather(*(exchange(team, *sent, pause=0.1) for _, sent in cases))
    assert [reply[:12] for reply in said] == [status for status, _ in cases]
    assert b"65536 bytes" in said[0] and b"limit of 1 s" in said[8]
    assert state_of(json.loads(said[-1].partition(b"\r\n\r\n")[2])["task"]) == "completed"
