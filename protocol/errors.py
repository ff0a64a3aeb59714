"""Every error of the protocol, with its code on each binding."""

from typing import Any, ClassVar, NamedTuple

from protocol.models import Json


class Wire(NamedTuple):
    code: int
    http: int
    status: str
    reason: str


class A2AError(Exception):
    """An error that the protocol can carry, whether we raised it or a peer did."""

    wire: ClassVar[Wire] = Wire(-32603, 500, "INTERNAL", "INTERNAL_ERROR")
    retry_after: int | None = None
    """Seconds to wait before another try."""
    data: Any = ""
    """What a peer's error held beside its message."""

    def details(self) -> list[Json]:
        info = "type.googleapis.com/google.rpc.ErrorInfo"
        return [{"@type": info, "reason": self.wire.reason, "domain": "a2a-protocol.org"}]

    def as_jsonrpc(self) -> Json:
        return {"code": self.wire.code, "message": str(self), "data": self.details()}

    def as_rest(self) -> Json:
        head = {"code": self.wire.http, "status": self.wire.status}
        return {**head, "message": str(self), "details": self.details()}


class ParseError(A2AError):
    wire = Wire(-32700, 400, "INVALID_ARGUMENT", "PARSE_ERROR")


class InvalidRequest(A2AError):
    wire = Wire(-32600, 400, "INVALID_ARGUMENT", "INVALID_REQUEST")


class MethodNotFound(A2AError):
    wire = Wire(-32601, 404, "NOT_FOUND", "METHOD_NOT_FOUND")


class InvalidParams(A2AError, ValueError):
    wire = Wire(-32602, 400, "INVALID_ARGUMENT", "INVALID_PARAMS")


class TaskNotFound(A2AError):
    wire = Wire(-32001, 404, "NOT_FOUND", "TASK_NOT_FOUND")


class TaskNotCancelable(A2AError):
    wire = Wire(-32002, 400, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE")


class PushNotSupported(A2AError):
    wire = Wire(-32003, 400, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED")


class UnsupportedOperation(A2AError):
    wire = Wire(-32004, 400, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION")


class ContentTypeNotSupported(A2AError):
    # We raise it for a request's Content-Type header alone, where HTTP asks for 415.
    wire = Wire(-32005, 415, "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED")


class InvalidAgentResponse(A2AError):
    wire = Wire(-32006, 500, "INTERNAL", "INVALID_AGENT_RESPONSE")


class ExtendedCardNotConfigured(A2AError):
    wire = Wire(-32007, 400, "FAILED_PRECONDITION", "EXTENDED_AGENT_CARD_NOT_CONFIGURED")


class ExtensionRequired(A2AError):
    wire = Wire(-32008, 400, "FAILED_PRECONDITION", "EXTENSION_SUPPORT_REQUIRED")


class VersionNotSupported(A2AError):
    wire = Wire(-32009, 400, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED")


class Refusal(A2AError):
    """Turned away before any work began. Even JSON-RPC answers these with their HTTP status."""

    def __init__(self, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unauthenticated(Refusal):
    wire = Wire(-32000, 401, "UNAUTHENTICATED", "UNAUTHENTICATED")


class Forbidden(Refusal):
    wire = Wire(-32000, 403, "PERMISSION_DENIED", "PERMISSION_DENIED")


class TooLarge(Refusal):
    wire = Wire(-32600, 413, "INVALID_ARGUMENT", "REQUEST_TOO_LARGE")


class RateLimited(Refusal):
    wire = Wire(-32000, 429, "RESOURCE_EXHAUSTED", "RATE_LIMITED")


class Unavailable(Refusal):
    wire = Wire(-32603, 503, "UNAVAILABLE", "UNAVAILABLE")


class LinkError(A2AError):
    """The link to a peer broke. The request may have arrived."""


class Unreachable(LinkError):
    """No connection was made, so the request did not arrive."""


class BadCertificate(Unreachable):
    pass


class NotFound(MethodNotFound):
    """HTTP 404 or 405, with no error of the protocol."""


class ServerError(A2AError):
    """HTTP 5xx, with no more telling error of the protocol."""


def is_internal(error: A2AError) -> bool:
    return type(error) in (A2AError, ServerError)


def may_pass(error: A2AError) -> bool:
    """Whether a read that met this error is worth trying again."""
    return is_internal(error) or isinstance(error, LinkError | RateLimited | Unavailable)


def may_be_at_work(error: A2AError) -> bool:
    """Whether a peer may have taken up a request, since this is not its word on it."""
    is_unclear = isinstance(error, LinkError | InvalidAgentResponse)
    return is_unclear and not isinstance(error, Unreachable)


_ERRORS = [kind for kind in A2AError.__subclasses__() if "wire" in vars(kind)]
_BY_CODE = {kind.wire.code: kind for kind in _ERRORS}
_BY_REASON = {kind.wire.reason: kind for kind in _ERRORS}


def from_wire(error: Any) -> A2AError:
    """The exception for a peer's error object, of either binding."""
    if not isinstance(error, dict):
        return A2AError(str(error))
    code, details = error.get("code"), error.get("details")
    kind = _BY_CODE.get(code, A2AError) if isinstance(code, int) else A2AError
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict):
            kind = _BY_REASON.get(str(detail.get("reason")), kind)
    found = kind(str(error.get("message") or f"error {code}"))
    found.data = error.get("data") or details or ""
    return found
