"""Browser fixtures: the Chromium on PATH, driven by Playwright."""

import shutil

import pytest

from tests.conftest import skip_unavailable

# Viewport sizes in CSS pixels.
LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 375, "height": 740}

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Playwright keeps an event loop running in the test thread, so it must not outlive the requesting module.
@pytest.fixture(scope="module")
def browser():
    """A headless Chromium."""
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if executable is None:
        skip_unavailable("chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    """A laptop-sized page. An uncaught JavaScript error fails the test."""
    errors = []
    with browser.new_page(viewport=LAPTOP) as page:
        page.on("pageerror", errors.append)
        yield page
    assert not errors
