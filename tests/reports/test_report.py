import colorsys
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from backtest import compare, report, run, synthetic_market
from backtest.core.errors import OutputError, SettingsError, StrategyFailedWarning
from backtest.reports.figures.style import Styles
from backtest.strategies.registry import built_in
from tests.helpers import ROOT
from tests.reports.contrast import LEGIBLE, contrast


def test_every_figure_comes_in_three_formats_with_its_label(folder, names, bias):
    stems = {file.stem for file in (folder / "figures").iterdir()}
    assert {re.sub(r"-\d+$", "", stem) for stem in stems} == {
        *("cumulative-sd", "cumulative-sd-four-panels", "rolling-sd", "relative-sd", "wealth"),
        *("sd-turnover", "sharpe-cost", "heat-map", "exposure"),
    }
    for stem in stems:
        assert (folder / f"figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"figures/{stem}.png").read_bytes().startswith(b"\x89PNG")
        texts = set(ElementTree.parse(folder / f"figures/{stem}.svg").getroot().itertext())
        assert {bias, *list(names)[1:4]} <= texts
        assert ("NBER recession" in texts) != stem.startswith(("sd-turnover", "sharpe-cost", "heat-map"))
        assert rf"\label{{fig:{stem}}}" in (folder / "figures.tex").read_text()


def test_the_main_figure_draws_the_sd_up_to_each_date(result):
    own = result.returns.query("strategy == 'lw' and top == 15")
    for basis in ("gross", "net"):
        line = result.plot(net=basis == "net").axes[1].lines[1].get_ydata()
        assert line[[11, -1]] == pytest.approx(np.sqrt(12) * np.array([own[basis][:12].std(), own[basis].std()]))


def test_a_months_point_is_drawn_within_that_month(result):
    line = result.plot("wealth", top=8).axes[0].lines[0]
    assert line.get_xdata()[11] == np.datetime64("1999-12-15").astype(int)


def test_the_page_lists_every_file_of_the_report(folder):
    linked = re.findall(r'<a href="([^#"]+)">', (folder / "index.html").read_text().partition("</main>")[0])
    assert sorted([*linked, "index.html"]) == json.loads((folder / "report.json").read_text())["files"]


def test_a_report_records_how_it_and_its_runs_were_made(cli, result, tmp_path):
    made = {"command": "backtest run store", "plugins": [{"file": "mine.py", "sha256": "abc123"}], "seeds": {"run": 7}}
    replace(result, info=result.info | {"replication": made}).save(tmp_path / "run")
    cli(
        "report",
        tmp_path / "run",
        "--out",
        tmp_path / "out",
        "--period",
        "2001",
        "--seed",
        5,
        "--formats",
        "",
        "--jobs",
        1,
    )
    record = json.loads((tmp_path / "out/report.json").read_text())
    assert "--period 2001 --seed 5" in record["command"]
    assert record["options"]["seed"] == 5
    assert record["runs"] == {"run": {"data_hash": result.info["data_hash"], **made}}
    page = (tmp_path / "out/index.html").read_text()
    assert all(text in page for text in ("mine.py, SHA-256 abc123", "backtest run store", "--period 2001 --seed 5"))


@pytest.mark.parametrize("version", [1, 2])
def test_runs_of_released_formats_get_a_report(tmp_path, version):
    saved = ROOT / f"tests/formats/{version}/run"
    table = report(saved, tmp_path, "all", formats=(), jobs=1, draws=99)
    assert sorted(table["sd"]) == pytest.approx(sorted(pd.read_csv(saved / "summary.csv")["sd"]))
    if version == 2:  # the first is too short for that table
        assert "did not save its assets' moves" in (tmp_path / "tables/why.md").read_text()


def test_a_number_in_place_of_a_path_is_refused(result):
    panel = synthetic_market(5, 24)
    for call in (result.save, type(result).open, panel.save, panel.export):
        with pytest.raises(SettingsError, match="path"):
            call(3)


def test_none_in_place_of_runs_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="at least one run"):
        compare(None)
    with pytest.raises(SettingsError, match="at least one run"):
        report(None, tmp_path / "report")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [({"kind": 3}, "figure"), ({"net": "no"}, "net must be"), ({"top": [8]}, "top must"), ({"basline": 1}, "baseline")],
)
def test_plot_names_a_wrong_argument(result, wrong, message):
    with pytest.raises(SettingsError, match=message):
        result.plot(**wrong)


def test_the_heat_map_prints_what_it_colours(result):
    figure = result.plot("heat-map", top=8, periods=["all", "2003"])
    sd = compare(result, ["all", "2003"]).query("top == 8")["sd"].to_numpy().reshape(2, 3).T
    axes = figure.axes[0]
    np.testing.assert_allclose(axes.collections[0].get_array(), sd / sd.min(axis=0))
    assert [text.get_text() for text in axes.texts] == [f"{ratio:.2f}" for ratio in (sd / sd.min(axis=0)).ravel()]
    assert not (axes.get_title() or figure.get_suptitle())


