"""HTTP toward one agent: its credentials, its TLS, proxies, and redirects kept to its origin."""

import asyncio
import contextlib
import ssl
import time
import urllib.request
from base64 import b64encode
from collections.abc import Iterable, Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from protocol import codec, errors
from protocol.client import read_body
from protocol.dialects import obj, string
from supervisor.errors import SettingsError
from supervisor.settings.members import AgentSettings, OAuth

_LONGEST_HEADER = 2**16
_UNESCAPED = "%/?:@!$&'()*+,;=[]"


def new_session(sockets: aiohttp.SocketFactoryType | None = None) -> aiohttp.ClientSession:
    # A question that meets a connection which the agent has just closed cannot be sent again, so
    # idle connections are dropped before any common server drops them (gunicorn: 2 s).
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5, socket_factory=sockets)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),  # Callers share this session.
        headers={"User-Agent": "a2a-supervisor", "Accept-Encoding": "identity"},
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


def as_written(address: str) -> URL:
    """An address with its escapes untouched. yarl would undo some, such as an ARN's `%3A`."""
    url, split = URL(address), urlsplit(address)
    path, query = quote(split.path, _UNESCAPED), quote(split.query, _UNESCAPED)
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
    )


def proxy_for(url: URL) -> str | None:
    """The environment's proxy for an address. aiohttp's look-up costs a thread hop each time."""
    proxies = urllib.request.getproxies_environment()
    if not (proxy := proxies.get(url.scheme)):
        return None
    if any(_covers(entry, url) for entry in proxies.get("no", "").replace(",", " ").split()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: URL) -> bool:
    """Whether an entry of NO_PROXY is for an address. urllib knows no networks and no `*.`."""
    with contextlib.suppress(ValueError):
        return ip_address(url.host or "") in ip_network(entry.strip("[]"), strict=False)
    domain = "." + entry.lower().lstrip("*.")
    hosts = f".{url.raw_host}", f".{url.host_subcomponent}:{url.port}"
    return entry == "*" or any(host.endswith(domain) for host in hosts)


class Connection:
    session: aiohttp.ClientSession

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self._headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
        self._secrets = list(self._headers.values())
        url = URL(settings.url)
        self._secrets += url.query.values()
        if url.user:
            self._headers.setdefault("Authorization", _basic(url.user, url.password or ""))
            self._secrets += [url.password or "", self._headers["Authorization"]]
        self._oauth = settings.oauth
        if self._oauth:
            self._secrets.append(self._oauth.client_secret.get_secret_value())
        self._tls = _tls(name, settings)
        self._proxies: dict[tuple[str, str | None, int | None], str | None] = {}
        self._token, self._token_until = "", 0.0
        self._token_lock = asyncio.Lock()

    async def request(
        self, method: str, address: str, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        url = URL(address)
        url = url.with_user(None) if url.raw_user else url
        # Ours come last, so that a caller's header cannot stand in for one of them.
        headers = {key.lower(): value for key, value in (*headers.items(), *self._headers.items())}
        renewed = False
        for _ in range(5):
            if self._oauth:
                headers["authorization"] = f"Bearer {await self._access_token(self._oauth)}"
            response = await self._send(method, url, headers, body)
            if response.status == 401 and self._oauth and not renewed:
                self._token_until, renewed = 0, True
            elif target := _redirect(response, url, method):
                url = target
            else:
                return response
            response.release()
        raise errors.A2AError("it redirects in a loop")

    def redact(self, text: str, forwarded: Iterable[str] = (), shortest: int = 6) -> str:
        """Agents quote the credentials that they refuse."""
        for value in (*self._secrets, self._token, *forwarded):
            for secret in (value, value.rpartition(" ")[2]):
                if len(secret) >= shortest:
                    text = text.replace(secret, "[redacted]")
        return text

    async def _send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | Mapping[str, str] | None,
    ) -> aiohttp.ClientResponse:
        origin = url.scheme, url.host, url.port
        if origin not in self._proxies:
            self._proxies[origin] = proxy_for(url)
        return await self.session.request(
            method,
            url,
            headers=headers,
            data=body,
            ssl=self._tls,
            proxy=self._proxies[origin],
            allow_redirects=False,
        )

    async def _access_token(self, oauth: OAuth) -> str:
        async with self._token_lock:
            if time.monotonic() < self._token_until:
                return self._token
            form = {
                "grant_type": "client_credentials",
                "scope": oauth.scope,
                "audience": oauth.audience,
            }
            form = {key: value for key, value in form.items() if value}
            secret = oauth.client_secret.get_secret_value()
            headers = {"Authorization": _basic(quote(oauth.client_id), quote(secret, safe=""))}
            try:
                async with asyncio.timeout(10):
                    response = await self._send("POST", URL(oauth.token_url), headers, form)
                    async with response:
                        grant = obj(codec.loads(await read_body(response, 2**20)))
            except (aiohttp.ClientError, OSError, ValueError, errors.A2AError) as error:
                cause = type(error).__name__
                raise errors.Unreachable(f"no OAuth token from token_url ({cause})") from None
            self._token = string(grant, "access_token")
            if not self._token:
                cause = string(grant, "error")[:50] or f"HTTP {response.status}"
                raise errors.Unreachable(f"no OAuth token from token_url ({cause})")
            stated = str(grant.get("expires_in")).partition(".")[0]
            life = int(stated) if stated.isdecimal() else 300
            self._token_until = time.monotonic() + life - min(30, life / 2)
            return self._token


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _redirect(response: aiohttp.ClientResponse, url: URL, method: str) -> URL | None:
    follows = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
    if response.status not in follows or "Location" not in response.headers:
        return None
    try:
        target = url.join(URL(response.headers["Location"]))
        if (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port):
            return target
    except ValueError:
        pass
    response.release()
    raise errors.A2AError("it redirects to another origin; set its url to that address")


def _tls(name: str, settings: AgentSettings) -> ssl.SSLContext | bool:
    if not (settings.ca or settings.client_cert):
        return True
    key = "ca"
    try:
        context = ssl.create_default_context(cafile=settings.ca or None)
        if settings.client_cert:
            key = "client_cert"
            context.load_cert_chain(settings.client_cert, settings.client_key or None)
    except OSError as error:
        raise SettingsError(f"agents.{name}.{key}: {error.strerror}; give a PEM file") from None
    return context
