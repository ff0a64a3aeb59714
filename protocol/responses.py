"""HTTP bodies in and out: bounded JSON requests, JSON responses and event streams."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from protocol import codec, errors

PING = 3
"""Seconds between pings: httpx clients give up after 5 s of silence."""
_SLOWEST = 1024
"""Bytes a second that an upload must keep up."""
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{'))
_SURROGATE_SIGNS = (b"\\ud", b"\\uD", b"\xed", b"\0")
"""As an escape, in UTF-8 and in UTF-16. Without one, a large body is spared a walk."""


@dataclass(frozen=True)
class HttpLimits:
    request_size: int
    json_depth: int
    stall: float
    """Seconds that a client may leave its stream unread, or its upload unsent."""
    grace: float
    """Seconds that a stream may go on after the server is told to stop."""


class TooSlow(errors.Refusal):
    wire = errors.Wire(-32600, 408, "DEADLINE_EXCEEDED", "REQUEST_TIMEOUT")


async def read_json(request: Request, limits: HttpLimits) -> Any:
    """A request's JSON body, or `{}` if it has none.

    Raises:
        A2AError: it is too large, too slow, of another content type, or not JSON.
    """
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # The form type is what `curl -d` sends when it is not told otherwise.
    is_json = kind.endswith("json") or kind in ("", "application/x-www-form-urlencoded")
    body = await read_body(request, limits)
    if body and not is_json:
        raise errors.ContentTypeNotSupported("the Content-Type must be application/json")
    # An empty one takes 3 bytes to send, and 70 to hold.
    if _has_more_containers(body, most := max(2**20, limits.request_size // 16)):
        raise errors.TooLarge(f"the request is over the limit of {most} objects and arrays")
    try:
        value = codec.loads(body or b"{}", limits.json_depth)
    except ValueError as error:
        raise errors.ParseError(f"invalid JSON: {error}") from None
    return codec.mend(value) if any(sign in body for sign in _SURROGATE_SIGNS) else value


async def read_body(request: Request, limits: HttpLimits) -> bytes:
    """Raises `A2AError` if it is too large, too slow or cut short."""
    too_large = f"the request is over the limit of {limits.request_size} bytes"
    if int(request.headers.get("content-length") or 0) > limits.request_size:
        raise errors.TooLarge(too_large)
    body, now = bytearray(), asyncio.get_running_loop().time
    due = now() + limits.stall
    try:
        async with asyncio.timeout_at(due) as deadline:
            async for received in request.stream():
                body += received
                if len(body) > limits.request_size:
                    raise errors.TooLarge(too_large)
                due = min(due + len(received) / _SLOWEST, now() + limits.stall)
                deadline.reschedule(due)
    except ClientDisconnect:
        raise errors.ParseError("the request was cut short") from None
    except TimeoutError:
        raise TooSlow(f"the upload stalled past the limit of {limits.stall:g} s") from None
    return bytes(body)


def _has_more_containers(body: bytes, most: int) -> bool:
    if body.count(b"{") + body.count(b"[") <= most:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    return sum(map(len, structure.split(b'"')[::2])) > most


def json_response(body: object, status: int = 200) -> Response:
    return Response(codec.dumps(body), status, media_type="application/json")


def error_response(error: errors.A2AError, body: object = None) -> Response:
    """An error with its HTTP status and headers, by default in the HTTP+JSON shape."""
    response = json_response(body or {"error": error.as_rest()}, error.wire.http)
    if isinstance(error, errors.Refusal) and error.retry_after:
        response.headers["Retry-After"] = str(error.retry_after)
    if isinstance(error, errors.Unauthenticated):
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, TooSlow):
        response.headers["Connection"] = "close"
    return response


def frame(data: object, event_id: str = "") -> bytes:
    if event_id:
        return b"id: %b\ndata: %b\n\n" % (event_id.encode(), codec.dumps(data))
    return b"data: %b\n\n" % codec.dumps(data)


class EventStream(Response):
    """Sends bytes that are already framed, so that events ready together leave in one write.

    It uses bare tasks: a task group, and a scope for each send, cost a tenth of a short request.
    The frames have a task to themselves, so a chunk does not wake each middleware on its way.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        frames: AsyncGenerator[bytes, None],
        limits: HttpLimits,
        ping: bytes = b": ping\n\n",
        on_close: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`on_close` is called if the client leaves before the end."""
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._frames, self._limits, self._ping, self._on_close = frames, limits, ping, on_close
        self._has_left = self._has_stalled = False
        self._streaming = anyio.CancelScope()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            await self._stream(receive, send)
        if not (self._has_left or self._has_stalled):
            await self._send_in_time(send, b"", more=False)
        elif self._has_left and self._on_close:
            await self._on_close()

    async def _stream(self, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._send_frames(send))
        listening = asyncio.create_task(self._listen(receive))
        try:
            await self._keep_alive(send, sending)
        finally:
            listening.cancel()
            if not sending.done():
                self._streaming.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([sending])
        sending.result()

    async def _send_frames(self, send: Send) -> None:
        async with contextlib.aclosing(self._frames):
            with self._streaming:
                async for body in self._frames:
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                    del body  # Or an idle stream would hold it.

    async def _listen(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._has_left = True
        self._streaming.cancel()

    async def _keep_alive(self, send: Send, sending: "asyncio.Task[None]") -> None:
        """Ping until the end, or until the reader stalls and is dropped. It can resume.

        A stalled reader blocks pings too, so events need not each pay for a timer.
        """
        while not self._has_stalled:
            await asyncio.wait([sending], timeout=PING)
            if sending.done():
                return
            if _is_stopping():
                ending = anyio.current_time() + self._limits.grace
                self._streaming.deadline = min(self._streaming.deadline, ending)
            await self._send_in_time(send, self._ping, more=True)

    async def _send_in_time(self, send: Send, body: bytes, more: bool) -> None:
        try:
            async with asyncio.timeout(self._limits.stall):
                await send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:  # A timeout is one too.
            self._has_stalled = True


def _is_stopping() -> bool:
    """A uvicorn that we are mounted in tells us of its end only once all streams have closed."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False)
