"""The page, in a real browser."""

import io
import re
import unicodedata
from itertools import pairwise
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.reports.contrast import LEGIBLE, contrast
from tests.reports.page.firefox import FIREFOX, printed_by_firefox

LATE = "<i>&"
SHOWN = "section:not([hidden])"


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
    for view in (page, visit(page.url.partition("#")[2], fresh=True)):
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
            assert re.search("J = 12, monthly returns( after costs|.*the same for gross and net)", caption)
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
    page = visit(phone=True)
    width = page.viewport_size["width"]
    tables = page.eval_on_selector_all(
        f"{SHOWN} table", "all => all.map(one => [one.getBoundingClientRect().right, one.tHead.innerText])"
    )
    assert all(right <= width and re.search("Strategy|Cause", headings) for right, headings in tables)
    assert " ".join(headings for _, headings in tables).count("Holm") == 2
    assert drawn(page).evaluate("document.documentElement.scrollWidth") <= width


def pages_of(pdf):
    pages = pytest.importorskip("pypdf").PdfReader(io.BytesIO(pdf)).pages
    return [" ".join(unicodedata.normalize("NFKC", page.extract_text()).split()) for page in pages]


def assert_is_whole(pages, folder):
    text = " ".join(pages)
    row = pd.read_csv(folder / "comparison.csv").iloc[1]
    for column in ("sd", "p_sd", "p_sr", "mcs_p", "beta_HML", "information_ratio"):
        assert f"{row[column]:.3f}" in text
    for heading in ("Effective J", "Wins at costs", "Lead, %", "Value of 1 invested", "Turnover per month"):
        assert heading in text


def test_the_printed_page_keeps_every_column_and_a_phone_prints_the_same(visit, folder):
    desktop = visit()
    pages = pages_of(desktop.pdf(format="A4"))
    assert_is_whole(pages, folder)
    assert pages_of(visit(phone=True).pdf(format="A4")) == pages
    assert drawn(desktop).locator(".plot .main-svg").first.bounding_box()["width"] > 900


def test_on_paper_no_figure_is_taller_than_a_sheet(visit):
    page = drawn(visit(report="several"))
    heights = page.evaluate("""() => {
        const view = viewOf(data.figures.at(-1), currentChoice());
        const own = view.subplots;
        view.subplots = Array(8).fill(own).flat();
        dispatchEvent(new Event("beforeprint"));
        const heights = [...document.querySelectorAll(".svg-container")].map(one => one.getBoundingClientRect().height);
        view.subplots = own;
        dispatchEvent(new Event("afterprint"));
        return heights;
    }""")
    assert 700 < max(heights) < 800


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox_prints_every_column(folder, tmp_path, free_port):
    pdf = printed_by_firefox(folder / "index.html", tmp_path, free_port())
    assert_is_whole(pages_of(pdf), folder)


def frame_of(page, figure):
    frame = drawn(page).locator(f"[data-figure={figure}] .nsewdrag").first
    frame.evaluate("one => one.scrollIntoView({block: 'center'})")
    return frame.bounding_box()


def range_of(page, figure, axis):
    return drawn(page).evaluate(f"document.querySelector('[data-figure={figure}] .plot').layout.{axis}axis.range")


def test_a_zoomed_figure_has_numbers_and_downloads_with_its_own_dates(visit):
    page = drawn(visit("", report="several"))
    assert page.evaluate("document.querySelector('[data-figure=wealth] .plot').layout.yaxis.type") == "log"
    page = drawn(visit("from=1999-01-01&to=1999-06-30", report="several"))
    ticks = page.locator("[data-figure=wealth] .ytick").all_text_contents()
    assert len(ticks) >= 3
    with page.expect_download() as download:
        page.locator("[data-figure=wealth]").get_by_role("button", name="SVG").click()
    assert download.value.suggested_filename == "figure-wealth-all-all-gross-1999-01-01-1999-06-30.svg"
    image = download.value.path().read_text()
    assert image.count('class="ytick"') >= 3
    assert "1999-01-01 to 1999-06-25, measured from 1991-" in image
    assert b"whatever" not in downloaded(page, "[data-figure=choices]", "SVG")


