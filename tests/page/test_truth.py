"""The page tells the truth about what happened, whatever the link does."""

import asyncio

from tests.page.browsing import button, expect, file, panel, say, visit
from tests.support.agent import DONE, chunk, data, never, says
from tests.support.servers import Proxy, free_port, until


async def test_stop_cancels_the_agents_and_keeps_what_they_said(world, page):
    agent = await world.agent([chunk("So far"), never()], says("Second try"))
    await visit(page, (await world.team(x=agent)).url, "slow")
    await expect(page.locator(".said")).to_have_text("So far")
    await button(page, "Stop").click()
    await expect(page.locator(".state")).to_have_text("Stopped")
    await expect(page.locator(".said")).to_be_visible()
    await until(lambda: agent.cancels)
    await button(page, "Ask again").click()
    await expect(page.locator(".answer .prose")).to_have_text("Second try")


async def test_a_reload_in_mid_answer_carries_on_without_a_gap_or_a_repeat(world, page):
    away, back = asyncio.Event(), asyncio.Event()
    agent = await world.agent([chunk("one"), away, chunk(" two"), back, chunk(" three"), DONE])
    await visit(page, (await world.team(x=agent)).url, "count")
    await expect(page.locator(".said")).to_have_text("one")
    await page.reload(wait_until="commit")
    away.set()
    await expect(page.locator(".said")).to_have_text("one two")
    back.set()
    await expect(page.locator(".answer .prose")).to_have_text("one two three")
    await expect(page.locator(".turn")).to_have_count(1)
    assert agent.questions == ["count"]


async def test_a_cut_link_is_mended_without_a_gap_or_a_repeat(world, page):
    cut = asyncio.Event()
    team = await world.team(x=[chunk("one"), cut, chunk(" two"), never()])
    async with Proxy(team.url) as proxy:
        await visit(page, proxy.url, "count")
        await expect(page.locator(".said")).to_have_text("one")
        await page.route("**/*:subscribe", lambda route: route.fulfill(status=503))
        proxy.cut()
        cut.set()
        await expect(page.locator("#notice")).to_contain_text("Reconnecting")
        await page.unroute("**/*:subscribe")
        await expect(page.locator(".said")).to_have_text("one two")
        await expect(page.locator("#notice")).to_be_empty()


async def test_a_send_that_gets_no_response_is_asked_exactly_once(world, page):
    async def lose_the_response(route):
        await route.fetch()
        await route.abort()

    agent = await world.agent(says("Done"))
    await visit(page, (await world.team(x=agent)).url)
    await page.route("**/message:send", lose_the_response, times=1)
    await say(page, "arrives")
    await expect(page.locator(".answer")).to_have_count(1)
    await page.route("**/message:send", lambda route: route.abort())
    await say(page, "is lost")
    await expect(page.locator("#notice")).to_contain_text("Reconnecting")
    address = page.url
    await page.goto("about:blank")
    await page.unroute("**/message:send")
    await page.goto(address)
    await expect(page.locator(".answer")).to_have_count(2)
    assert agent.questions == ["arrives", "is lost"]


async def test_an_agent_that_has_been_down_since_start_up_is_named(world, page):
    agent = {"url": (await world.agent(says("Sunny"))).url, "description": "weather forecast"}
    team = await world.team({"router": "words"}, sky=agent, gone=f"http://127.0.0.1:{free_port()}")
    await visit(page, team.url, "weather forecast")
    await expect(page.locator(".answer .problem")).to_contain_text("Not asked: gone")


async def test_a_stop_keeps_finished_agents_data_and_names_one_that_may_still_work(world, page):
    stubborn = await world.agent([chunk("Deploying"), never()], refuses=["CancelTask"])
    quick = says("Two apps", data([{"app": "web"}]), file("a,b", "apps.txt", "text/plain"))
    await visit(page, (await world.team(quick=quick, stubborn=stubborn)).url, "go")
    await expect(page.locator(".said")).to_have_text(["Two apps", "Deploying"])
    await expect(page.locator(".counter")).to_have_text("1 of 2 agents done")
    await button(page, "Stop").click()
    for _ in ("live", "after a reload"):
        await expect(panel(page, "stubborn").locator(".state")).to_have_text("May still be working")
        await expect(page.locator(".outcome td")).to_have_text("web")
        await expect(page.get_by_role("button", name="apps.txt")).to_be_visible()
        await page.reload()


