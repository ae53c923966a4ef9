"""Fixtures that open HTML files in a headless Chromium, and functions that read and click a board in such a page."""

import shutil

import pytest

from tests.helpers import require_program

DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 360, "height": 740}
TIMEOUT_MILLISECONDS = 120_000


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in the main thread, so a session scope would break later asyncio tests."""
    from playwright.sync_api import sync_playwright  # deferred, because most test runs need no browser

    program = require_program(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture
def open_page(browser):
    """A function that opens an HTML file offline and returns its Playwright page.

    The test fails if a page throws, logs an error, violates its content security policy or requests another resource.
    """
    contexts, problems = [], []

    def open_file(path, viewport=DESKTOP_VIEWPORT, **context_options):
        url = path.resolve().as_uri()
        contexts.append(browser.new_context(viewport=viewport, offline=True, **context_options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url != url and problems.append(request.url))
        page.goto(url)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert problems == []


def list_marked_vertices(page, selector):
    """Return the sorted vertices of the board's marks that match `selector`, such as `.stone.B` or `.last-move`."""
    return sorted(page.locator(f".board {selector}").evaluate_all("marks => marks.map(mark => mark.dataset.vertex)"))


def click_vertex(page, vertex):
    """Click the board at `vertex`, which is located by its coordinate labels."""
    page.locator(".board").scroll_into_view_if_needed()
    column_box, row_box = (
        page.locator(f".board .coordinate:text-is('{label}')").first.bounding_box() for label in (vertex[0], vertex[1:])
    )
    page.mouse.click(column_box["x"] + column_box["width"] / 2, row_box["y"] + row_box["height"] / 2)


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
