"""Headless Chromium for any test of a page, through the fixture `visit`."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
AWKWARD_IDS = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    '<a href="/elsewhere">link</a>',
    "'; DROP TABLE events; --",
    "=1+1",
    "%{x} {{ 7 * 7 }} &amp;",
)


@pytest.fixture(scope="module")
def browser():
    """Playwright holds an event loop while it is open, so it must not outlive the module that uses it."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file or URL and waits for its plots. A script error, a dialog or an outside request fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(120_000)  # a busy machine takes long over a page of plots
    problems = []

    def open_page(address):
        url = address.resolve().as_uri() if isinstance(address, Path) else address

        def keep_inside(route):
            asked = route.request.url
            if asked == url or (urlsplit(url).netloc and urlsplit(asked).netloc == urlsplit(url).netloc):
                return route.continue_()
            problems.append(f"request to {asked}")
            return route.abort()

        page = context.new_page()
        page.route("**/*", keep_inside)
        page.on("pageerror", lambda error: problems.append(f"script error: {error}"))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.goto(url)
        wait_for_plots(page)
        return page

    yield open_page
    context.close()
    assert not problems


def wait_for_plots(page):
    page.wait_for_load_state()
    page.locator(".plot:not([data-drawn])").first.wait_for(state="detached")