@pytest.mark.parametrize("phone", [False, True])
def test_no_text_of_a_figure_is_cut_or_tiny_and_the_heat_maps_numbers_stand_apart(visit, phone):
    page = drawn(visit(report="several", phone=phone))
    faults = page.evaluate("""() => [...document.querySelectorAll(".plot text")].filter(text => {
        const own = text.getBoundingClientRect(), frame = text.closest(".plot").getBoundingClientRect();
        const margins = [own.top - frame.top, frame.bottom - own.bottom, own.left - frame.left, frame.right - own.right]
        const isOutside = Math.min(...margins) < -1;
        return text.textContent && (isOutside || parseFloat(getComputedStyle(text).fontSize) < 11);
    }).map(text => text.textContent)""")
    assert faults == []
    assert page.locator("[data-figure=exposure-by-industry] .annotation-text tspan").count() >= 2  # a title wraps
    cells = page.eval_on_selector_all(".heatmap-label text", "all => all.map(one => one.getBoundingClientRect())")
    assert len(cells) == 4 * 11
    assert all(one["right"] + 4 < other["left"] for one, other in pairwise(cells) if one["top"] == other["top"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_heat_maps_numbers_are_legible_at_every_ratio(visit):
    page = drawn(visit(report="several", fresh=True))
    plot = page.locator("[data-figure=heat-map] .plot")
    plot.evaluate("(plot, z) => Plotly.restyle(plot, { z: [z] })", np.linspace(1, 1.4, 44).reshape(4, 11).tolist())
    picture = Image.open(io.BytesIO(plot.screenshot(scale="css"))).convert("RGB")
    labels = plot.evaluate("""plot => [...plot.querySelectorAll(".heatmap-label text")].map(text => {
        const own = text.getBoundingClientRect(), frame = plot.getBoundingClientRect();
        const beside = [own.left - frame.left - 3, own.top - frame.top + own.height / 2].map(Math.round);
        return { beside, ink: getComputedStyle(text).fill.match(/\\d+/g).map(level => level / 255) };
    })""")
    grounds = [np.array(picture.getpixel(tuple(label["beside"]))) / 255 for label in labels]
    assert len({tuple(ground) for ground in grounds}) > 30
    assert min(contrast(label["ink"], ground) for label, ground in zip(labels, grounds, strict=True)) >= LEGIBLE
    page.reload()  # later tests may share this tab


def test_points_are_named_in_dark_ink_whatever_their_colour(visit):
    names = drawn(visit(report="several")).locator("[data-figure=sd-turnover] .annotation-text")
    inks = names.evaluate_all("all => all.map(one => getComputedStyle(one).fill.match(/\\d+/g).map(Number))")
    assert len(inks) >= 2
    assert min(contrast(np.array(ink) / 255, (1, 1, 1)) for ink in inks) >= LEGIBLE


def test_the_keyboard_reads_values_and_the_focus_stays_in_view(visit, late):
    page = drawn(visit(f"size=12&period={quote(LATE)}"))
    figure = page.locator("[data-figure=cumulative-sd]")
    figure.get_by_role("button", name="none").focus()
    page.keyboard.press("Tab")
    assert figure.locator(".reading").inner_text().startswith(f"2004-12: EW {late['sd'].iloc[0]:.4g};")
    page.keyboard.press("ArrowLeft")
    assert figure.locator(".reading").inner_text().startswith("2004-11: EW")
    page.locator("[data-figure=wealth] .plot").focus()
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(
            "document.activeElement.getBoundingClientRect().top >= switches.getBoundingClientRect().bottom"
        )


def test_a_zoom_without_dates_is_in_the_address_and_in_the_download(visit):
    page = visit()
    box = frame_of(page, "sd-turnover")
    whole = range_of(page, "sd-turnover", "x")
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] - 20, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("box-sd-turnover="))
    zoomed = page.url.partition("#")[2]
    assert range_of(visit(), "sd-turnover", "x") == whole
    low, high = range_of(visit(zoomed), "sd-turnover", "x")
    assert whole[0] < low < high == pytest.approx(sum(whole) / 2, rel=0.02)
    rows = pd.read_csv(io.BytesIO(downloaded(page, "[data-figure=sd-turnover]", "CSV")))
    assert 0 < len(rows) < 6
    assert rows["Turnover per month"].between(low, high).all()
    assert b"Zoomed in." in downloaded(page, "[data-figure=sd-turnover]", "SVG")
    page.locator("[data-figure=sd-turnover]").get_by_role("button", name="Reset zoom").click()
    assert range_of(page, "sd-turnover", "x") == whole


