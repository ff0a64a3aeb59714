"""The keyboard and small screens."""

import asyncio

from tests.page.browsing import button, expect, visit
from tests.support.agent import DONE, chunk, data, says, status


async def test_an_at_sign_completes_a_name_and_only_that_agent_is_asked(world, page):
    team = await world.team(argo=says("A"), github=says("B"), gitlab=says("C"))
    await visit(page, team.url)
    await page.keyboard.type("me@gi")
    await expect(page.get_by_role("option")).to_have_count(0)
    await page.keyboard.type(" @gi")
    await expect(page.get_by_role("option")).to_have_text(["github", "gitlab"])
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.locator("#message")).to_have_value("me@gi @gitlab ")
    await page.keyboard.press("Enter")
    await expect(page.locator(".mode")).to_have_text("Passed through from gitlab")


async def test_a_phone_gets_a_drawer_examples_and_a_theme_that_is_remembered(world, page):
    agent = await world.agent(says(data([{f"column {n}": n for n in range(20)}])))
    team = await world.team(x={"url": agent.url, "examples": ["Show a wide table"]})
    await page.set_viewport_size({"width": 360, "height": 700})
    await visit(page, team.url)
    await page.get_by_role("button", name="Show a wide table").click()
    await expect(page.locator("table")).to_be_visible()
    assert await page.locator("#scroller").evaluate("node => node.scrollWidth") <= 360
    await button(page, "Open the menu").click()
    await expect(page.locator("#earlier a")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(page.locator("#sidebar")).to_be_hidden()
    await expect(button(page, "Open the menu")).to_be_focused()
    await button(page, "Dark theme").click()
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")


async def test_the_focus_is_never_left_nowhere(world, page):
    go = asyncio.Event()
    agent = await world.agent([status("failed", "busy")], [chunk("So far"), go, DONE])
    await visit(page, (await world.team(x=agent)).url)
    await page.keyboard.type("hello")
    await page.keyboard.press("Tab")
    await expect(page.locator("#send")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.locator("#message")).to_be_focused()
    await button(page, "Ask again").press("Enter")
    await expect(page.locator("#message")).to_be_focused()
    await page.get_by_text("So far").locator("../..").focus()
    go.set()
    await expect(page.locator(".answer")).to_be_visible()
    await expect(page.locator(".said").last).to_be_focused()


async def test_the_work_on_a_long_question_is_on_screen_or_pointed_to(world, page):
    await visit(page, (await world.team(x=says("Done"))).url, "a line\n" * 40)
    await expect(page.locator(".answer")).to_be_in_viewport()
    await button(page, "Show all").click()
    await button(page, "Jump to the latest").click()
    await expect(page.locator(".answer")).to_be_in_viewport()


async def test_a_chart_with_a_long_name_fits_a_phone(world, page):
    rows = [{"name": "n" * 40, "c" * 40: 1234567.5 + n} for n in range(2)]
    await page.set_viewport_size({"width": 375, "height": 700})
    await visit(page, (await world.team(x=says(data(rows)))).url, "rows")
    await button(page, "Chart").click()
    await expect(page.locator(".bars b").last).to_be_in_viewport(ratio=1)
