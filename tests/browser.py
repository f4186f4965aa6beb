"""Headless Chromium, for the tests of HTML reports."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

HOSTILE = '</text></svg><script>document.title="ran"</script><img src=x onerror="document.title=`ran`">$x^{$'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def opened(path):
    """The page of a file, which must ask for nothing else, log no error, and hold no script or image."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=QUIET).new_page()
        requests, messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        assert (requests, messages) == ([path.as_uri()], [])
        assert page.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        yield page


def clipped_on_a_phone(page):
    """The text of each table that is cut off at a phone's width, where a figure would lose its last digits."""
    page.set_viewport_size({"width": 360, "height": 800})
    return page.locator("table").evaluate_all(
        "tables => tables.filter(each => each.offsetWidth > each.parentElement.clientWidth).map(each => each.innerText)"
    )
