import numpy as np
import pandas as pd
import pytest

from backtest import compare, run
from backtest.core.errors import SettingsError
from backtest.core.months import parse_month
from backtest.reports.periods import choose_periods
from tests.helpers import SAMPLES


def test_the_whole_run_equals_its_summary(result):
    found = compare(result)[list(result.summary)].sort_values(["strategy", "top"], ignore_index=True)
    pd.testing.assert_frame_equal(found, result.summary.sort_values(["strategy", "top"], ignore_index=True))


def test_a_period_and_another_cost_equal_runs_of_their_own(market, result):
    row = compare(result, "2001-03:2005-08", costs=[10]).set_index(["strategy", "top"]).loc["lw", 15]
    alone = run(market, "lw", top=15, window=48, start="2001-03", end="2005-08", cost_bps=10, jobs=1)
    assert row[["sd", "turnover", "sr_net_10bps"]].tolist() == pytest.approx(
        alone.summary.loc[0, ["sd", "turnover", "sr_net"]].tolist()
    )
    held = alone.weights[alone.weights["date"] < "2005-08-01"]
    exposure = held["weight"].abs().groupby(held["date"]).sum()
    expected = [exposure.mean(), held["weight"].max(), held["weight"].min()]
    assert row[["gross_exposure", "max_weight", "min_weight"]].tolist() == pytest.approx(expected)
    assert 0.5 < row["predicted_sd"] / row["sd"] < 1.2


def test_tests_against_a_baseline(result):
    table = compare(result, ["all", "2001"], baseline="ew").set_index(["period", "top", "strategy"])
    tested = table.loc["all"].drop("ew", level="strategy")
    assert tested["p_sd"].between(1 / 5000, 1).all()
    assert (tested["p_sd_holm"] >= tested["p_sd"]).all()
    assert tested.groupby("top")["p_sr_holm"].min().tolist() == pytest.approx(
        np.minimum(2 * tested.groupby("top")["p_sr"].min(), 1).tolist()
    )
    assert table.loc["all"].xs("ew", level="strategy")["effective_assets"].tolist() == pytest.approx([8, 15])
    assert table.loc["2001"][["p_sd", "p_sr", "mcs_p"]].isna().all(axis=None)
    assert table.loc["2001"]["note"].str.contains("too short").all()


def test_sharpe_ratios_meet_at_the_break_even_cost(result):
    table = compare(result, "years", baseline="ew").dropna(subset="break_even_bps")
    row = table.iloc[0]
    again = compare(result, row["period"], costs=[row["break_even_bps"]])
    sharpe = again[again["top"] == row["top"]].set_index("strategy").filter(regex="sr_net_.*bps").iloc[:, 0]
    assert sharpe[row["strategy"]] == pytest.approx(sharpe["ew"], abs=1e-8)


def test_several_runs_are_compared_on_their_common_months(market, result):
    other = run(market, "lw,oas", top=8, window=60, end="2005-12", jobs=1)
    table = compare({"short": result, "long": other}, baseline="lw")
    assert set(table["months"]) == {72}
    assert list(table.query("top == 8")["strategy"]) == ["ew", "short/lw", "ff3f", "long/lw", "oas"]
    assert list(table[table["p_sd"].isna()]["strategy"].unique()) == ["short/lw"]
    with pytest.raises(SettingsError, match="raw returns"):
        compare([result, run(market.returns, "ew")])


def test_presets():
    months = np.arange(parse_month("1990-01"), parse_month("2022-01"))
    counts = {
        period.name: period.inside.sum()
        for period in choose_periods(["paper,nber,decades", "late=2020:", "gfc"], months)
    }
    assert counts == {
        "paper-1": 287,
        "paper-2": 311,
        "recessions": 36,
        "expansions": 348,
        "1990s": 120,
        "2000s": 120,
        "2010s": 120,
        "2020s": 24,
        "late": 24,
        "gfc": 18,
    }
    flags = pd.read_csv(SAMPLES / "fred/USREC.csv")
    assert list(choose_periods("recessions", flags["observation_date"].map(parse_month).to_numpy())[0].inside) == list(
        flags["USREC"] == 1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": "recesions"}, "Did you mean 'recessions'"),
        ({"periods": "1950-01:1960-12"}, "has no month from 1999-01"),
        ({"periods": "2005-01:2001-12"}, "ends before"),
        ({"baseline": "ff3"}, "Did you mean 'ff3f'"),
        ({"draws": 10**9}, "--draws"),
    ],
)
def test_bad_requests_are_explained(result, options, message):
    with pytest.raises(SettingsError, match=message):
        compare(result, **options)
