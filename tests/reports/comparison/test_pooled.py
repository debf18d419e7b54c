"""One test over several markets."""

import numpy as np
import pytest

from backtest import compare, run, synthetic_market
from backtest.core.errors import SettingsError


@pytest.fixture(scope="module")
def runs(result):
    """A monthly run of two sizes, and a later daily run."""
    panel = synthetic_market(10, 60, seed=5, start="2004-01", churn=0, daily=True)
    daily = run(panel, "ew,lw,oas", frequency="daily", window="250d", jobs=1)
    return {"old": result, "new": daily}


def test_each_market_is_measured_on_its_own_dates_and_weighs_the_same(runs):
    table = compare(runs, pool=True, draws=999).set_index("strategy")
    ratios = []
    for one in runs.values():
        sd = one.summary.set_index("strategy")["sd"]
        ratios += list(np.atleast_1d(sd["lw"]) / np.atleast_1d(sd["ew"]))
    row = table.loc["lw"]
    assert table.index.tolist() == ["ew", "lw"]
    assert row[["sd_ratio_in_old-8", "sd_ratio_in_old-15", "sd_ratio_in_new"]].tolist() == pytest.approx(ratios)
    assert row["sd_ratio"] == pytest.approx(np.prod(ratios) ** (1 / 3))
    assert row["sd_ratio_low"] < row["sd_ratio"] < row["sd_ratio_high"]
    assert (row["p_sd"] < 0.05) == (not row["sd_ratio_low"] < 1 < row["sd_ratio_high"])
    assert row[["markets", "first", "last", "block"]].tolist() == [3, "1999-01", "2008-12", 11]
    assert row["wins"] == sum(ratio < 1 for ratio in ratios)
    assert table["mcs_p"].max() == 1


def test_a_market_outside_a_period_is_left_out_and_a_short_one_stops_the_test(runs):
    table = compare(runs, ["1999:2003", "1999:2005"], pool=True, draws=99).query("strategy == 'lw'")
    assert table["markets"].tolist() == [2, 3]
    assert table["p_sd"].notna().tolist() == [True, False]
    assert table["note"].iloc[1].endswith("unlike new")


def test_each_market_may_have_its_own_rival(runs, cli, tmp_path):
    for name, one in runs.items():
        one.save(tmp_path / name)
    renames = ["--rename", "old/ff3f=rival", "--rename", "new/oas=rival"]
    said = cli("compare", tmp_path / "old", tmp_path / "new", "--pool", *renames, "--baseline", "rival").out
    sd = runs["new"].summary.set_index("strategy")["sd"]
    assert "lowest risk over 3 markets" in said
    assert f"{sd['ew'] / sd['oas']:.3f}" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "ff3f"}, "In the run new: Unknown baseline"),
        ({"periods": "1950s"}, "has no month from 1999-01 to 2008-12"),
        ({"strategies": "ew"}, "two strategies"),
        ({"costs": 10}, "neither --costs"),
    ],
)
def test_bad_requests_are_explained(runs, options, message):
    with pytest.raises(SettingsError, match=message):
        compare(runs, pool=True, **options)
