"""A study's [grid]: its cells, what they share, and how they are ranked."""

import shutil
import subprocess
import textwrap
from functools import partial

import numpy as np
import pandas as pd
import pytest

import backtest
from backtest.core.errors import BacktestError, SettingsError, StrategyFailedWarning
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.tables.formats import to_markdown
from backtest.studies import read_study
from backtest.studies.entries import entries_of
from backtest.studies.grid.cells import variants_of
from backtest.studies.grid.ranks import Ranking
from backtest.studies.grid.table import grid_table
from tests.helpers import ROOT

# It notes each window that it is given, and stops the job while a file says so.
PLUGIN = """
from pathlib import Path
import numpy as np
from backtest import estimator

@estimator("spy")
def spy(window, *, period: float = 0.5):
    folder = Path({folder!r})
    if period == 0.9 and (folder / "stop").exists():
        raise KeyboardInterrupt
    with open(folder / "calls", "a") as calls:
        calls.write(f"{{window.date}} {{window.returns.shape}} {{period}}\\n")
    sample = np.cov(window.returns.T)
    return (1 - period) * sample + period * np.diag(sample.diagonal())
"""
PURITY_CALLS = 3


@pytest.fixture
def grid(write, store, tmp_path):
    def run(lines, strategies="ew,lw", settings="window = 36\nstart = '2006-01'", report="", data=store, **options):
        text = f"[run]\nstrategies = '{strategies}'\n{settings}\n{lines}\n[report]\nformats = []\n{report}"
        return backtest.study(write(text, "grid.toml"), tmp_path / "out", store=data, **{"jobs": 1} | options)

    return run


@pytest.fixture
def spy(write, tmp_path):
    return write(PLUGIN.format(folder=str(tmp_path)), "spy.py")


def test_each_cell_is_the_backtest_that_it_names(grid, market, write, tmp_path):
    write("asset\n" + "\n".join(market.assets[:8]), "few.csv")
    lines = """
        [[grid]]
        top = [8, 12]
        poet.k = [1, 2]
        [[grid]]
        random = 9
        seed = [1, 2]
        [[grid]]
        assets = "few.csv"
        max-weight = [0.2, "none"]
    """
    found = grid(lines, "lw,P=poet")
    cells = found.cells
    expected = [
        *({"top": top, "strategies": f"lw,poet:k={k}"} for k in (1, 2) for top in (8, 12)),
        *({"random": 9, "seed": seed} for seed in (1, 2)),
        *({"assets": list(market.assets[:8]), "max_weight": most} for most in (0.2, None)),
    ]
    assert cells["cell"].max() == len(expected)
    for number, options in enumerate(expected, 1):
        own = cells[cells["cell"] == number]
        alone = backtest.run(market, **{"strategies": "lw,poet"} | options, window=36, start="2006-01", jobs=1).summary
        assert own[["sd", "sr_net"]].to_numpy() == pytest.approx(alone[["sd", "sr_net"]].to_numpy())
        assert own["rank_sd"].tolist() == alone["sd"].rank().tolist()
        assert own["rank_sr_net"].tolist() == alone["sr_net"].rank(ascending=False).tolist()
    assert cells[["poet.k", "top", "seed"]].iloc[[2, 10]].to_numpy().tolist() == [["1", "12", ""], ["", "all", "2"]]
    assert "does not say: poet.k=none, random=none, seed=0, assets=none, max_weight=none." in " ".join(
        found.table.notes
    )
    assert backtest.Result.open(tmp_path / "out/runs/4").info["settings"]["seed"] == 2


def test_cells_cover_the_same_months_at_any_window_and_frequency(grid, tmp_path):
    backtest.synthetic_market(6, 40, seed=1, start="2000-01", churn=0, daily=True).save(tmp_path / "daily")
    lines = "[[grid]]\nwindow = [12, 24]\n[[grid]]\nfrequency = 'daily'\nwindow = '100d'"
    found = grid(lines, settings="", report="periods = ['all', '2003']", data=tmp_path / "daily")
    assert found.cells.groupby("period")["first"].unique().map(list).to_dict() == {
        "all": ["2002-01"],
        "2003": ["2003-01"],
    }
    assert found.wins["cells"].unique() == [6]
    assert "monthly and daily excess returns" in " ".join(repr(found).split())


