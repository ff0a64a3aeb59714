import asyncio
import sys

import pytest
from starlette.responses import Response
from yarl import URL

from supervisor import Supervisor
from supervisor.errors import SettingsError
from tests.support.agent import says
from tests.support.client import question
from tests.support.provider import Visitor
from tests.support.servers import free_port, until


@pytest.fixture
def visit(world, provider):
    async def visit(auth=None, settings=None, **agents):
        settings = {"auth": {**provider, **(auth or {})}, **(settings or {})}
        return Visitor(world, (await world.team(settings, **agents or {"x": says("a")})).url)

    return visit


@pytest.mark.parametrize("client", [{}, {"client_id": "private", "client_secret": "s3cret+/ %"}])
async def test_a_person_signs_in_and_is_known_by_email_and_groups(world, visit, client, logged):
    url = (await world.agent(says("a"))).url
    agents = {n: {"url": url, "allow": n} for n in ("bob@example.com", "group:sre", "group:x")}
    bob = await visit(client, **{f"a{n}": agent for n, agent in enumerate(agents.values())})
    assert (await bob.http("GET", "/team")).headers["X-Sign-In"] == "provider"
    back = await bob.sign_in("bob", "?next=/shared/a%2523b")
    assert back.headers["Location"] == f"{bob.url}/#/shared/a%23b"
    [cookie] = [cookie for cookie in back.cookies.values() if cookie.value]
    assert (cookie["httponly"], cookie["samesite"], cookie["max-age"]) == (True, "lax", "28800")
    team = await (await bob.http("GET", "/team")).json()
    assert [agent["name"] for agent in team["agents"]] == ["a0", "a1"]
    assert [team[key] for key in ("caller", "groups", "signIn")] == [
        "bob@example.com",
        ["sre"],
        "provider",
    ]
    assert logged("Signed in") == [{"caller": team["callerId"], "user": "bob@example.com"}]


async def test_an_unverified_email_names_nobody_and_hundreds_of_groups_fit(visit, provider):
    await (visitor := await visit()).sign_in("unverified")
    assert await visitor.who() == f"{provider['issuer']}#unverified"
    visitor.session.cookie_jar.clear()
    await visitor.sign_in("many")
    assert len((await (await visitor.http("GET", "/team")).json())["groups"]) == 300


async def test_a_sign_in_and_a_sign_out_count_on_every_replica(world, visit, redis):
    ada, other = [await visit(settings={"store": redis.url}) for _ in "12"]
    other.session = ada.session
    await ada.come_back(await ada.authorize("ada"))
    assert [await ada.who(), await other.who()] == ["ada@example.com"] * 2
    copied = "; ".join(f"{cookie.key}={cookie.value}" for cookie in ada.session.cookie_jar)
    assert [(await other.http("POST", "/logout")).status for _ in "12"] == [200, 200]
    assert (await world.client(ada.url).http("GET", "/team", {"Cookie": copied})).status == 401
    form = await ada.http("GET", "/login")
    assert 'name="who"' in await form.text(), "the provider let the next person in as ada"


async def test_with_the_store_down_nobody_is_let_in_and_the_session_outlasts_it(visit, redis):
    await (ada := await visit(settings={"store": redis.url})).sign_in("ada")
    redis.stop()
    assert [await ada.who(), (await ada.http("POST", "/logout")).status] == [503, 503]
    redis.start()

    async def is_back():
        return await ada.who() == "ada@example.com"

    await until(is_back)


async def test_a_session_ends_by_itself(visit):
    ada = await visit({"session_life": 0.01})
    cookies = (await ada.sign_in("ada")).cookies.values()
    ada.headers["Cookie"] = "; ".join(f"{cookie.key}={cookie.value}" for cookie in cookies)
    await asyncio.sleep(0.02)
    assert await ada.who() == 401


async def test_a_return_that_this_browser_did_not_begin_signs_nobody_in(world, visit):
    ada = await visit()
    other = Visitor(world, ada.url)
    adas, others = URL(await ada.authorize("ada")), URL(await other.authorize("bob"))
    returns = [adas, adas.update_query(state=others.query["state"]), others.update_query(code="x")]
    returns += [others.with_query(None), others.update_query(state="é;\n")]
    assert {(await other.come_back(url)).status for url in returns} == {401}
    assert await other.who() == 401


