import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import JSONResponse

from supervisor import Supervisor
from supervisor.errors import SettingsError
from supervisor.server.auth import callers, jwts
from tests.support.agent import says

TOKENS = {"auth": {"tokens": {"ann": "ann-token", "bob": "bob-token"}, "trusted_proxies": ["bob"]}}


async def test_jwts_are_checked_against_keys_that_rotate(world, monkeypatch):
    monkeypatch.setattr(jwts, "_KEYS_PAUSE", 0)
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("old", "new")}
    published = ["old"]

    async def jwks(scope, receive, send):
        public = (
            jwt.algorithms.ECAlgorithm.to_jwk(keys[kid].public_key(), True) for kid in published
        )
        body = [{**key, "kid": kid} for key, kid in zip(public, published, strict=True)]
        await JSONResponse({"keys": body})(scope, receive, send)

    settings = {
        "jwks_url": await world.serve(jwks),
        "issuer": "idp",
        "audience": "us",
        **TOKENS["auth"],
    }
    url = (await world.agent(says("a"))).url
    team = await world.team({"auth": settings}, x={"url": url, "allow": ["ann", "una"]})

    async def agents(kid="old", key=None, algorithm="ES256", **changes):
        claims = {"iss": "idp", "aud": "us", "sub": "una", "exp": time.time() + 99, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode(claims, key or keys[kid], algorithm, {"kid": kid} if kid else {})
        response = await team.using(token=token).http("GET", "/team")
        return len((await response.json())["agents"]) if response.ok else response.status

    assert [await agents(), await agents(sub="ann")] == [1, 0]
    wrong = [
        {"iss": "other"},
        {"aud": "them"},
        {"exp": 1},
        {"exp": None},
        {"sub": None},
        {"kid": "new"},
    ]
    for change in [*wrong, {"key": keys["new"]}, {"key": "s" * 32, "algorithm": "HS256"}]:
        assert await agents(**change) == 401, change
    published[:] = ["new"]
    assert [await agents("new"), await agents("old")] == [1, 401]
    published[:] = ["new", "old"]
    assert [await agents("old"), *[await agents("", key) for key in keys.values()]] == [1, 1, 1]
    assert await agents("", ec.generate_private_key(ec.SECP256R1())) == 401


async def test_without_keys_nobody_is_let_in_and_old_keys_outlast_an_outage(
    world, issuer, monkeypatch
):
    monkeypatch.setattr(jwts, "_KEYS_LIFE", 0)
    client = (await world.team({"auth": issuer.settings}, x=says("a"))).using(token=issuer.token())
    statuses = []
    for issuer.is_up in (False, True, False):
        statuses.append((await client.http("GET", "/team")).status)
    assert (statuses, issuer.fetches) == ([503, 200, 200], 3)


async def test_keys_are_fetched_once_and_a_key_that_we_lack_waits_its_turn(
    world, issuer, monkeypatch
):
    team = await world.team({"auth": issuer.settings}, x=says("a"))
    for _ in "12":
        assert (await team.using(token=issuer.token()).http("GET", "/team")).ok
    monkeypatch.setattr(jwts, "_KEYS_PAUSE", 3600)
    unknown = team.using(token=jwt.encode({}, issuer.key, "PS384", {"kid": "unknown"}))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(unknown.http("GET", "/team"), 0.1)
    assert (await team.using(token=issuer.token()).http("GET", "/team")).ok and issuer.fetches == 1


async def test_groups_beyond_the_limit_are_dropped_with_a_warning(
    world, issuer, logged, monkeypatch
):
    monkeypatch.setattr(callers, "_MAX_GROUPS", 2)
    team = await world.team({"auth": issuer.settings}, x=says("a"))
    for groups in (["a", "b"], ["a", "b", "c"]):
        response = await team.using(token=issuer.token(groups=groups)).http("GET", "/team")
        assert (await response.json())["groups"] == ["a", "b"]
    assert logged("A caller has too many groups") == [{"groups": 3, "kept": 2}]


async def listed_as(world, auth, entries):
    """A function that gives those of some `allow` entries that admit a token."""
    url = (await world.agent(says("a"))).url
    agents = {f"a{n}": {"url": url, "allow": [entry]} for n, entry in enumerate(entries)}
    team = await world.team({"auth": auth}, **agents)

    async def admitted(token, headers=None):
        body = await (await team.using(headers, token).http("GET", "/team")).json()
        return [entries[int(agent["name"][1:])] for agent in body["agents"]]

    return admitted


async def test_claims_name_a_person_only_as_what_they_are(world, issuer):
    entries = ["Ada@example.com", "group:sre", "sre", "ci", "ci/x", "idp#root", "group:local"]
    auth = {"tokens": {"ci": "t"}, "groups": {"local": ["ada@example.com"]}, **issuer.settings}
    admitted = await listed_as(world, auth, entries)
    verified = {"email_verified": True}
    for claims, expected in [
        ({"email": "ada@Example.com", **verified}, ["Ada@example.com", "group:local"]),
        ({"email": "ada@example.com", "email_verified": "true"}, [entries[0], "group:local"]),
        ({"email": "ada@example.com", "email_verified": "false"}, []),
        ({"email": "ada@example.com"}, []),
        ({"email": ["ada@example.com"], **verified}, []),
        ({"groups": ["dev", "sre", 7, {}]}, ["group:sre"]),
        ({"groups": "sre"}, ["group:sre"]),
        ({"groups": {"sre": True}}, []),
        ({"sub": "sre"}, ["sre"]),
        ({"sub": "root"}, ["idp#root"]),
        *(
            ({"sub": n, "email": n, **verified}, [])
            for n in ("group:sre", "ci", "ci/x", "idp#root")
        ),
    ]:
        assert await admitted(issuer.token(**claims)) == expected, claims


@pytest.mark.parametrize(
    "claims", [{"realm.example/roles": ["sre"]}, {"realm": {"example/roles": ["sre"]}}]
)
async def test_the_claims_to_read_are_settings(world, issuer, claims):
    auth = {**issuer.settings, "user_claim": "upn", "groups_claim": "realm.example/roles"}
    admitted = await listed_as(world, auth, ["ada", "group:sre", "group:dev"])
    assert await admitted(issuer.token(upn="ada", groups=["dev"], **claims)) == ["ada", "group:sre"]


async def test_tokens_rotate_and_are_put_in_groups(world):
    auth = {
        "tokens": {"ci": ["old", "new"], "ui": "ui-token"},
        "trusted_proxies": ["ui"],
        "groups": {"sre": ["ci", "ui/ada"]},
    }
    admitted = await listed_as(world, auth, ["ci", "group:sre"])
    assert [await admitted("old"), await admitted("new")] == [["ci", "group:sre"]] * 2
    for user, expected in (("ada", ["group:sre"]), ("bob", []), ("group:sre", [])):
        assert await admitted("ui-token", {"X-User": user}) == expected


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"tokens": {"a": []}}, "auth.tokens.a: a token cannot be empty"),
        ({"tokens": {"a": ["x", "y"], "b": "y"}}, "two callers share one token"),
        ({"tokens": {"ci": "t"}, "groups": {"sre": ["cii"]}}, "groups.sre: .* did you mean 'ci'"),
        ({"tokens": {"ci": "t"}, "groups": {"a": "ci", "b": "group:a"}}, "cannot hold a group"),
        ({"tokens": {"ci": "t"}, "groups": {"group:a": "ci"}}, "without 'group:'"),
        ({"groups": {"sre": ["ci"]}}, "groups needs tokens or an issuer"),
        ({"issuer": "https://idp.example"}, "issuer needs client_id"),
        ({"client_id": "us"}, "client_id needs issuer"),
        ({"client_id": "us", "issuer": "idp.example"}, "an address like https://"),
        ({"client_secret": "s"}, "client_secret needs client_id"),
        ({"client_id": "us", "issuer": "https://idp.example", "audience": "a"}, "set all three"),
    ],
)
def test_settings_that_cannot_work_name_their_key(auth, message):
    with pytest.raises(SettingsError, match=message):
        Supervisor({}, auth=auth)
