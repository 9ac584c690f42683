"""Headless Chromium for any test of a page, through the fixture `visit`."""

import shutil
import time
import unicodedata
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from scipy import ndimage

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
MARK_COLOUR = (255, 0, 255)  # of nothing else on a page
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


class Tab:
    """It goes from page to page, which takes under half as long as opening a new tab for each."""

    def __init__(self, browser, device):
        self.page, self.url, self.problems = browser.new_page(**device), "", []
        page, note = self.page, self.problems.append
        page.set_default_timeout(120_000)  # a busy machine takes long over a page of plots
        page.route("**/*", self._keep_inside)
        page.on("pageerror", lambda error: note(f"script error: {error}"))
        page.on("console", lambda message: message.type == "error" and note(message.text))
        page.on("dialog", lambda dialog: (note(f"dialog: {dialog.message}"), dialog.dismiss()))

    def open(self, address):
        self.url = address.resolve().as_uri() if isinstance(address, Path) else address
        self.page.goto(self.url)
        wait_for_plots(self.page)
        return self.page

    def _keep_inside(self, route):
        asked, server = route.request.url, urlsplit(self.url).netloc
        if asked == self.url or (server and urlsplit(asked).netloc == server):
            return route.continue_()
        self.problems.append(f"request to {asked}")
        return route.abort()


@pytest.fixture(scope="module")
def tabs():
    """By whether it is a phone's."""
    return {}


@pytest.fixture
def visit(browser, tabs):
    """Opens a file or URL in place of the last one. A script error, a dialog or an outside request fails the test."""

    def open_page(address, phone=False):
        if phone not in tabs:
            tabs[phone] = Tab(browser, PHONE if phone else DESKTOP)
        return tabs[phone].open(address)

    yield open_page
    problems = [tab.problems.pop() for tab in tabs.values() for _ in range(len(tab.problems))]
    assert not problems


def wait_for_plots(page):
    page.wait_for_load_state()
    page.locator(".plot:not([data-drawn])").first.wait_for(state="detached")


def check_on_a_phone(page):
    """The page is no wider than the screen, and a swipe that starts on a plot scrolls it."""
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    plot, touches = page.locator(".plot").first, page.context.new_cdp_session(page)
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    box, before = plot.bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + 0.7 * box["width"], box["y"] + 0.5 * box["height"]
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        touches.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y + 20 * step}]}
        )
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    deadline = time.monotonic() + 20
    while page.evaluate("scrollY") == before:
        assert time.monotonic() < deadline


def check_on_paper(page):
    """Printed on A4, each table's headings and last column are there, and each plot's far corners."""
    pdfium = pytest.importorskip("pypdfium2")
    cells = page.locator("th, td:last-child").all_inner_texts()
    corners = page.evaluate(MARK_CORNERS, MARK_COLOUR)
    sheets = pdfium.PdfDocument(page.pdf(format="A4", margin=dict.fromkeys(("left", "right"), "15mm")))
    printed = "".join("".join(sheet.get_textpage().get_text_bounded() for sheet in sheets).split())
    printed = unicodedata.normalize("NFKC", printed).replace("\x02", "-")  # a hyphen that ends a line
    assert [
        cell for cell in cells if unicodedata.normalize("NFKC", "".join(cell.split())) not in printed
    ] == []
    pictures = (sheet.render(rev_byteorder=True).to_numpy()[..., :3] for sheet in sheets)
    assert sum(ndimage.label(np.all(picture == MARK_COLOUR, -1))[1] for picture in pictures) == corners


MARK_CORNERS = """colour => {
  const layers = [...document.querySelectorAll(".plot")].map((plot) => plot.querySelector(".main-svg"));
  for (const layer of layers) {
    const [x, y] = ["width", "height"].map((name) => layer.getAttribute(name) - 14);
    for (const top of [2, y]) {
      layer.insertAdjacentHTML("beforeend", `<rect x="${x}" y="${top}" width="12" height="12" fill="rgb(${colour})"/>`);
    }
  }
  return 2 * layers.length;
}"""
