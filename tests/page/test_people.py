"""One person's things never reach the next."""

import asyncio

from tests.page.browsing import AUTH, button, expect, refresh, say, sign_in, visit
from tests.support.agent import chunk, data, says


async def test_a_token_is_asked_for_kept_over_a_reload_and_forgotten_on_signing_out(world, page):
    token = "a-long-enough-token-for-ana"
    team = await world.team({"auth": {"tokens": {"ana": token}}}, x=says("Hello"))
    await page.goto(team.url)
    await page.get_by_label("Access token").fill("wrong")
    await button(page, "Sign in").click()
    await expect(page.get_by_text("That token was not accepted.")).to_be_visible()
    await page.get_by_label("Access token").fill(token)
    await button(page, "Sign in").click()
    await expect(page.locator("#welcome")).to_be_visible()
    await say(page, "hi")
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    await page.reload()
    await expect(page.locator(".answer .prose")).to_have_text("Hello")
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_visible()
    await expect(page.locator(".turn")).to_have_count(0)


async def expire(page):
    """The server refuses the page's present token from now on, as it would one that has run out."""
    seen = []

    async def spoil(route):
        token = route.request.headers.get("authorization")
        seen.append(token)
        headers = {**route.request.headers, "authorization": "Bearer expired"}
        await route.continue_(headers=headers if token == seen[0] else None)

    await page.route("**/{team,approvals,conversations?*,tasks?*,message:send}", spoil)
    await refresh(page)


async def test_back_never_brings_back_someone_who_signed_out(world, page):
    team, far = await world.team(AUTH, x=says("Secret")), await world.agent([])
    await sign_in(page, "ana", team.url)
    await say(page, "private")
    await expect(page.locator(".answer")).to_be_visible()
    assert "private" not in await page.title()
    await page.goto(f"{far.url}/.well-known/agent-card.json")
    await page.goto(f"{team.url}/")
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_visible()
    async with page.expect_event("load"):
        await page.evaluate("setTimeout(() => history.go(-2))")  # So that it returns first.
    await expect(page.get_by_label("Access token")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text("private")


async def test_signing_out_reaches_a_second_tab_and_one_that_is_elsewhere(world, page, tab):
    team = await world.team(AUTH, x=says("Secret"))
    second, away = await tab(), await tab()
    for own in (page, second, away):
        await sign_in(own, "ana", team.url)
    await away.goto("about:blank")
    await button(page, "Sign out").click()
    await expect(second.get_by_label("Access token")).to_be_visible()
    await away.goto(team.url)
    await expect(away.get_by_label("Access token")).to_be_visible()


async def test_whoever_signs_in_after_an_expiry_gets_a_clean_page(world, page):
    agent = await world.agent(says("Secret"))
    await sign_in(page, "ana", (await world.team(AUTH, x=agent)).url)
    await say(page, "private")
    await expect(page.locator(".answer")).to_be_visible()
    await page.locator("#message").fill("private and unsent")
    await expire(page)
    await expect(page.locator(".banner")).to_be_visible()
    await page.locator("#message").press("Enter")
    await expect(page.get_by_role("heading")).to_have_text("Your sign-in has expired")
    await sign_in(page, "bob")
    await expect(page.locator("#earlier")).to_have_text("None yet")
    assert "private" not in await page.evaluate(
        "document.body.innerText + JSON.stringify(sessionStorage)"
    )
    assert agent.questions == ["private"]


async def test_an_expiry_lets_a_sentence_be_finished_and_the_same_person_carry_on(world, page):
    agent = await world.agent(says("Done"))
    await sign_in(page, "ana", (await world.team(AUTH, x=agent)).url)
    await page.keyboard.type("half a ")
    await expire(page)
    await expect(page.locator(".banner")).to_contain_text("Your sign-in has expired")
    await page.keyboard.type("sentence\n")
    await expect(page.get_by_label("Access token")).to_have_value("")
    await expect(page.get_by_text("not accepted")).to_have_count(0)
    await page.unroute_all()
    await sign_in(page, "ana")
    await expect(page.locator(".answer")).to_be_visible()
    assert agent.questions == ["half a sentence"]


async def test_a_conversation_is_shared_by_a_link_and_read_live(world, page, tab):
    go = asyncio.Event()
    agent = await world.agent(says(data([{"n": 1}])), [chunk("So far"), go, *says("Done")])
    team = await world.team(AUTH, x=agent)
    await sign_in(page, "ana", team.url)
    await say(page, "first")
    await button(page, "Share").click()
    await page.get_by_label("People or groups").fill("group:sre")
    await button(page, "Add").click()
    link = await page.get_by_label("Link", exact=True).input_value()
    await page.keyboard.press("Escape")
    await expect(button(page, "Share")).to_be_focused()
    reader = await tab()
    await sign_in(reader, "bob", link)
    await expect(reader.locator("#composer")).to_contain_text("Shared by ana")
    await expect(reader.locator("#shared a span")).to_have_text("first")
    await say(page, "second")
    await expect(reader.locator(".said")).to_have_text("So far")
    await expect(reader.locator("#message, #stop, .uses")).to_have_count(0)
    go.set()
    await expect(reader.locator(".answer .prose")).to_have_text("Done")
    await button(page, "Share").click()
    await button(page, "Remove group:sre").click()
    await expect(reader.get_by_text("it is not shared with you")).to_be_visible()
    await expect(reader.locator(".turn")).to_have_count(0)


async def test_the_providers_sign_in_returns_to_the_link_and_clears_the_last_persons_tab(
    world, page, tab, provider
):
    async def enter(own, who, url):
        await own.goto(url)
        await button(own, "Sign in").click()
        await own.get_by_label("Who").fill(who)
        await own.keyboard.press("Enter")
        await expect(own.locator("#caller")).to_have_text(f"{who}@example.com")

    team = await world.team({"auth": provider}, x=says("Secret"))
    world.stack.push_async_callback(page.context.clear_cookies)
    await enter(page, "ada", team.url)
    await say(page, "private")
    await expect(page.locator(".answer")).to_be_visible()
    await page.context.clear_cookies()
    other = await tab()
    await enter(other, "bob", f"{team.url}/#/approvals")
    await expect(other.get_by_text("Nothing is waiting for you")).to_be_visible()
    await expect(page.locator("#caller")).to_have_text("bob@example.com")
    await expect(page.locator("body")).not_to_contain_text("private")
    await button(other, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()


async def test_a_page_that_back_takes_from_the_browsers_cache_is_loaded_afresh(world, page):
    team, far = await world.team(x=says("Secret")), await world.agent([])
    await visit(page, team.url)
    await page.evaluate(
        "addEventListener('pagehide', (e) => (sessionStorage.cached ??= e.persisted))"
    )
    await page.goto(f"{far.url}/.well-known/agent-card.json")
    async with page.expect_event("load"):
        await page.evaluate("setTimeout(() => history.back())")
    assert await page.evaluate("sessionStorage.cached") == "true"
