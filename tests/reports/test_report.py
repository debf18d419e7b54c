import os
import re
import shutil
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

from backtest import report, run, synthetic_market
from backtest.reports.figures import Painter
from backtest.reports.style import Styles
from backtest.reports.tables import Number, Table, to_latex, to_markdown, with_best
from backtest.reports.tracks import load_tracks

NAMES = {"ew": "ew", "A&B_1%": "lw", "<b>": "ff3f", "=1+1": "oas", "_$x^{é 中</script>\\": "hrp"}
BIAS = "Survivorship-biased: made so for this test."
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out, panel = tmp_path_factory.mktemp("report"), synthetic_market(20, 130, start="1995-01")
    panel.provenance.caveats.append(BIAS)
    report(run(panel, NAMES, top=[6, 12], window=40, jobs=1), out, ["all", "<i>&=2001-01:2004-12"], jobs=1)
    return out


def test_every_figure_comes_in_three_formats_with_its_label(folder):
    stems = {file.stem for file in (folder / "figures").iterdir()}
    assert {re.sub(r"-\d+$", "", stem) for stem in stems} == {
        *("cumulative-sd", "cumulative-sd-four-panels", "rolling-sd", "relative-sd", "wealth"),
        *("sd-turnover", "sharpe-cost", "heat-map", "exposure"),
    }
    for stem in stems:
        assert (folder / f"figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"figures/{stem}.png").read_bytes().startswith(b"\x89PNG")
        texts = set(ElementTree.parse(folder / f"figures/{stem}.svg").getroot().itertext())
        assert {BIAS, *list(NAMES)[1:]} <= texts


def test_the_main_figure_draws_the_sd_up_to_each_date(result):
    line = Painter(load_tracks(result)).cumulative_sd().axes[1].lines[1].get_ydata()
    gross = result.returns.query("strategy == 'lw' and top == 15")["gross"]
    assert line[[0, -1]] == pytest.approx(np.sqrt(12) * np.array([gross[:12].std(), gross.std()]))


def test_styles_differ_without_colour_and_last_across_reports():
    styles = Styles([f"s{number}" for number in range(30)])
    assert (
        len({(str(styles[name]["linestyle"]), styles[name]["marker"]) for name in map("s{}".format, range(30))}) == 30
    )
    assert Styles(["lw", "poet"])["poet"] == Styles(["poet", "ew", "qis"])["poet"]


def test_names_stay_text_in_spreadsheets(folder):
    book = openpyxl.load_workbook(folder / "tables/tables.xlsx")
    assert [cell.value for cell in book.worksheets[0][2]] == ["Model", *NAMES]
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    comparison = pd.read_csv(folder / "comparison.csv")
    assert book.worksheets[0]["B5"].value == pytest.approx(comparison["sd"][0])
    assert "'=1+1" in set(comparison["strategy"]) & set(pd.read_csv(folder / "tables/performance-all.csv"))
    assert all(BIAS in file.read_text() for file in (folder / "tables").glob("*-*"))


def test_best_values_are_bold_and_significance_is_marked():
    cells = with_best([0.1404, 0.1396, 0.15, np.nan], lowest=True)
    cells[0].marks = "**"
    table = Table("t", "T", ["Model", "a|b", "<b>", "A&B_1%", "d"], [["SD", *cells], ["AV", *[Number(-0.01)] * 4]])
    assert r"SD & \textbf{0.140}$^{**}$ & \textbf{0.140} & 0.150 & -- \\" in to_latex(table)
    assert r"| SD | **0.140**\*\* | **0.140** | 0.150 | - |" in to_markdown(table)
    assert r"| Model | a\|b | &lt;b&gt; | A&amp;B\_1% | d |" in to_markdown(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(folder, tmp_path):
    tables = shutil.copytree(folder / "tables", tmp_path / "tables")
    with (tables / "risk-all.tex").open("a") as file:
        file.write(to_latex(Table("long", "Long", ["a", "b"], [["[x]", Number(1, error=0.1)]] * 80)))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables"], cwd=tables, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-1500:]


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_the_page_works_offline_in_a_browser(folder, tmp_path):
    page = (folder / "index.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)
    probe = """<script>addEventListener("load", () => {
        const shown = selector => [...document.querySelectorAll(selector)].filter(part => part.offsetParent);
        const before = shown("h1").map(part => part.textContent);
        for (const select of switches.elements) select.selectedIndex = 1;
        switches.dispatchEvent(new Event("change"));
        const facts = [before.length, shown("h1").length, shown("table").length,
            document.querySelectorAll("b, i").length,
            [...document.images].every(image => image.naturalWidth), shown(".finding")[0].textContent,
            shown("tbody th").map(part => part.textContent).sort().join(" "),
            shown("tbody td")[1].textContent];
        document.body.textContent = "FACTS" + encodeURIComponent(facts.join("|")) + "FACTS";
    })</script>"""
    (tmp_path / "index.html").write_text(page + probe)
    flags = "headless dump-dom disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [
        BROWSER,
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "index.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    *counts, finding, names, lowest = unquote(dom.split("FACTS")[1]).split("|")
    assert counts == ["1", "1", "1", "0", "true"]
    assert "after costs of 50 bp, holding the 12 largest assets, over 48 months" in finding
    assert names == " ".join(sorted(NAMES))
    assert lowest.rstrip("*") == f"{pd.read_csv(folder / 'comparison.csv').tail(5)['sd_net'].min():.3f}"


def test_one_strategy_over_two_months_still_gets_a_report(market, tmp_path):
    assert report(run(market, "lw", start="2007-05"), tmp_path, "all", jobs=1)["months"].tolist() == [2]
    assert "too short to test" in (tmp_path / "index.html").read_text()