async def test_an_id_token_for_another_sign_in_is_refused(visit):
    ada = await visit()
    back = await ada.authorize("ada")
    [kept] = [cookie for cookie in ada.session.cookie_jar if cookie["path"] == "/login"]
    kept.set(kept.key, *[f"x{kept.value}"] * 2)
    assert "nonce" in await (await ada.come_back(back)).text()
    assert await ada.who() == 401


@pytest.mark.parametrize(
    ("who", "client", "reason"),
    [
        ("refused", {}, "&lt;b&gt;not you"),
        ("ada", {"client_id": "private", "client_secret": "wrong"}, "invalid_client"),
    ],
)
async def test_a_failed_sign_in_says_why(visit, who, client, reason):
    response = await (await visit(client)).sign_in(who)
    assert response.status == 401 and reason in await response.text()


async def test_without_its_provider_sign_in_is_unavailable_and_tokens_work(visit, provider):
    for issuer, cause in (
        (f"http://127.0.0.1:{free_port()}", "ConnectError"),
        (f"{provider['issuer']}/", "another name than auth.issuer"),
    ):
        visitor = await visit({"issuer": issuer, "tokens": {"ci": "t"}})
        response = await visitor.http("GET", "/login")
        assert response.status == 503 and cause in await response.text()
        assert await visitor.who() == 401
        assert (await visitor.using(token="t").http("GET", "/team")).status == 200


@pytest.mark.parametrize("document", ["<html>", "[]", "{}", '{"issuer": "%s"}'])
async def test_an_issuer_that_is_no_provider_is_unavailable(world, visit, document):
    issuer = await world.serve(lambda url: Response(document.replace("%s", url)), factory=True)
    assert (await (await visit({"issuer": issuer})).http("GET", "/login")).status == 503


async def test_a_provider_that_says_it_is_down_is_unavailable(visit):
    ada = await visit()
    back = URL(await ada.authorize("refused")).update_query(error="temporarily_unavailable")
    assert [(await ada.come_back(back)).status, await ada.who()] == [503, 401]


async def test_only_our_own_page_acts_with_the_cookie(visit):
    await (ada := await visit(settings={"server": {"cors_origins": "*"}})).sign_in("ada")
    del ada.headers["Sec-Fetch-Site"]
    changes = ["POST /", "POST /message:send", "DELETE /tasks/t", "PUT /conversations/c/readers"]
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": ada.url, "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for change in [*changes, "POST /logout"]:
            assert (await ada.http(*change.split(), headers)).status == 403, (change, headers)
    assert (await ada.http("POST", "/message:send", {"Origin": ada.url}, json=question("q"))).ok


async def test_a_tab_that_shows_one_person_cannot_act_as_the_next(visit, provider):
    await (bob := await visit()).sign_in("bob")
    for shown, status in (("ada", 401), ("bob", 200)):
        headers = {"X-Caller-Id": f"{provider['issuer']}%23{shown}"}
        assert (await bob.http("GET", "/tasks", headers)).status == status


async def test_an_agent_that_gets_cookies_never_gets_the_session(world, visit):
    agent = await world.agent(says("a"))
    await (ada := await visit(x={"url": agent.url, "forward_headers": ["Cookie"]})).sign_in("ada")
    ada.session.cookie_jar.update_cookies({"theirs": "1"})
    await ada.send("q")
    assert "theirs=1" in (got := agent.headers[0]["cookie"]) and "a2a_supervisor" not in got


async def test_behind_a_prefix_the_cookie_stays_under_it(world, visit):
    ada = await visit()
    ada.headers["X-Forwarded-Prefix"], ada.headers["X-Forwarded-Proto"] = "/team", "https"
    response = await ada.http("GET", "/login", allow_redirects=False)
    [cookie] = response.cookies.values()
    assert (cookie["path"], cookie["secure"]) == ("/team/login", True)
    back = URL(response.headers["Location"]).query["redirect_uri"]
    assert back == f"{ada.url.replace('http', 'https')}/team/login/callback"


def test_sign_in_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "supervisor.server.auth.provider", raising=False)
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(SettingsError, match=r"auth.client_id needs the extra \[oidc\]"):
        _ = Supervisor({}, auth={"issuer": "https://idp.example", "client_id": "us"}).app
