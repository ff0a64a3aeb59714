"""The list of conversations, and moving between them."""

import asyncio

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.page.browsing import button, expect, say, visit
from tests.support.agent import says


async def test_earlier_conversations_are_listed_continued_and_deleted(world, page):
    agent = await world.agent(lambda sent: says(f"Re: {sent['parts'][0]['text']}"))
    team = await world.team(x=agent)
    for text, context in (("first", "a/b +&é"), ("second", "a/b +&é"), ("other", "c")):
        await team.send(text, contextId=context)
    await visit(page, team.url)
    await expect(page.locator("#earlier a span")).to_have_text(["other", "first"])
    await page.get_by_role("link", name="first").click()
    await expect(page.locator(".answer .prose")).to_have_text(["Re: first", "Re: second"])
    await page.locator(".counter").first.click()
    await expect(page.locator(".said")).to_have_text("Re: first")
    await say(page, "third")
    await expect(page.locator(".answer")).to_have_count(3)
    await expect(page.locator("#earlier a span")).to_have_text(["first", "other"])
    await button(page, "Delete: first").click()
    await button(page, "Delete").click()
    await expect(page.locator("#welcome")).to_be_visible()
    await expect(page.locator("#earlier a span")).to_have_text(["other"])
    assert (await team.call("ListTasks", {}))["totalSize"] == 1


@pytest.mark.parametrize("how", ["mounted", "behind a proxy"])
async def test_the_page_works_under_a_path_prefix(world, page, how):
    settings = {} if how == "mounted" else {"server": {"public_url": "http://localhost/a/chat"}}
    team = await world.team(settings, x=says("Hello"))
    url = team.url
    if how == "mounted":
        url = await world.serve(Starlette(routes=[Mount("/a/chat", team.supervisor.app)]))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.goto(f"{url}/a/chat")
    await expect(page.locator("#welcome")).to_be_visible()
    await say(page, "hi")
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    assert all(address.startswith(f"{url}/a/chat") for address in requested)


async def test_two_tabs_agree_and_turns_are_in_the_order_of_asking(world, page, tab):
    go = asyncio.Event()
    team = await world.team(x=await world.agent([go, *says("Slow")], says("Quick")))
    await visit(page, team.url, "first")
    await expect(page.locator(".state")).to_have_text("Working")
    await team.send("second", contextId=page.url.partition("#")[2])
    go.set()
    await expect(page.locator(".answer .prose").first).to_have_text("Slow")
    other = await tab()
    await other.goto(page.url)
    await expect(other.locator(".mine p")).to_have_text(["first", "second"])
    await say(other, "third")
    await expect(page.locator(".mine p")).to_have_text(["first", "second", "third"])
    await button(other, "Delete: first").click()
    await expect(other.get_by_role("dialog")).to_contain_text("first")
    await button(other, "Delete").click()
    await expect(page.locator("#earlier a")).to_have_count(0)
    await expect(page.get_by_text("This conversation was not found")).to_be_visible()


async def test_conversations_are_searched_and_titled_by_their_first_question(world, page):
    async def agent(question):
        return "Done"

    team = await world.team(x=agent)
    await team.send("Costs at 100% load", contextId="long")
    await team.send("Open incidents", contextId="other")
    for number in range(100):
        await team.send(f"follow-up {number}", contextId="long")
    await visit(page, team.url)
    await expect(page.locator("#earlier a span")).to_have_text(
        ["Costs at 100% load", "Open incidents"]
    )
    await page.get_by_label("Search conversations").fill("INCID")
    await expect(page.locator("#earlier a span")).to_have_text(["Open incidents"])


async def test_a_draft_stays_with_its_conversation_over_a_reload(world, page):
    team = await world.team(x=says("Done"))
    await team.send("first", contextId="constructor")
    await visit(page, team.url)
    await page.locator("#message").fill("for a new one")
    await page.get_by_role("link", name="first").click()
    await expect(page.locator("#message")).to_have_value("")
    await page.locator("#message").fill("a follow-up")
    await page.reload()
    await expect(page.locator("#message")).to_have_value("a follow-up")
    await page.get_by_role("link", name="New conversation").click()
    await expect(page.locator("#message")).to_have_value("for a new one")
