"""Which credential counts when a request has a cookie, a token, both or neither."""

import pytest

from protocol.errors import Unauthenticated
from supervisor.server.auth.callers import Authenticator, caller_of
from supervisor.server.auth.sessions import Sessions
from supervisor.settings.auth import AuthSettings
from tests.support.agent import says


def test_a_token_outranks_a_sign_in(provider):
    settings = AuthSettings(**provider)
    way_in, cookie = Authenticator(settings).way_in, {"cookie": f"{Sessions(settings).cookie}=k"}
    assert way_in(cookie) == "provider"
    assert way_in({**cookie, "authorization": "Bearer t"}) == "token"


async def test_another_site_cannot_sign_a_person_out_even_without_their_cookie(world, provider):
    team = await world.team({"auth": provider, "server": {"cors_origins": "*"}}, x=says("a"))
    assert (await team.http("POST", "/logout", {"Sec-Fetch-Site": "cross-site"})).status == 403


async def test_without_an_issuer_what_looks_like_a_jwt_is_just_a_wrong_token():
    authenticator = Authenticator(AuthSettings(tokens={"ann": "a"}))
    with pytest.raises(Unauthenticated, match=r"^the token is not valid$"):
        await authenticator.identify({"authorization": "Bearer a.b.c"}, None)


def test_a_caller_has_at_most_a_thousand_groups():
    claims = {"sub": "1", "groups": [f"g{n}" for n in range(1001)]}
    assert len(caller_of(claims, AuthSettings()).groups) == 1000


async def test_without_sign_in_the_way_out_needs_a_token_like_any_path(world):
    team = await world.team({"auth": {"tokens": {"ann": "a"}}}, x=says("a"))
    assert (await team.http("POST", "/logout", {"Origin": team.url})).status == 401


async def test_a_token_counts_only_under_the_bearer_scheme():
    identify = Authenticator(AuthSettings(tokens={"ann": "a"})).identify
    assert (await identify({"authorization": "bearer a"}, None)).id == "ann"
    with pytest.raises(Unauthenticated):
        await identify({"authorization": "Basic a"}, None)
