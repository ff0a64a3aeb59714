"""What every request passes before any door: the Host, the origin, the caller and the rate."""

import contextlib
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from protocol.cards import WELL_KNOWN
from protocol.errors import Forbidden, Refusal
from protocol.responses import error_response
from supervisor.engine import Engine
from supervisor.observe import logs
from supervisor.runs.tasks import Asker, Tasks
from supervisor.server.auth import Authenticator
from supervisor.server.rate import RateLimit
from supervisor.settings.schema import Settings

_PROBES = ("/healthz", "/readyz")
_PUBLIC = ("/", "/favicon.ico", *_PROBES, *WELL_KNOWN)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def exposure(settings: Settings) -> str:
    """Why it is unsafe to listen as the settings say, if it is."""
    host = settings.server.host.strip("[]")
    if is_loopback(host) or settings.auth.enabled or settings.server.allow_unauthenticated:
        return ""
    advice = "set [auth], or pass --allow-unauthenticated"
    return f"server.host: anyone who can reach {host} could use your agents; {advice}"


def admitted(request: Request) -> tuple[Tasks, Asker]:
    """The tasks, and who is asking, for a request that the gate has let through."""
    found: tuple[Tasks, Asker] = request.scope["supervisor"]
    return found


class Gate:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        settings = engine.settings
        self._app, self._engine, self._server = app, engine, settings.server
        self._authenticator = Authenticator(settings.auth)
        self._rate = RateLimit(settings.limits.requests_per_minute)
        public = urlsplit(settings.server.public_url or "")
        self._prefix = public.path
        self._hosts = {public.hostname or "localhost", *map(str.lower, self._server.allowed_hosts)}
        self._origins = {origin.lower() for origin in self._server.cors_origins}
        self._origins |= {f"{public.scheme}://{public.netloc}".lower()}
        self._on_loopback = is_loopback(self._server.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._prefix and self._has_prefix(scope):
            scope["root_path"] = scope.get("root_path") or self._prefix
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        headers = {
            key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]
        }
        try:
            self._check_host(scope, path, headers)
            tasks = await self._engine.tasks()
            is_read = scope["method"] in ("GET", "HEAD")
            if not (is_read and (path in _PUBLIC or not path or path.startswith("/static/"))):
                self._check_origin(headers)
                caller = await self._authenticator.identify(headers)
                self._rate.take(caller.id)
                scope["supervisor"] = tasks, Asker(caller, _as_written(headers))
        except Refusal as error:
            if error.wire.http in (401, 403):
                logs.info("Request refused", status=error.wire.http, reason=str(error))
            rpc = {"jsonrpc": "2.0", "id": None, "error": error.as_jsonrpc()}
            return await error_response(error, rpc if path == "/" else None)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _has_prefix(self, scope: Scope) -> bool:
        """A proxy may or may not strip the public prefix, which may look like a route of ours."""
        return f"{scope['path']}/".startswith(f"{self._prefix}/") and not any(
            route.matches(scope)[0] == Match.FULL for route in scope["app"].routes
        )

    def _check_host(self, scope: Scope, path: str, headers: Mapping[str, str]) -> None:
        """A page can point its own name at 127.0.0.1, but cannot hide that name from us."""
        host = headers.get("host", "localhost").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name in self._hosts or is_loopback(name) or "*" in self._hosts:
            return
        if path in _PROBES and (":" in name or not name.strip("0123456789.")):
            return  # Probes come by IP address.
        bound = (scope.get("server") or ("",))[0]
        if self._server.allowed_hosts or (self._on_loopback and is_loopback(bound)):
            raise Forbidden("this Host is not ours; set server.public_url or server.allowed_hosts")

    def _check_origin(self, headers: Mapping[str, str]) -> None:
        origin = headers.get("origin", "").lower()
        if not origin or origin in self._origins or "*" in self._origins:
            return
        # Behind a proxy the Host may be rewritten, but a browser's own word can be trusted.
        same = origin.partition("://")[2] == headers.get("host", "").lower()
        if not same and headers.get("sec-fetch-site") != "same-origin":
            raise Forbidden(
                "pages of other sites may not call this server; see server.cors_origins"
            )


def _as_written(headers: Mapping[str, str]) -> dict[str, str]:
    """Headers as text. Most clients write UTF-8, as we do to agents; a browser writes Latin-1."""
    written = dict(headers)
    for name, value in headers.items():
        if not value.isascii():
            with contextlib.suppress(UnicodeDecodeError):
                written[name] = value.encode("latin-1").decode()
    return written
