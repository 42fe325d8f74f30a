"""Debian's Chromium, driven by Playwright. A test module imports both fixtures."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import missing


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    if not program:
        missing("Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """An offline page with empty storage. A script error, or a request for the network, fails the test."""
    faults = []
    with chromium.new_context(offline=True, viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield page
    assert faults == []