async def test_a_stop_holds_while_the_server_is_away(world, page):
    agent = await world.agent([chunk("So far"), never()])
    await visit(page, (await world.team(x=agent)).url, "slow")
    await expect(page.locator(".said")).to_have_text("So far")
    await page.route("**/*:cancel", lambda route: route.abort())
    await button(page, "Stop").click()
    await expect(page.locator(".outcome")).to_contain_text("as soon as the server can be told")
    await page.get_by_role("link", name="New conversation").click()
    await page.reload()
    assert not agent.cancels
    await page.unroute("**/*:cancel")
    await until(lambda: agent.cancels)


async def test_a_question_that_was_stopped_unsent_is_never_sent_and_can_be_edited(world, page):
    agent = await world.agent(says("Done"))
    await visit(page, (await world.team(x=agent)).url)
    await page.route("**/{message:send,tasks?*}", lambda route: route.abort())
    await say(page, "drop the table")
    await expect(page.locator(".outcome")).to_contain_text("Not sent yet")
    await button(page, "Stop").click()
    address = page.url
    await page.goto("about:blank")
    await page.unroute_all()
    await page.goto(address)
    await expect(page.locator(".remark")).to_have_text("Stopped before it was sent.")
    await button(page, "Edit").click()
    await expect(page.locator("#message")).to_have_value("drop the table")
    assert not agent.questions


async def test_a_question_is_sent_though_another_conversation_was_opened_meanwhile(world, page):
    agent = await world.agent(says("Done"))
    await visit(page, (await world.team(x=agent)).url)
    await page.route("**/message:send", lambda route: route.abort())
    await say(page, "later")
    await page.get_by_role("link", name="New conversation").click()
    await expect(page.locator("#earlier a")).to_have_text("laternot sent")
    await page.unroute_all()
    await until(lambda: agent.questions == ["later"])


async def test_a_refused_question_says_why_and_is_given_back(world, page):
    team = await world.team({"limits": {"request_size": 2000}}, x=says("Done"))
    await visit(page, team.url, "long " * 500)
    await expect(page.locator(".problem")).to_contain_text("Not sent")
    await button(page, "Edit").click()
    await expect(page.locator("#message")).to_have_value(("long " * 500).strip())


async def test_a_conversation_that_cannot_be_had_says_so_and_takes_no_question(world, page):
    agent = await world.agent(says("Done"))
    team = await world.team(x=agent)
    await team.send("first", contextId="c")
    await page.goto(f"{team.url}/#unknown")
    await expect(page.get_by_text("This conversation was not found")).to_be_visible()
    await page.route("**/tasks?*", lambda route: route.fulfill(status=500))
    await page.get_by_role("link", name="first").click()
    await expect(page.get_by_text("This conversation did not load")).to_be_visible()
    await say(page, "second")
    await page.unroute_all()
    await button(page, "Try again").click()
    await expect(page.locator(".turn")).to_have_count(1)
    await expect(page.locator("#message")).to_have_value("second")
    assert agent.questions == ["first"]


async def test_a_double_click_on_send_starts_one_run_and_stops_none(world, page):
    go = asyncio.Event()
    agent = await world.agent([chunk("one"), go, DONE])
    await visit(page, (await world.team(x=agent)).url)
    await page.locator("#message").fill("once")
    await page.locator("#send").dblclick(delay=60)
    await expect(page.locator(".said")).to_have_text("one")
    go.set()
    await expect(page.locator(".answer .prose")).to_have_text("one")
    assert agent.questions == ["once"] and not agent.cancels