def test_shared_and_finished_work_is_done_once(grid, spy, tmp_path):
    lines = "[grid]\nperiod = [0.1, 0.9]\ncost_bps = [0, 50]"
    (tmp_path / "stop").touch()
    with pytest.raises(KeyboardInterrupt):
        grid(lines, "ew,spy", plugins=[spy])
    assert not (tmp_path / "out/cells.csv").exists()
    (tmp_path / "stop").unlink()
    found = grid(lines, "ew,spy", plugins=[spy])
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(set(calls)) == 2 * 19
    assert len(calls) == 2 * (19 + PURITY_CALLS)
    assert found.wins.groupby("measure")["cells"].first().to_dict() == {"sd": 2, "sr_net": 4}
    assert found.cells["period_setting"].unique().tolist() == ["0.1", "0.9"]


def test_cells_that_differ_only_in_limits_share_each_forecast(grid, spy, market, tmp_path):
    lines = "[grid]\nmax_weight = ['none', 0.1]\nwindow = [36, 30]\ncost_aware = [false, true]"
    found = grid(lines, "spy", settings="start = '2006-01'", plugins=[spy])
    assert len((tmp_path / "calls").read_text().splitlines()) == 2 * (19 + PURITY_CALLS)
    assert found.cells["run"].tolist() == list(range(1, 9))
    options = {"window": 36, "start": "2006-01", "max_weight": 0.1, "cost_aware": True}
    alone = backtest.run(market, "spy", plugins=[spy], jobs=1, **options)
    assert backtest.Result.open(tmp_path / "out/runs/6").weights["weight"].tolist() == alone.weights["weight"].tolist()


def test_a_cluster_gives_the_same_cells(grid):
    distributed = pytest.importorskip("distributed")
    grid = partial(grid, strategies="ew,mix(lw,oas):memory=1y", settings="start = '2006-01'\nlong_only = true")
    here = grid("[grid]\nwindow = [24, 36]").cells
    with distributed.LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        there = grid("[grid]\nwindow = [24, 36, 48]", scheduler=cluster.scheduler_address, overwrite=True).cells
    assert there["sd"].tolist()[:4] == here["sd"].tolist()
    assert not there["failed"].any()


def test_failures_are_named_and_count_against_the_strategy(cli, store, write, tmp_path):
    text = """
        [run]
        strategies = ["sample", "lw", "Same=lw"]
        start = "2006-01"
        top = 15
        [grid]
        window = [12, 60]
        [report]
        rename = { lw = "R&D_1" }
        formats = "png"
    """
    said = cli("study", write(text, "grid.toml"), "--store", store, "--out", tmp_path / "out", "--jobs", 1, code=1)
    assert "With window=12, sample failed" in said.err
    assert "failed" in said.out and "Same equals R&D_1" in said.out
    wins = pd.read_csv(tmp_path / "out/wins.csv").query("measure == 'sd'").set_index("strategy")
    assert wins.index.tolist() == ["sample", "R&D_1"]
    assert wins.loc["sample", ["cells", "failed", "worst_rank"]].tolist() == [2, 1, 2]
    assert np.isnan(wins.loc["sample", "mean_gap"])
    assert (tmp_path / "out/figures/robustness.png").stat().st_size > 10_000
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "tables.tex"]
        subprocess.run(command, cwd=tmp_path / "out/tables", check=True, capture_output=True)


def test_a_cell_where_everything_fails_is_shown_and_not_counted(grid):
    with pytest.warns(StrategyFailedWarning, match="window=12"):
        found = grid("[grid]\nwindow = [12, 60]", "sample", report="baseline = 'Mkt-RF'")
    assert found.cells[["failed", "counted_sd"]].to_numpy().tolist() == [[True, False], [False, True]]


def test_a_failure_of_two_lines_counts_once(grid, write):
    source = """
        from backtest import estimator

        @estimator("picky")
        def picky(window):
            if len(window.returns) < 60:
                raise ValueError("too\\nshort")
            return window.forecast("lw")
    """
    plugin = write(textwrap.dedent(source), "picky.py")
    with pytest.warns(StrategyFailedWarning):
        found = grid("[grid]\nwindow = [12, 60]", "picky", f"plugins = ['{plugin}']")
    assert len(found.failures) == 1


def test_the_others_are_ranked_where_the_baseline_fails(grid):
    with pytest.warns(StrategyFailedWarning):
        found = grid(
            "[grid]\nwindow = [12, 60]", "sample,lw,ew", "start = '2002-01'", "baseline = 'Sample'\ndraws = 99"
        )
    assert found.cells["p_sd_holm"].notna().tolist() == [False, False, False, False, True, True]
    assert found.cells["rank_sd"].notna().all()


