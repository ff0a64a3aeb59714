"""Who is calling: a bearer token's name, or a JWT's issuer and subject."""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from protocol import codec
from protocol.client import read_body
from protocol.dialects import obj, objects
from protocol.errors import A2AError, Unauthenticated, Unavailable
from protocol.models import Json
from supervisor.core.caller import Caller
from supervisor.observe import logs
from supervisor.settings.auth import AuthSettings
from supervisor.team.a2a.connection import new_session, proxy_for

_ALGORITHMS = [
    "EdDSA",
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
]
_KEYS_LIFE = 300
_KEYS_PAUSE = 1
"""Seconds between fetches, however many tokens name a key that we do not have."""


class Authenticator:
    def __init__(self, settings: AuthSettings) -> None:
        self._settings = settings
        # Looking up a digest takes no time that depends on how much of a token is right.
        self._names = {_digest(t.get_secret_value()): name for name, t in settings.tokens.items()}
        self._keys: list[Json] = []
        self._fetched = float("-inf")
        self._fetching = asyncio.Lock()

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        """Raises `Unauthenticated`, or `Unavailable` if the issuer's keys cannot be had."""
        settings = self._settings
        if not settings.enabled:
            return Caller()
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("send a token in the header Authorization: Bearer <token>")
        if name := self._names.get(_digest(token)):
            user = headers.get(settings.user_header.lower())
            if user and name in settings.trusted_proxies:
                return Caller(f"{name}/{quote(user, safe='@', encoding='latin-1')}", name)
            return Caller(name, name)
        if not settings.jwks_url or token.count(".") != 2:
            raise Unauthenticated("the token is not valid")
        subject = await self._verify(token)
        # A subject must not pass for the token of the same name in an `allow` list.
        is_taken = subject.partition("/")[0] in settings.tokens
        return Caller(f"{settings.issuer}#{subject}", "" if is_taken else subject)

    async def _verify(self, token: str) -> str:
        import jwt  # Its cryptography is slow to import, and most servers never need it.

        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise Unauthenticated("the token is not signed with a public key")
            *others, key = await self._keys_for(header.get("kid"))
            for other in others:  # The token names no key, and the issuer has several.
                with contextlib.suppress(jwt.PyJWTError):
                    jwt.PyJWS().decode(token, jwt.PyJWK(other, header["alg"]), _ALGORITHMS)
                    key = other
            claims = jwt.decode(
                token,
                jwt.PyJWK(key, key.get("alg") or header["alg"]),
                _ALGORITHMS,
                options={"require": ["exp", "iss", "aud", "sub"]},
                audience=self._settings.audience,
                issuer=self._settings.issuer,
                leeway=5,
            )
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError) as error:
            raise Unauthenticated(f"the token is not valid ({type(error).__name__})") from None
        return str(claims["sub"])

    async def probe(self) -> None:
        """Raises `Refusal` if the issuer's keys cannot be had."""
        await self._keys_for(None)

    async def _keys_for(self, key_id: Any) -> list[Json]:
        def find() -> list[Json]:
            keys = (key for key in self._keys if key.get("use", "sig") == "sig")
            return [key for key in keys if key_id in (None, key.get("kid"))]

        asked = time.monotonic()
        if not find() or asked - self._fetched > _KEYS_LIFE:
            async with self._fetching:
                if self._fetched < asked:  # Or else a fetch that we waited for has just ended.
                    await asyncio.sleep(max(self._fetched + _KEYS_PAUSE - time.monotonic(), 0))
                    await self._fetch_keys()
        if found := find():
            return found
        if not self._keys:
            raise Unavailable("the issuer's keys cannot be fetched; try again", retry_after=2)
        raise Unauthenticated("the token is signed with an unknown key")

    async def _fetch_keys(self) -> None:
        """On a failure the old keys stay, so that the issuer's outage is not ours."""
        url = URL(self._settings.jwks_url or "")
        try:
            async with asyncio.timeout(5), new_session() as session:
                response = await session.get(url, proxy=proxy_for(url), raise_for_status=True)
                self._keys = objects(obj(codec.loads(await read_body(response, 2**20)))["keys"])
        except (aiohttp.ClientError, OSError, ValueError, KeyError, A2AError) as error:
            logs.warning("Cannot fetch auth.jwks_url", error=type(error).__name__)
        self._fetched = time.monotonic()


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
