"""A real Chromium, and a page that fails its test on any console error or outside request."""

from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools/browser"
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=TOOLS / "chromium", args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def watched_page(browser, origin, **options):
    """`page.problems` must be empty when the block ends."""
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.problems = problems = []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        yield page
        assert problems == []


def axe_findings(page):
    """Of any impact, as `rule: the first element at fault`."""
    if not page.evaluate("Boolean(window.axe)"):
        page.evaluate((TOOLS / "axe.min.js").read_text())
    violations = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    return [f"{each['id']}: {each['nodes'][0]['html']}" for each in violations]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def assert_usable(page):
    assert axe_findings(page) == [] and not scrolls_sideways(page), page.url
