import re
import shutil

import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=BROWSER, args=flags)


@pytest.fixture
def visit(browser, request):
    """Opens a report's page offline. Any script error or request for another file fails the test."""
    contexts = []
    faults = []

    def open_page(view="", width=1200, report="folder", phone=False):
        device = PHONE if phone else {"viewport": {"width": width, "height": 800}}
        contexts.append(browser.new_context(offline=True, **device))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda one: re.match(r"blob:|data:|file:.*/index\.html", one.url) or faults.append(one.url))
        page.goto(f"{(request.getfixturevalue(report) / 'index.html').as_uri()}#{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
