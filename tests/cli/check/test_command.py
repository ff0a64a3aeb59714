import sqlite3

import pytest
from starlette.responses import HTMLResponse, Response

from tests.support.agent import says
from tests.support.model import Model, writes
from tests.support.servers import cli, free_port
from tests.support.world import toml


async def check(world, settings):
    (path := world.folder / "team.toml").write_text(toml(settings))
    done = await cli("check", "--config", path, cwd=world.folder)
    rows = "\n".join(" ".join(line.split()) for line in done.stdout.splitlines())
    assert done.returncode == ("FAILED" in rows), done.stderr
    return rows


async def test_it_says_what_works_and_what_to_do_about_the_rest_and_leaves_no_trace(world):
    up = await world.agent(says("a"))
    agents = {"up": up.url, "down": f"127.0.0.1:{free_port()}"}
    rows = await check(world, {"agents": agents, **await Model(writes("OK")).start(world)})
    for row in ("agent up ok A2A 1.0", "down FAILED cannot connect", "model ok", "store ok"):
        assert row in rows
    assert not up.messages and not list(world.folder.glob("supervisor.db*"))


async def test_an_agent_with_a_good_card_and_a_bad_endpoint_fails(world):
    responses = [Response(status_code=404), Response(status_code=500), HTMLResponse("<p>Sign in")]
    agents = {"plain": (await world.agent(refuses=["GetTask"])).url}
    for number, response in enumerate(responses):

        async def respond(body, request, response=response):
            return response

        agents[f"a{number}"] = (await world.agent(respond=respond)).url
    rows = await check(world, {"agents": agents})
    assert "agent plain ok" in rows and rows.count("FAILED") == 3


async def test_a_store_that_a_server_is_using_is_still_probed(world):
    agents = {"x": (await world.agent()).url}
    await world.team({"store": str(path := world.folder / "supervisor.db")})
    assert "store ok" in await check(world, {"agents": agents})
    world.stack.callback((other := sqlite3.connect(path, isolation_level=None)).close)
    other.execute("BEGIN IMMEDIATE")
    assert "store FAILED" in await check(world, {"agents": agents})


@pytest.mark.parametrize("cause", ["could use your agents", "did you mean 'ci'", "auth.jwks_url"])
async def test_access_that_cannot_work_fails(world, cause):
    jwks = {"jwks_url": f"127.0.0.1:{free_port()}", "issuer": "i", "audience": "a"}
    settings = {
        "could use your agents": {"server": {"host": "0.0.0.0"}},
        "did you mean 'ci'": {"auth": {"tokens": {"ci": "t"}}},
        "auth.jwks_url": {"auth": jwks},
    }[cause]
    agents = {"x": {"url": (await world.agent()).url, "allow": ["cii"]}}
    assert (
        cause in (await check(world, {"agents": agents, **settings})).partition("access FAILED")[2]
    )