def test_the_heat_maps_numbers_are_legible_on_every_colour_of_its_scale(result):
    axes = result.plot("heat-map", top=8, periods=["all", "2003"]).axes[0]
    grounds = axes.collections[0].to_rgba(np.linspace(1, 1.5, 51))[:, :3]
    inks = {to_rgb(text.get_color()) for text in axes.texts}
    assert min(contrast(ink, ground) for ink in inks for ground in grounds) >= LEGIBLE


def test_relative_sd_ends_at_the_ratio_of_the_sds_within_its_band(result):
    axes = result.plot("relative-sd", baseline="lw").axes[0]
    sd = result.summary.query("top == 15").set_index("strategy")["sd"]
    assert axes.get_title() == "EW"
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(sd["ew"] / sd["lw"])
    x, y = axes.collections[0].get_paths()[0].vertices.T
    assert y[x == x.max()].min() < sd["ew"] / sd["lw"] < y[x == x.max()].max()


def test_plot_explains_what_it_lacks_and_shows_in_a_notebook(result):
    with pytest.raises(SettingsError, match="Did you mean 'wealth'"):
        result.plot("welth")
    with pytest.raises(SettingsError, match="It has: 8, 15"):
        result.plot(top=9)
    assert result.plot("sd-turnover")._repr_png_().startswith(b"\x89PNG")


def test_a_result_loads_no_plotting_or_tables():
    code = "import sys, backtest.api.result; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"matplotlib", "plotly", "jinja2", "backtest.reports.tables.layouts"} & set(loaded)


def test_styles_differ_without_colour_and_last_across_reports():
    labels = [f"s{number}" for number in range(30)]
    styles = Styles(labels)
    assert len({(str(styles[name]["linestyle"]), styles[name]["marker"]) for name in labels}) == 30
    everyone = Styles(list(built_in()))
    assert len({everyone[name]["color"] for name in built_in()}) == len(built_in())
    for name in built_in():
        assert Styles(["mine", name, f"{name}:window=60"])[name] == everyone[name]
    assert Styles(["mine", "ew"])["mine"] == Styles(["ew", "yours", "mine"])["mine"]


def test_variants_share_a_hue_and_nothing_else():
    styles = Styles(labels := ["poet", "poet:k=1", "poet:k=2", "lw"])
    *variants, other = (colorsys.rgb_to_hls(*to_rgb(styles[label]["color"]))[0] for label in labels)
    assert np.ptp(variants) < 0.01 < abs(other - variants[0])
    for trait in ("color", "linestyle", "marker"):
        assert len({styles[label][trait] for label in labels[:3]}) == 3


def test_names_stay_text_in_spreadsheets(folder, names, bias):
    book = openpyxl.load_workbook(folder / "tables/tables.xlsx")
    assert [cell.value for cell in book.worksheets[1]["A"][3:9]] == ["EW", *list(names)[1:]]
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    comparison = pd.read_csv(folder / "comparison.csv")
    assert book.worksheets[1]["B4"].value == pytest.approx(comparison["max_drawdown"][0])
    assert "'=1+1" in set(comparison["strategy"]) & set(pd.read_csv(folder / "tables/risk-all.csv")["Strategy"])
    assert all(bias in file.read_text() for file in (folder / "tables").glob("*-*"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("document", ["tables/tables.tex", "figures.tex"])
def test_the_latex_compiles(folder, tmp_path, document):
    path = shutil.copytree(folder, tmp_path / "report") / document
    done = subprocess.run(["pdflatex", "-halt-on-error", path.name], cwd=path.parent, capture_output=True)
    assert done.returncode == 0, done.stdout[-1500:]
    assert b"Overfull" not in done.stdout


def test_one_strategy_over_two_months_still_gets_a_report(market, tmp_path):
    assert report(run(market, "lw", start="2007-05"), tmp_path, formats=(), jobs=1)["months"].tolist() == [2] * 3
    assert "too short to test" in (tmp_path / "index.html").read_text()


def test_a_baseline_that_failed_at_one_size_leaves_the_other_tested(market, tmp_path):
    with pytest.warns(StrategyFailedWarning):
        result = run(market, "sample,lw", top=[4, 20], window=12, jobs=1)
    table = report(result, tmp_path, "all", formats=(), jobs=1).query("strategy == 'lw'")
    assert table["p_sd"].notna().tolist() == [True, False]
    assert "sample has no result at this size" in (tmp_path / "tables/performance-all.md").read_text()


@pytest.mark.parametrize("name", ["index.html", "figures/wealth-8.png", "tables/risk-all.tex"])
def test_overwrite_spares_a_users_file(result, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match="leaves it alone"):
        report(result, tmp_path, "all", formats=["png"] if "png" in name else (), overwrite=True, jobs=1)
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "comparison.csv").exists()


def test_a_report_beside_its_run_can_be_remade(result, tmp_path):
    result.save(tmp_path)
    summary = (tmp_path / "summary.csv").read_bytes()
    for period in ("2001", "2002"):
        report(tmp_path, tmp_path, period, formats=(), overwrite=True, jobs=1)
    assert (tmp_path / "summary.csv").read_bytes() == summary
    assert [file.name for file in tmp_path.glob("tables/risk*.md")] == ["risk-2002.md"]
