import re
import shutil
from types import SimpleNamespace

import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 320, "height": 740}, "has_touch": True, "is_mobile": True}
GO_TO_VIEW = """view => {
    document.activeElement.blur();
    scrollTo(0, 0);
    history.pushState(null, "", `#${view}`);
    dispatchEvent(new Event("hashchange"));
}"""


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=BROWSER, args=flags)


@pytest.fixture(scope="module")
def tabs():
    """Loading a page takes seconds, so the tests share one for each report and screen. Its faults collect here."""
    return SimpleNamespace(pages={}, faults=[])


@pytest.fixture
def visit(browser, tabs, request):
    """Shows a view of a report's page, offline. Any script error or request for another file fails the test."""

    def note(one):
        if not re.match(r"blob:|data:|file:.*/index\.html", one.url):
            tabs.faults.append(one.url)

    def show(view="", report="folder", phone=False, fresh=False):
        page = tabs.pages.get((report, phone))
        if page and not fresh:
            page.evaluate(GO_TO_VIEW, view)
            return page
        page = browser.new_context(offline=True, **PHONE if phone else DESKTOP).new_page()
        page.on("pageerror", tabs.faults.append)
        page.on("request", note)
        page.goto(f"{(request.getfixturevalue(report) / 'index.html').as_uri()}#{view}")
        tabs.pages.setdefault((report, phone), page)
        return page

    tabs.faults.clear()
    yield show
    assert not tabs.faults
