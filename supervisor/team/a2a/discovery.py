"""Finding an agent's card, and from it the address to call."""

from dataclasses import replace
from pathlib import Path

import aiohttp
import anyio
from yarl import URL

from protocol import codec, errors
from protocol.cards import WELL_KNOWN, Card, Interface, read_card
from protocol.client import link_error, read_body
from supervisor.errors import SettingsError
from supervisor.settings import reading
from supervisor.settings.members import AgentSettings
from supervisor.team.a2a.connection import Connection

_PATIENCE = 10
_MAX_SIZE = 4 * 2**20


def card_from_file(name: str, path: str) -> Card:
    try:
        return _parse(reading.read_text(Path(path)), path)
    except (SettingsError, errors.A2AError) as error:
        raise SettingsError(f"agents.{name}.card: {error}") from None


async def fetch_card(connection: Connection, settings: AgentSettings) -> Card:
    """Raises `A2AError`, which is `MethodNotFound` if the server is up but has no card."""
    url = URL(settings.url)
    base = _base_path(url)
    places = [url] if url.path.endswith(".json") else []
    places = places or [url.with_path(base + path, keep_query=True) for path in WELL_KNOWN]
    if base and not url.path.endswith(".json"):  # It may be the endpoint, or a card's own address.
        places += [url, *(url.with_path(path) for path in WELL_KNOWN)]
    first: errors.A2AError | None = None
    for place in places:
        try:
            return await _fetch(connection, place)
        except (errors.MethodNotFound, errors.InvalidAgentResponse) as error:
            if not first or (type(error) is not errors.MethodNotFound and place != url):
                first = first if isinstance(first, errors.InvalidAgentResponse) else error
    assert first
    raise first


def interfaces(settings: AgentSettings, card: Card) -> list[Interface]:
    """The ways to call an agent, the likeliest first. Only a path is ever taken from a card."""
    url = URL(settings.url)
    own = url.with_path(_base_path(url) or "/", keep_query=True)
    addresses = [own]
    if settings.endpoint:
        addresses = [URL(settings.endpoint)]
    elif advertised := _path_of(card.interface.url):
        named = url.with_path(advertised.raw_path, encoded=True)
        addresses = [named.with_query({**advertised.query, **url.query})]
        if _base_path(url) and own.path.rstrip("/") != named.path.rstrip("/"):
            addresses.append(own)  # Behind a proxy's prefix, which its card knows nothing of.
    first = card.interface
    other = replace(first, version="0.3" if first.version == "1.0" else "1.0")
    return [replace(way, url=str(address)) for address in addresses for way in (first, other)]


async def _fetch(connection: Connection, url: URL) -> Card:
    try:
        with anyio.fail_after(_PATIENCE):
            headers = {"Accept": "application/json", "A2A-Version": "1.0"}
            async with await connection.request("GET", str(url), headers, None) as response:
                body = await read_body(response, _MAX_SIZE)
    except TimeoutError:
        raise errors.Unreachable(f"no card within {_PATIENCE} s") from None
    except (aiohttp.ClientError, OSError) as error:
        raise link_error(error) from None
    if response.status in (404, 405):
        raise errors.MethodNotFound(f"no card at {url.path} (HTTP {response.status})")
    if response.status >= 300:
        raise errors.A2AError(f"HTTP {response.status} for its card at {url.path}")
    return _parse(reading.decode(body), url.path)


def _parse(text: str, place: str) -> Card:
    try:
        body = codec.mend(codec.loads(text.encode(), 100))
    except ValueError as error:
        raise errors.InvalidAgentResponse(f"the card at {place} is not JSON: {error}") from None
    try:
        return read_card(body)
    except ValueError as error:
        raise errors.InvalidAgentResponse(f"the card at {place} is unusable: {error}") from None


def _base_path(url: URL) -> str:
    if url.path.endswith(".json"):
        return url.path.rpartition("/")[0].removesuffix("/.well-known")
    return url.path.rstrip("/")


def _path_of(address: str) -> URL | None:
    try:
        return URL(address if "://" in address or address[0] == "/" else f"http://{address}")
    except (ValueError, IndexError):
        return None
