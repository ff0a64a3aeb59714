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
BACK_CACHE = {
    "args": [*QUIET, "--enable-bfcache"],
    "ignore_default_args": ["--disable-back-forward-cache"],
}
"""Playwright and the headless shell each turn it off, which would hide what Back really does."""
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
"""The first is the same engine without a browser's own interface, and takes half the CPU."""


@pytest.fixture(scope="session")
async def browser():
    playwright = pytest.importorskip("playwright.async_api")
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        pytest.skip("needs chromium-headless-shell or chromium on PATH")
    playwright.expect.set_options(timeout=20_000)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=program, **BACK_CACHE)
        yield browser
        await browser.close()


@pytest.fixture(scope="session")
async def context(browser):
    """One for all tests, which is faster. Each has its own origin, so they share no storage."""
    return await browser.new_context(locale="en-GB", color_scheme="light")


@pytest.fixture(scope="session")
def idle_tabs():
    """A new tab costs as much again as loading the page, so each is used by many tests."""
    return []


@pytest.fixture
async def tab(context, idle_tabs, world):
    """Gives tabs that leave before the servers stop. A script error or a policy violation fails."""
    pages, problems = [], []
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        "console": lambda line: _is_violation(line.text) and problems.append(line.text),
    }

    async def take():
        pages.append(page := idle_tabs.pop() if idle_tabs else await context.new_page())
        for event, listener in listeners.items():
            page.on(event, listener)
        await page.set_viewport_size({"width": 1280, "height": 720})
        await page.emulate_media(color_scheme="light", reduced_motion="reduce")
        return page

    yield take
    for page in reversed(pages):
        await page.goto("about:blank")
        await page.unroute_all(behavior="ignoreErrors")
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        idle_tabs.append(page)
    assert not problems


@pytest.fixture
async def page(tab):
    return await tab()


def _is_violation(text):
    return "Content Security Policy" in text or "Trusted" in text
