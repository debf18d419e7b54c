import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from backtest import compare, run
from backtest.reports.comparison.compare import compare_lineup
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.comparison.names import display_name
from backtest.reports.options import CompareOptions
from backtest.reports.tables.cells import Number, Table, digits_for, p_value, stars, with_best
from backtest.reports.tables.formats import to_csv, to_markdown, to_text
from backtest.reports.tables.latex import document, to_latex
from backtest.reports.tables.layouts import by_period, run_tables
from backtest.reports.tables.notes import repairs_note
from backtest.studies.grid.ranks import Ranking
from backtest.studies.grid.table import grid_table

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX or Poppler is not installed"
)


def test_best_values_are_bold_and_significance_is_marked():
    cells = with_best([0.1404, 0.1396, 0.15, np.nan], lowest=True)
    cells[0].marks = "**"
    table = Table("t", "T", ["Model", "a|b", "<b>", "A&B_1%", "d"], [["SD", *cells], ["AV", *[Number(-0.01)] * 4]])
    assert r"\selectfont 0.140}\rlap{$^{**}$} & {\fontseries{b}\selectfont 0.140} & 0.150 & -- \\" in to_latex(table)
    assert r"| SD | **0.140**\*\* | **0.140** | 0.150 | - |" in to_markdown(table)
    assert r"| Model | a\|b | &lt;b&gt; | A&amp;B\_1% | d |" in to_markdown(table)
    assert [stars(p) for p in (0.009, 0.049, 0.099, 0.1, np.nan)] == ["***", "**", "*", "", ""]


def test_p_values_are_never_zero_and_digits_suit_the_scale():
    assert [p_value(p).text for p in (0, 0.0009, 0.001, np.nan)] == ["< 0.001", "< 0.001", "0.001", "-"]
    assert [digits_for(values) for values in ([0.14, 0.09], [0.0011, 0.0012, 0.1], [np.nan, 0], [12])] == [3, 5, 3, 3]


def test_grouped_headings_reach_every_format():
    table = Table("t", "T", ["名前", "Holm", "Holm"], [["低リスク", p_value(0), Number(1, marks="*")], ["a", "b", "c"]])
    table.groups = [("", 1), ("Equal SD", 1), ("Equal SR", 1)]
    assert to_csv(table).splitlines()[0] == "名前,Equal SD: Holm,Equal SR: Holm"
    assert r"\multicolumn{1}{c}{Equal SD}" in to_latex(table)
    ends = {cell_len(line.removesuffix("*")) for line in to_text(table).splitlines()[3:] if not line.startswith("-")}
    assert len(ends) == 1


def test_names_are_the_literatures():
    labels = ["dnn-fm", "poet:k=3:rule=hard", "mine:k=3", "Mine"]
    assert list(map(display_name, labels)) == ["DNN-FM", "POET (k=3, rule=hard)", "mine:k=3", "Mine"]


def test_the_run_table_states_its_terms(market):
    result = run(market, "ew,sfm-poet:c=0.01", window=24, long_only=True, cost_bps=20, rebalance=3, jobs=1)
    table, held = run_tables(result)[0], result.returns["assets"]
    notes, (counts,) = " ".join(table.notes), [row for row in result.info["counts"] if row["repairs"]]
    assert held.min() < held.max()
    for fact in (
        "24-month window",
        "every 3 months",
        "long only",
        "costs of 20 bp",
        "monthly returns in excess",
    ):
        assert fact in notes
    assert f"J: {held.min():.0f} to {held.max():.0f}." in notes
    assert (
        f"(c=0.01) was shrunk in {counts['repairs'] / counts['windows']:.0%}, by {counts['mean_repair']:.0%}" in notes
    )
    assert table.title == "Out-of-sample results: 1997-01 to 2007-06 (126 months)"
    assert f"{result.summary['sd'][1]:.3f}" in result._repr_html_()


def test_notes_tell_indefinite_from_shrunk():
    counts = {"windows": 50, "repairs": 50, "mean_repair": 0.5}
    note = repairs_note({"A": [counts | {"indefinite": 30}], "B": [counts | {"indefinite": 0}], "Old": [counts]})
    assert note.endswith(
        "A was shrunk in 100%, by 50% on average, and was indefinite in 60%; "
        "B was shrunk in 100%, by 50% on average, and was indefinite in none; "
        "Old was shrunk in 100%, by 50% on average."
    )


def test_notes_say_what_each_strategy_read(result):
    reads = {"ew": "", "lw": "252 days of daily returns", "ff3f": "252 days of daily returns"}
    notes = " ".join(run_tables(replace(result, info=result.info | {"reads": reads}))[0].notes)
    assert "LW and FF3F read 252 days of daily returns." in notes


