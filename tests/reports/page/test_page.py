"""The page, in a real browser."""

import re
import shutil
import unicodedata
from urllib.parse import quote

import pandas as pd
import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
LATE = "<i>&"
SHOWN = "section:not([hidden])"

pytestmark = pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=BROWSER, args=flags)


@pytest.fixture
def visit(browser, folder):
    """Opens the page offline. Any script error or request for another file fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_page(view="", width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("request", lambda one: re.match(r"blob:|data:|file:.*/index\.html", one.url) or faults.append(one.url))
        page.goto(f"{(folder / 'index.html').as_uri()}#{view}")
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture(scope="module")
def late(folder):
    """The comparison's rows for the second period and size."""
    return pd.read_csv(folder / "comparison.csv").query("period == @LATE and top == 12")


def drawn(page):
    page.wait_for_selector("#figures[aria-busy=false]")
    return page


def traces(page, figure):
    return drawn(page).evaluate(f"document.querySelector('[data-figure={figure}] .plot').data")


def downloaded(page, holder, button):
    with page.expect_download() as download:
        page.locator(holder).first.get_by_role("button", name=button).click()
    return download.value.path().read_bytes()


def test_everything_follows_the_switches_and_the_address_holds_them(visit, late, names):
    page = visit()
    assert page.inner_text("h1") == page.title()
    assert "6 and 12 assets: 6 strategies on monthly returns, 1998-05 to 2005-10" in page.title()
    for switch, value in (("size", "12"), ("period", LATE), ("basis", "net")):
        page.select_option(f"[name={switch}]", value)
    for view in (page, visit(page.url.partition("#")[2])):
        assert "after costs of 50 bp, holding 12 assets" in view.locator(".finding:visible").inner_text()
        assert f"deviation of {late['sd_net'].min():.3f}." in view.locator(".finding:visible").inner_text()
        first = view.locator(f"{SHOWN} table").first
        assert sorted(first.locator("tbody th").all_inner_texts()) == sorted(["EW", *list(names)[1:]])
        assert first.locator("td").first.inner_text().rstrip("*") == f"{late['sd_net'].min():.3f}"
        assert all("after costs" in text for text in view.locator(f"{SHOWN} h3").all_inner_texts())
        for figure in ("cumulative-sd", "sd-turnover"):
            assert [one["y"][-1] for one in traces(view, figure)] == pytest.approx(late["sd_net"].tolist())
        assert [-min(one["y"]) for one in traces(view, "drawdown")] == pytest.approx(late["max_drawdown_net"].tolist())
        ratios = late["sd_net"] / late["sd_net"].min()
        assert [row[1] for row in traces(view, "heat-map")[0]["z"]] == pytest.approx(ratios.tolist())
        for caption in view.locator("figcaption").all_inner_texts():
            assert re.search("J = 12, (monthly returns after costs|the same for gross and net)", caption)
            assert re.search("2001-01 to 2004-12|every period", caption)
        assert not view.locator("b, i").count()
    page.go_back()
    assert "before costs" in page.locator(".finding:visible").inner_text()


def test_picking_reading_and_zooming(visit, late):
    page = drawn(visit(f"size=12&period={quote(LATE)}&basis=unknown"))
    page.locator("[data-figure=wealth]").get_by_role("button", name="<b>").click()
    plot = drawn(page).locator("[data-figure=cumulative-sd] .nsewdrag")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] - 2, middle)
    page.wait_for_selector("[data-figure=cumulative-sd] .hoverlayer text")
    reading = page.locator("[data-figure=cumulative-sd] .hoverlayer").text_content()
    assert "2004-12" in reading
    assert f"EW : {late['sd'].iloc[0]:.4g}" in reading
    assert "<b>" not in reading

    page.mouse.move(box["x"] + box["width"] / 2, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, middle, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("from=2003-01.*to=200[34]"))
    assert "hide=%3Cb%3E" in page.url
    assert [len(one["x"]) for one in traces(page, "drawdown")] == [pytest.approx(12, abs=1)] * 5
    page.click("#unzoom")
    assert len(traces(page, "drawdown")[0]["x"]) == 48


def test_tables_and_figures_download(visit, late, bias):
    page = visit(f"size=12&period={quote(LATE)}&basis=net")
    latex = downloaded(page, f"{SHOWN}.table", "LaTeX").decode()
    assert all(part in latex for part in (r"\label{tab:results-", f"{late['sd_net'].min():.3f}", r"A\&B\_1\%", bias))
    assert downloaded(page, "[data-figure=heat-map]", "PNG").startswith(b"\x89PNG")
    assert bias.split()[0].encode() in downloaded(page, "[data-figure=wealth]", "SVG")
    rows = downloaded(page, "[data-figure=cumulative-sd]", "CSV").decode()
    assert f'"\'=1+1","2004-12-31",{late["sd_net"].iloc[3]:.4f}'[:-1] in rows


def test_no_column_is_out_of_view_on_a_phone(visit):
    page = visit(width=(width := 320))
    tables = page.eval_on_selector_all(
        f"{SHOWN} table", "all => all.map(one => [one.getBoundingClientRect().right, one.tHead.innerText])"
    )
    assert all(right <= width and "Strategy" in headings for right, headings in tables)
    assert " ".join(headings for _, headings in tables).count("Holm") == 2
    assert drawn(page).evaluate("document.documentElement.scrollWidth") <= width


def test_the_printed_page_keeps_every_column(visit, folder, tmp_path):
    visit().pdf(path=tmp_path / "page.pdf", format="A4")
    text = " ".join(page.extract_text() for page in pytest.importorskip("pypdf").PdfReader(tmp_path / "page.pdf").pages)
    row = pd.read_csv(folder / "comparison.csv").iloc[1]
    for column in ("sd", "p_sd", "p_sr", "mcs_p", "beta_HML", "information_ratio"):
        assert f"{row[column]:.3f}" in text
    assert all(
        heading in " ".join(unicodedata.normalize("NFKC", text).split())
        for heading in ("Effective J", "Wins at costs", "Value of 1 invested")
    )
