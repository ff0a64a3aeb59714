"""What a person does in a browser."""

import base64

import pytest

expect = pytest.importorskip("playwright.async_api").expect

PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
TOKENS = {name: f"a-long-enough-token-for-{name}" for name in ("ana", "bob", "eve")}
AUTH = {"auth": {"tokens": TOKENS, "groups": {"sre": ["bob"]}}}


async def visit(page, url, question=None):
    await page.goto(f"{url}/")
    await expect(page.locator("#welcome")).to_be_visible()
    if question:
        await say(page, question)


async def say(page, text):
    await expect(page.locator("#send")).to_be_visible()
    await page.locator("#message").fill(text)
    await page.locator("#message").press("Enter")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def panel(page, agent):
    return page.locator(f'.call[aria-label="{agent}"]')


async def downloaded(page, control):
    async with page.expect_download() as waiting:
        await control.click()
    download = await waiting.value
    return download.suggested_filename, (await download.path()).read_bytes().decode("utf-8-sig")


def file(content, name, media_type):
    raw = base64.b64encode(content.encode()).decode()
    return {"raw": raw, "filename": name, "mediaType": media_type}


async def sign_in(page, name, url=None):
    if url:
        await page.goto(url)
    await page.get_by_label("Access token").fill(TOKENS[name])
    await button(page, "Sign in").click()
    await expect(page.locator("#caller")).to_have_text(name)


async def refresh(page):
    """What the page does every few seconds, and when its tab comes to the front."""
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
