import shutil

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]
NO_BACK_CACHE = "--disable-back-forward-cache"
"""Playwright's default, which would hide what Back does in a real browser."""


@pytest.fixture(scope="session")
async def browser():
    playwright = pytest.importorskip("playwright.async_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("needs chromium on PATH")
    playwright.expect.set_options(timeout=20_000)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(
            executable_path=program, args=QUIET, ignore_default_args=[NO_BACK_CACHE]
        )
        yield browser
        await browser.close()


@pytest.fixture(scope="session")
async def context(browser):
    """One for all tests, which is faster. Each has its own origin, so they share no storage."""
    return await browser.new_context(locale="en-GB", color_scheme="light")


@pytest.fixture
async def tab(context, world):
    """Opens tabs that close before the servers do. A script error or a policy violation fails."""
    pages, problems = [], []

    async def open_tab():
        pages.append(page := await context.new_page())
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: _is_violation(line.text) and problems.append(line.text))
        return page

    yield open_tab
    for page in pages:
        await page.close()
    assert not problems


@pytest.fixture
async def page(tab):
    return await tab()


def _is_violation(text):
    return "Content Security Policy" in text or "Trusted" in text
