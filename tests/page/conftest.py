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


@pytest.fixture(scope="module")
async def browser():
    playwright = pytest.importorskip("playwright.async_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("needs chromium on PATH")
    playwright.expect.set_options(timeout=20_000)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        await browser.close()


@pytest.fixture(scope="module")
async def context(browser):
    """One for all tests, which is faster. Each has its own origin, so they share no storage."""
    return await browser.new_context(locale="en-GB", color_scheme="light")


@pytest.fixture
async def page(context, world):
    """A tab that closes before the servers do. A script error or a policy violation fails it."""
    page = await context.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda line: _is_violation(line.text) and problems.append(line.text))
    yield page
    await page.close()
    assert not problems


def _is_violation(text):
    return "Content Security Policy" in text or "Trusted" in text
