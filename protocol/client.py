"""An A2A client for 1.0 and 0.3, over JSON-RPC and HTTP+JSON. Everything it returns is 1.0."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import quote

import aiohttp
import anyio

from protocol import chunks, codec, errors, v03
from protocol.cards import Interface
from protocol.dialects import obj, read_event
from protocol.models import Json, Message, StreamResponse
from protocol.sse import Decoder

Send = Callable[[str, str, Mapping[str, str], bytes | None], Awaitable[aiohttp.ClientResponse]]
"""Makes one HTTP request from its method, URL, headers and body."""
Offer = Callable[[chunks.Chunk], bool]

_REST = {
    "SendMessage": ("POST", "/message:send"),
    "SendStreamingMessage": ("POST", "/message:stream"),
    "GetTask": ("GET", "/tasks/{}"),
    "CancelTask": ("POST", "/tasks/{}:cancel"),
    "SubscribeToTask": ("GET", "/tasks/{}:subscribe"),
}
_STREAMING = ("SendStreamingMessage", "SubscribeToTask")
_LARGE = 2**20
_BY_STATUS: dict[int, type[errors.A2AError]] = {
    401: errors.Unauthenticated,
    403: errors.Forbidden,
    404: errors.NotFound,
    405: errors.NotFound,
    501: errors.UnsupportedOperation,
    502: errors.LinkError,
    503: errors.LinkError,
    504: errors.LinkError,
}


@dataclass(frozen=True)
class Limits:
    event_size: int = 32 * 2**20
    json_depth: int = 100


class Events:
    """The events of one response, in batches of those that arrived together.

    Iterating raises `A2AError` for the peer's errors, and `LinkError` if the link breaks.
    A response that is not a stream is one batch of one event. Close it when done.
    """

    def __init__(self, response: aiohttp.ClientResponse, limits: Limits, boxed: bool) -> None:
        self.offer: Offer | None = None
        """Is offered each chunk that comes alone. One that it takes is in no batch."""
        self._response = response
        # Not `content_type`, which costs each open response a parse and 1.5 KiB.
        self._kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        self._limits = limits
        self._boxed = boxed
        self._decoder = Decoder(limits.event_size)
        self._ready: list[StreamResponse] = []
        self._error: errors.A2AError | None = None
        self._ended = False

    @property
    def last_id(self) -> str:
        return self._decoder.last_id

    @property
    def arrived(self) -> bool:
        """Whether all of it is here, so that reading it waits for nothing."""
        return self._ended or self._response.content.is_eof()

    @property
    def exhausted(self) -> bool:
        return not self._ready and (self._ended or self._response.content.at_eof())

    @property
    def is_stream(self) -> bool:
        kind = self._kind
        return "event-stream" in kind or "ndjson" in kind or "jsonl" in kind

    @property
    def starts_with_task(self) -> bool:
        return bool(self._ready) and "task" in self._ready[0]

    def close(self) -> None:
        self._response.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[StreamResponse]:
        while not self._ready:
            if self._error:
                raise self._error
            if self._ended:
                raise StopAsyncIteration
            try:
                received = await self._response.content.readany()
            except (aiohttp.ClientError, OSError) as error:
                raise link_error(error) from None
            self._ended = not received
            frames = self._decoder.feed(received) if received else self._decoder.close()
            self._take(frames, self.offer if len(frames) == 1 else None)
            if frames and len(frames[0]) > _LARGE:  # Other streams have waited; they go first.
                await anyio.sleep(0.005)
        batch, self._ready = self._ready, []
        return batch

    async def _begin(self) -> None:
        """Wait for the first event, so that a refusal is raised by the request itself."""
        response = self._response
        if response.status >= 300:
            raise _refusal(response, await read_body(response, self._limits.event_size))
        if self.is_stream:
            self._ready = await anext(self, [])
            return
        body = await read_body(response, self._limits.event_size)
        self._take([body])
        if self._error and not self._ready and not body.lstrip().startswith(b"<"):
            # It may be a stream under the wrong content type.
            error, self._error = self._error, None
            self._take(self._decoder.feed(body) + self._decoder.close())
            self._error = self._error if self._ready else error
            if not self._ready and _may_be_cut(response, body):
                self._error = errors.LinkError("its response ended half way")
        self._ended = True
        if not self._ready:
            raise self._error or errors.InvalidAgentResponse("sent no task or message")

    def _take(self, frames: list[bytes], offer: Offer | None = None) -> None:
        """Parse frames. An error is raised only after the events that came before it."""
        for frame in frames:
            if chunk := chunks.read_chunk(frame):
                if not (
                    offer(chunk) if offer else self._ready and chunks.join(self._ready[-1], chunk)
                ):
                    self._ready.append(chunk.event())
                continue
            try:
                event = read_event(codec.loads(frame, self._limits.json_depth), self._boxed)
            except errors.A2AError as error:
                self._error = error
                return
            except ValueError as error:
                if not self._is_noise(frame):
                    kind = self._kind or "a body"
                    self._error = errors.InvalidAgentResponse(f"sent {kind}, not JSON: {error}")
                    return
            else:
                if event:
                    self._ready.append(event)
        if self._decoder.torn:
            self._error = errors.LinkError("its stream ended in mid-event")

    def _is_noise(self, frame: bytes) -> bool:
        """Streams carry words such as `[DONE]` and `ping` between their events."""
        is_word = len(frame) < 80 and b"{" not in frame
        return is_word and "event-stream" in self._kind


@dataclass(frozen=True)
class Client:
    """Each method raises `A2AError`, which is `Unreachable` only if nothing was sent."""

    request: Send
    interface: Interface
    headers: Mapping[str, str]
    limits: Limits

    async def send(
        self, message: Message, stream: bool, wait: bool = False, output_modes: Sequence[str] = ()
    ) -> Events:
        old = self.interface.version == "0.3"
        params: Json = {"message": message}
        if old:
            is_rest = self.interface.binding == "HTTP+JSON"
            params["message"] = (v03.write_rest_message if is_rest else v03.write_message)(message)
        settings: Json = {"acceptedOutputModes": output_modes} if output_modes else {}
        if not stream:
            # Early 0.3 servers require the output modes; an empty list takes any.
            old_settings = {"blocking": wait, "acceptedOutputModes": output_modes}
            settings |= old_settings if old else {"returnImmediately": not wait}
        if settings:
            params["configuration"] = settings
        headers = {}
        if uris := message.get("extensions"):
            headers["X-A2A-Extensions" if old else "A2A-Extensions"] = ",".join(uris)
        return await self._call(
            "SendStreamingMessage" if stream else "SendMessage", params, headers
        )

    async def get(self, task_id: str) -> Events:
        return await self._call("GetTask", {"id": task_id})

    async def subscribe(self, task_id: str) -> Events:
        return await self._call("SubscribeToTask", {"id": task_id})

    async def cancel(self, task_id: str) -> Events:
        return await self._call("CancelTask", {"id": task_id})

    async def _call(self, method: str, params: Json, more: Mapping[str, str] = {}) -> Events:
        interface, old = self.interface, self.interface.version == "0.3"
        headers = {
            **self.headers,
            **more,
            "Content-Type": "application/json",
            "Accept": "text/event-stream" if method in _STREAMING else "application/json",
            "A2A-Version": interface.version,
        }
        tenant = "" if old else interface.tenant
        if interface.binding == "JSONRPC":
            verb, url = "POST", interface.url
            params = {**params, "tenant": tenant} if tenant else params
            name = v03.METHODS[method] if old else method
            body: Json = {"jsonrpc": "2.0", "id": 1, "method": name, "params": params}
        else:
            verb, path = _REST[method]
            prefix = "/v1" if old else f"/{quote(tenant, safe='')}" if tenant else ""
            base, mark, query = interface.url.partition("?")
            path = path.format(quote(params.get("id", ""), safe=""))
            url = base.rstrip("/") + prefix + path + mark + query
            body = {key: value for key, value in params.items() if key != "id"}
        try:
            sent = codec.dumps(body) if verb == "POST" else None
            response = await self.request(verb, url, headers, sent)
        except (aiohttp.ClientError, OSError) as error:
            raise link_error(error) from None
        events = Events(response, self.limits, boxed=old and interface.binding == "HTTP+JSON")
        try:
            await events._begin()
        except BaseException:
            response.release()
            raise
        return events


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """A whole body. Raises `A2AError` if it is over the limit or the link breaks."""
    body = bytearray()
    try:
        async for received in response.content.iter_any():
            body += received
            if len(body) > limit:
                raise errors.InvalidAgentResponse(f"sent a body over the limit of {limit} bytes")
    except (aiohttp.ClientError, OSError) as error:
        raise link_error(error) from None
    return bytes(body)


def link_error(error: Exception) -> errors.LinkError:
    """Translate aiohttp's errors, whose own texts may quote a URL with a secret in it."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return errors.BadCertificate(f"its certificate was refused: {error.certificate_error}")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else error.os_error.strerror or "no connection"
        return errors.Unreachable(f"cannot connect to {error.host}:{error.port}: {cause}")
    if isinstance(error, aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError):
        return errors.Unreachable(f"cannot connect ({type(error).__name__})")
    if type(error) is TimeoutError:
        return errors.LinkError("no response in time")
    return errors.LinkError(f"the link broke ({type(error).__name__})")