def test_compare_prints_the_finding_and_one_table_for_each_period(cli, result, tmp_path):
    result.save(tmp_path)
    periods = [word for year in range(2001, 2005) for word in ("--period", year)]
    brief = cli("compare", tmp_path, *periods, "--baseline", "ew", "--costs", 10, "--digits", 5).out
    assert " ".join(brief.split()).count("had the lowest risk") == 8
    assert len(re.findall(r"^200\d-01 to 200\d-12 \(12 months\)$", brief, re.MULTILINE)) == 4
    assert " ".join(brief.split()).count("PT: portfolio turnover") == 1
    assert len(brief.splitlines()) < 110
    assert f"{compare(result, '2001', costs=10)['sr_net_10bps'][0]:.5f}" in brief
    assert "--all-tables" in brief
    assert "Risk and holdings" not in brief
    assert "Risk and holdings" in cli("compare", tmp_path, "--all-tables").out


def test_a_grid_prints_enough_digits_to_show_its_ranks():
    values = pd.DataFrame({"a": [0.14512], "b": [0.14521], "c": [0.14521]}, index=[1])
    ranking = Ranking("sd", values, values.isna(), values * np.nan)
    entrants = [Entrant(label, label) for label in values]

    def printed(digits):
        table = grid_table([ranking], pd.DataFrame(index=[1]), entrants, None, [], digits)
        return [cell.text for cell in table.rows[1][1::2]]

    assert printed(None) == ["0.1451", "0.1452", "0.1452"]
    assert printed(2) == ["0.15"] * 3


def test_low_risk_funds_are_told_apart(market):
    result = run(market.returns.dropna(axis="columns") / 150, "ew,lw,hrp", window=48, jobs=1)
    sds = next(row[1:] for row in run_tables(result)[0].rows if row[0] == "SD")
    assert len({cell.text for cell in sds}) == 3
    assert "raw returns" in " ".join(run_tables(result)[0].notes)


def test_compare_prints_unlike_runs_apart_and_spares_its_inputs(cli, market, result, tmp_path):
    result.save(tmp_path / "a")
    run(market, "lw", top=8, window=60, jobs=1).save(tmp_path / "b")
    runs, out = [tmp_path / "a", tmp_path / "b"], tmp_path / "out.csv"
    said = cli("compare", *runs, "--baseline", "ew", "--rename", "b/lw=Long", "--strategies", "Long,a/lw", "--out", out)
    assert re.search(r"^Long \[60-month window\] +0\.\d{3}", said.out, re.MULTILINE)
    assert "These runs differ in window" in said.out
    assert pd.read_csv(out)["strategy"].tolist() == ["ew", "Long", "a/lw", "ew", "a/lw"]
    assert "is part of the run" in cli("compare", *runs, "--out", tmp_path / "a/summary.csv", "--overwrite", code=1).err


@needs_latex
def test_latex_lines_up_its_decimals_and_keeps_notes_and_names_within_the_table(tmp_path):
    rows = [["a", Number(1.111, marks="***")], ["b", Number(-22.22222, 5, True)], ["c", Number(3.3, 1, marks="*")]]
    rows += [["", Number(4.444, form="bracketed")], ["低リスク戦略のとても長い名前 " + "x" * 60, Number(5.555)]]
    table = Table("mine", "T", ["Strategy", "SD"], rows, ["word " * 200])
    long = Table("long", "Long", ["a", "b"], ["Head", *[["[x]", Number(9, error=0.1)]] * 80])
    (tmp_path / "t.tex").write_text(document([to_latex(table), r"\clearpage", to_latex(long)]))
    subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True, check=True)
    assert not re.search("Overfull|too large", (tmp_path / "t.log").read_text("latin-1"))
    assert r"\newlabel{tab:mine}{{1}" in (tmp_path / "t.aux").read_text()
    boxes = subprocess.run(["pdftotext", "-bbox", "t.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    words = [
        (text, float(left), float(right))
        for left, right, text in re.findall(r'xMin="([\d.]+)".*?xMax="([\d.]+)".*?>(.*?)<', boxes)
    ]
    left_of = {text[:3]: left for text, left, _ in words}
    assert left_of["1.1"] == pytest.approx(left_of["3.3"], abs=0.1) == left_of["5.5"]
    notes = [(left, right) for text, left, right in words if text == "word"]
    assert max(right for _, right in notes) - min(left for left, _ in notes) < 260  # points; the text is 500 wide
    assert sum(text == "9.000" for text, *_ in words) == 80


def test_stars_follow_holm_and_unlike_runs_each_have_a_best(market, result):
    options = CompareOptions(baseline="ew", draws=999)
    lineup = load_lineup([result, run(market, "oas,hrp", top=15, window=60, jobs=1)], options)
    periods = [lineup.whole]
    comparison = compare_lineup(lineup, periods)
    comparison = comparison.assign(p_sd=0.001, p_sd_holm=np.linspace(0, 0.14, len(comparison)))
    cells = [row[1] for row in by_period(lineup, periods, comparison)[0].performance().rows if not isinstance(row, str)]
    assert [cell.marks for cell in cells] == list(map(stars, comparison["p_sd_holm"]))
    lowest = comparison["sd"].round(3).groupby([comparison["top"], comparison["terms"]]).transform("min")
    assert [cell.is_best for cell in cells] == (comparison["sd"].round(3) == lowest).tolist()
