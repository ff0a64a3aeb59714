"""People sign in through a real provider, in Chromium."""

import pytest
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from tests.page.browsing import button, expect, say
from tests.support.agent import says
from tests.support.incident import INCIDENT, incident_agents


@pytest.fixture
async def person(browser, world):
    """Opens a browser of its own, since cookies are shared between a host's ports."""

    async def person():
        context = await browser.new_context()
        world.stack.push_async_callback(context.close)
        return await context.new_page()

    return person


async def sign_in(page, name):
    await button(page, "Sign in").click()
    await page.get_by_label("Who", exact=True).fill(name)
    await page.keyboard.press("Enter")
    await expect(page.locator("#caller")).to_have_text(f"{name}@example.com", timeout=20_000)


async def test_a_colleague_approves_and_reads_a_workflow_after_its_replica_was_killed(
    world, provider, person, postgres
):
    agents = await incident_agents(world)
    jira = {"url": agents["jira"].url, "approvers": ["group:sre"]}
    settings = {"auth": provider, "store": postgres.url, "workflows": {"incident": INCIDENT}}
    first, second = [await world.process(settings, **agents | {"jira": jira}) for _ in "12"]
    ada, bob = await person(), await person()
    await ada.goto(first.url)
    await sign_in(ada, "ada")
    await say(ada, "@incident checkout is down")
    await expect(ada.locator(".approval")).to_contain_text("group:sre", timeout=20_000)
    await button(ada, "Share").click()
    await ada.get_by_label("People or groups").fill("bob@example.com")
    async with ada.expect_response("**/readers"):
        await button(ada, "Add").click()
    first.server.kill()

    await bob.goto(second.url)
    await sign_in(bob, "bob")
    await bob.locator("#inbox-link").click()
    await bob.get_by_role("link", name="jira ada@example.com").click()
    await expect(bob.locator(".approval header")).to_contain_text("ada@example.com")
    assert not agents["jira"].messages
    await button(bob, "Approve").click()
    await expect(bob.locator(".decision")).to_contain_text("Approved by bob@example.com")
    await bob.locator("#shared a").click()
    await expect(bob.locator("#composer")).to_contain_text("Shared by ada@example.com")
    await expect(bob.locator(".answer")).to_contain_text("Posted.", timeout=20_000)
    assert [len(agent.messages) for agent in agents.values()] == [1, 2, 1, 1]

    await ada.goto(ada.url.replace(first.url, second.url))
    await expect(ada.locator(".answer")).to_contain_text("OPS-7")


async def test_under_a_prefix_another_site_cannot_act_and_the_next_person_starts_clean(
    world, provider, person
):
    agent = await world.agent(says("Private"))
    team = await world.team({"auth": provider, "server": {"cors_origins": "*"}}, x=agent)
    url = f"{await world.serve(Starlette(routes=[Mount('/team', team.supervisor.app)]))}/team/"
    page = await person()
    await page.goto(url)
    await sign_in(page, "ada")
    await say(page, "hello")
    await expect(page.locator(".answer")).to_contain_text("Private")
    conversation = page.url

    # Another port is the same site, so the browser does send the cookie.
    other = await page.context.new_page()
    await other.goto(await world.serve(HTMLResponse(f'<form method="post" action="{url}logout">')))
    async with other.expect_response("**/logout") as response:
        await other.evaluate("setTimeout(() => document.forms[0].submit())")
    assert (await response.value).status == 403
    await other.close()

    await page.reload()
    await expect(page.locator(".answer")).to_contain_text("Private")
    await button(page, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()
    await page.goto(conversation)
    await sign_in(page, "bob")
    assert page.url.startswith(url)
    await expect(page.locator("#earlier")).to_have_text("None yet")
    await expect(page.locator("body")).not_to_contain_text("Private")