def retry_after(response: aiohttp.ClientResponse) -> int | None:
    """The seconds that a response asks us to wait, as a number or until a date."""
    stated = response.headers.get("Retry-After", "").strip()
    try:
        seconds = float(stated) if stated[:1].isdecimal() else _until(stated)
        return max(math.ceil(seconds), 0)
    except (ValueError, OverflowError):
        return None


def _until(date: str) -> float:
    when = parsedate_to_datetime(date)
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time()


def http_error(response: aiohttp.ClientResponse, text: str) -> errors.A2AError:
    """The error that a status stands for."""
    status, wait = response.status, retry_after(response)
    # A bare 503 may be a gateway's, after the work began. One that invites a retry is a refusal.
    if status == 429 or (status == 503 and wait is not None):
        kind = errors.RateLimited if status == 429 else errors.Unavailable
        return kind(f"{text} (retry after {wait} s)" if wait else text, wait)
    usual = errors.ServerError if status >= 500 else errors.InvalidRequest
    return _BY_STATUS.get(status, usual)(text)


def _refusal(response: aiohttp.ClientResponse, raw: bytes) -> errors.A2AError:
    try:
        body: Any = obj(codec.loads(raw))
    except ValueError:
        body = {}
    error = errors.from_wire(body.get("error") or body.get("message") or body.get("detail") or "")
    said = f": {error}" if str(error) else f" {response.reason or ''}".rstrip()
    by_status = http_error(response, f"HTTP {response.status}{said}")
    # Gateways give their refusals codes that A2A has for other things, such as -32001.
    is_telling = type(error) is not errors.A2AError and not isinstance(by_status, errors.Refusal)
    return error if is_telling else by_status


def _may_be_cut(response: aiohttp.ClientResponse, body: bytes) -> bool:
    """Whether JSON that only the connection's end delimits has stopped short."""
    is_framed = response.content_length is not None or "Transfer-Encoding" in response.headers
    return not is_framed and body.lstrip().startswith(b"{") and not body.rstrip().endswith(b"}")