def test_ranks_gaps_and_wins():
    values = pd.DataFrame([[1, 2, 4], [2, 2, 3], [np.nan, 4, 5], [1, 2, 4], [np.nan] * 3], columns=list("abc"))
    ranking = Ranking("sd", values, values.isna(), values * np.nan)
    assert ranking.ranks.to_numpy()[:3].tolist() == [[1, 2, 3], [1, 1, 2], [3, 1, 2]]
    assert ranking.counted.tolist() == [True, True, True, False, False]
    assert ranking.summary["win_share"].tolist() == pytest.approx([1 / 2, 1 / 2, 0])
    assert ranking.summary["mean_gap"].tolist() == pytest.approx([np.nan, 100 / 3, 375 / 3], nan_ok=True)
    sharpe = Ranking("sr", values, values.isna(), values * np.nan)
    assert (sharpe.ranks.iloc[0].tolist(), sharpe.gaps.iloc[0].tolist()) == ([3, 2, 1], [3, 2, 0])


def test_the_table_shows_the_ranking():
    values = pd.DataFrame({"a": [0.1, 0.3], "b": [0.2, np.nan]}, index=[1, 2])
    p_values = pd.DataFrame({"a": np.nan, "b": [0.03, np.nan]}, index=[1, 2])
    settings = pd.DataFrame({"window": ["60", ""], "seed": ["", "1"]}, index=[1, 2])
    entrants = [Entrant("a", "A"), Entrant("b", "B")]
    table = grid_table([Ranking("sd", values, values.isna(), p_values)], settings, entrants, entrants[0], [])
    assert to_markdown(table).splitlines()[5:10] == [
        r"| 1. window=60 | **0.100** | 1 | 0.200\*\* | 2 |",
        "| 2. seed=1 | **0.300** | 1 | failed | 2 |",
        "| Share of wins, % | 100 |  | 0 |  |",
        "| Mean gap, % above the lowest | 0.0 | 1.0 | - | 2.0 |",
        "| Worst gap, % above the lowest | 0.0 | 1 | - | 2 |",
    ]


def test_a_parameter_goes_to_the_strategies_that_have_it_and_leave_it_open(write):
    asked = read_study(write("[grid]\ndepth = [1, 2]\n'dnn-fm:width' = 4", "grid.toml"))
    entries = entries_of("ew,dnn-fm,sdnn-fm,Deep=sdnn-fm:depth=5", [], asked.path.parent)
    assert list(variants_of(asked, {}, entries)[1].strategies.values()) == [
        "ew",
        "dnn-fm:depth=2:width=4",
        "sdnn-fm:depth=2",
        "Deep=sdnn-fm:depth=5",
    ]


@pytest.mark.parametrize(
    ("lines", "report", "message"),
    [
        ("windwo = [24]", "", "Did you mean 'window'"),
        ("window = []", "", "no values"),
        ("window = [24]", "", "varies nothing"),
        ("strategies = ['ew']", "", r"belongs under \[run\]"),
        ("spi.period = [0.1]", "", "Did you mean 'spy'"),
        ("spy.perod = [0.1]", "", "Did you mean 'period'"),
        ("k = [1, 2]", "", "already sets it"),
        ("period = [0.1]\nspy.period = [0.2]", "", "spy.period twice"),
        ("period = [0.1, 'x']", "", "cell with period=x"),
        ("period = ['0.1:seed=3']", "", "colon"),
        ("long_only = [false, 'yes']", "", "cannot be 'yes'"),
        ("max_weight = [0.5, 5]", "", "max_weight=5.*percentage"),
        ("frequency = ['monthly', 'daily']", "", "frequency=daily.*needs a unit"),
        ("window = [24, 500]", "", "window=500.*too few"),
        ("random = [5, 500]", "", "random=500"),
        ("assets = ['none', 'missing.csv']", "", "missing.csv"),
        ("start = ['2005-01', '2007-01']", "periods = ['2005']", "start=2007-01.*no month"),
        ("window = [24, 36]", "baseline = 'spi'", "Did you mean 'spy'"),
        ("window = [24, 36]", "measures = ['sdd']", "Did you mean 'sd'"),
        ("window = [24, 36]", "factors = ['SMBB']", "Did you mean 'SMB'"),
    ],
)
def test_a_grid_is_checked_before_any_estimate(grid, spy, tmp_path, lines, report, message):
    with pytest.raises((BacktestError, FileNotFoundError), match=message):
        grid(f"[grid]\n{lines}", "spy,poet:k=3", report=report, plugins=[spy])
    assert not (tmp_path / "calls").exists()


def test_an_empty_grid_is_refused(write, tmp_path):
    with pytest.raises(SettingsError, match="varies nothing"):
        backtest.study(write("[grid]", "grid.toml"), tmp_path / "out")


def test_the_shipped_grid_is_valid():
    asked = read_study(ROOT / "reports/robustness.toml")
    entries = entries_of(asked.run.pop("strategies"), [], asked.path.parent)
    assert len(variants_of(asked, asked.run, entries)) > 10