def test_quick_picks_all_count(visit):
    page = drawn(visit())
    page.eval_on_selector_all(
        "[data-figure=exposure] [aria-pressed]", "all => all.slice(0, 5).forEach(one => one.click())"
    )
    assert len(traces(page, "wealth")) == 1


def test_the_scores_are_linked_from_the_top_and_stay_in_view_when_the_period_changes(visit):
    page = drawn(visit("basis=net", report="several"))
    page.get_by_role("link", name="Forecast scores").click()
    before = page.locator("#scores").bounding_box()["y"]
    assert 0 < before < 150
    assert page.url.endswith("#basis=net")
    page.select_option("[name=period]", "1995")
    assert drawn(page).locator("#scores").bounding_box()["y"] == pytest.approx(before, abs=2)
    assert "1995-01 to 1995-12" in page.locator("#scores h3:visible").inner_text()


def test_a_typed_date_is_one_step_back_and_reversed_dates_change_nothing(visit):
    page = drawn(visit("size=12"))
    page.locator("[name=from]").press_sequentially("01012003")
    assert page.url.endswith("#size=12&from=2003-01-01")
    page.locator("[name=to]").press_sequentially("01012001")
    assert "after the last" in page.locator("output").inner_text()
    assert range_of(page, "wealth", "x") == ["2003-01-01", "2005-10-31"]
    page.go_back()
    assert page.url.endswith("#size=12")
    assert page.input_value("[name=from]") == ""


def test_a_finger_zooms_sideways_and_scrolls_upward(visit):
    page = visit(phone=True)
    screen = page.context.new_cdp_session(page)

    def drag(box, right, down):
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind, share in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
            # A real finger spans several frames. Without them, Chromium often loses the zoom again.
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            point = {"x": x + share * right, "y": y + share * down}
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    box = frame_of(page, "wealth")
    drag(box, box["width"] / 4, 0)
    page.wait_for_url(re.compile("from=2002-0[12].*to=2003-1[12]"))
    zoomed = page.url
    page.wait_for_timeout(700)  # two touches in quick succession are a double tap, which undoes the zoom
    box = frame_of(page, "wealth")
    place = page.evaluate("scrollY")
    drag(box, 0, -90)
    page.wait_for_function(f"scrollY > {place}")
    assert page.url == zoomed


def test_the_shares_of_a_mix_are_drawn_over_time(visit, mixed_run):
    shares = traces(visit(report="several"), "choices")
    saved = mixed_run.choices.pivot(index="date", columns="name", values="value").iloc[:-1]
    assert [one["name"] for one in shares] == ["LW", "Sample (window=26w)", "Sample (window=52w)"]
    chosen = saved["sample:window=26w"].tolist()
    assert shares[1]["y"] == pytest.approx([*chosen, chosen[-1]], abs=1e-6)  # the last holds to the end


def test_the_legend_of_points_shows_each_ones_marker(visit):
    page = drawn(visit())
    markers = [trace["marker"]["symbol"] for trace in traces(page, "sd-turnover")]
    samples = page.eval_on_selector_all(
        "[data-figure=sd-turnover] .legend polygon",
        "all => all.map(one => [one.points.length, one.getAttribute('fill')])",
    )
    assert [fill == "none" for _, fill in samples] == [marker.endswith("-open") for marker in markers]
    corners = {marker: count for marker, (count, _) in zip(markers, samples, strict=True)}
    assert (corners["diamond"], corners["pentagon-open"]) == (4, 5)


def test_on_a_phone_the_heat_map_names_every_period_beside_short_names(visit, short_names):
    page = drawn(visit(report="short_names", phone=True))
    ticks = page.locator("[data-figure=heat-map] .xtick text")
    assert ticks.count() == 3
    frame = page.locator("[data-figure=heat-map] .plot").bounding_box()
    for tick in ticks.all():
        assert tick.is_visible()
        assert tick.evaluate("one => getComputedStyle(one).opacity") == "1"
        assert tick.bounding_box()["x"] >= frame["x"] - 1
