"""Histories of weights from elsewhere."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Result, run, synthetic_market
from backtest.core.errors import DataError, SettingsError
from backtest.engine.forecasts.tails import tail_of
from tests.helpers import by_month, market_frames, panel_of

PAST = [0.01, -0.02, 0.015]
DAILY = {"frequency": "daily", "window": "100d", "jobs": 1}


@cache
def frames():
    return market_frames(assets=5, months=10)


def table(*rows):
    return pd.DataFrame(rows, columns=["date", "asset", "weight"])


def own(result, name="fund"):
    return result.returns[result.returns["strategy"] == name].set_index("date")


@pytest.mark.parametrize(("frequency", "rebalance"), [("monthly", "1m"), ("monthly", "3m"), ("daily", "1w")])
def test_a_strategys_own_weights_give_its_own_results(frequency, rebalance):
    panel = synthetic_market(15, 30, seed=2, churn=0.6, lifetime=25, daily=True)
    options = {"frequency": frequency, "window": "1y", "rebalance": rebalance, "borrow_bps": 100, "jobs": 1}
    first = run(panel, "lw", **options)
    traded = first.weights["date"].isin([first.weights["date"][0], *first.weights["date"].unique()[::3]])
    weights = (first.weights[traded] if rebalance == "3m" else first.weights)[["date", "asset", "weight"]]
    result = run(panel, "lw", weights={"fund": weights}, **options)
    columns = ["gross", "net", "turnover", "gross_exposure"]
    assert own(result)[columns].to_numpy() == pytest.approx(own(result, "lw")[columns].to_numpy(), abs=1e-12)


def test_cash_earns_the_risk_free_rate_and_is_no_trade():
    panel = Panel.from_frames(by_month({"A": [*PAST, 0.1, 0.2]}), factors=by_month({"RF": [0.01] * 5}))
    weights = table(("2000-03-31", "A", 0.5), ("2000-03-31", "Cash", 0.5), ("2000-04-30", "Cash", 1.0))
    returns = own(run(panel, "ew", window=3, weights={"fund": weights}, jobs=1))
    assert list(returns["gross"]) == pytest.approx([0.045, 0])
    assert list(returns["turnover"]) == pytest.approx([0.55 / 1.055, 0])


def test_a_weight_is_first_used_at_the_close_of_its_date():
    daily = frames()["daily"]
    saturday, month_end_on_sunday = "1990-08-11", "1990-09-30"
    weights = table(("1990-06-29", "S00000", 1), (saturday, "S00001", 1), (month_end_on_sunday, "S00002", 1))
    result = run(daily, "ew", weights={"fund": weights}, **DAILY)
    spells = {"S00000": ("1990-07", "1990-08-13"), "S00001": ("1990-08-14", "1990-09"), "S00002": ("1990-10", None)}
    expected = pd.concat(daily.loc[first:last, asset] for asset, (first, last) in spells.items())
    assert own(result)["gross"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-8)
    assert "begin on 1990-06-29, so returns start in 1990-07" in " ".join(result.info["notes"])
    by_month = run(daily, "ew", window=3, weights={"fund": weights}, jobs=1)
    held = by_month.weights[by_month.weights["strategy"] == "fund"].groupby("asset")["date"].min()
    assert str(held["S00001"].date()) == "1990-08-31"
    assert any("wait for its end" in note for note in by_month.info["notes"])


@pytest.mark.parametrize("options", [DAILY, {"window": 3, "jobs": 1}])
def test_weights_from_before_the_run_drift_up_to_its_start(options):
    weights = {"fund": table(("1990-06-14", "S00000", 0.5), ("1990-06-14", "S00001", 0.5))}
    early, late = (
        own(run(frames()["daily"], "ew", weights=weights, start=start, **options)) for start in (None, "1990-10")
    )
    assert late["gross"].to_numpy() == pytest.approx(early["gross"]["1990-10":].to_numpy(), abs=1e-12)


def test_it_may_hold_assets_outside_the_universe_and_stands_beside_every_size(tmp_path):
    weights = table(*(("1990-05-31", f"S0000{number}", 0.2) for number in range(5)))
    options = {"assets": ["S00000", "S00001", "S00002"], "top": [2, 3], "weights": {"fund": weights}}
    run(panel_of(frames()), "ew", **options, **DAILY).save(tmp_path)
    result = Result.open(tmp_path)
    wealth = (1 + frames()["daily"].loc["1990-06":]).prod().mean()
    for _, returns in own(result).groupby("top"):
        assert (1 + returns["gross"] + returns["rf"]).prod() == pytest.approx(wealth)
    assert list(result.summary["strategy"]) == ["ew", "ew", "fund", "fund"]


def test_a_benchmark_is_a_row_that_holds_only_what_is_trading():
    returns = by_month({"A": [*PAST, 0.1, 0.2], "B": [*PAST, 0.3, 0.1], "C": [np.nan] * 3 + [0.05, 0.4]})
    benchmark = pd.Series({"A": 0.6, "B": 0.3, "C": 0.1})
    result = run(returns, "ew", window=3, benchmark=benchmark, jobs=1)
    assert list(own(result, "benchmark")["gross"]) == pytest.approx([0.15 / 0.9, 0.19])
    assert "have no dates" in " ".join(result.info["notes"])


@pytest.mark.parametrize(
    ("name", "rows", "options", "error", "message"),
    [
        ("ew", [("2000-03-31", "A", 1)], {}, SettingsError, "another row"),
        ("fund", [("2000-04-30", "A", 1)], {"start": "2000-04"}, SettingsError, "--start 2000-05"),
        ("fund", [("2000-05-31", "A", 1)], {}, DataError, "no month to hold"),
        ("fund", [("2000-03-31", "B", 1), ("2000-04-30", "B", 1)], {}, DataError, "begin later: B"),
    ],
)
def test_weights_that_cannot_be_held_are_refused(name, rows, options, error, message):
    returns = by_month({"A": [*PAST, 0.1, 0.2], "B": [np.nan] * 4 + [0.1]})
    with pytest.raises(error, match=message):
        run(returns, "ew", window=3, weights={name: table(*rows)}, jobs=1, **options)


def test_each_estimators_forecast_of_its_risk_is_scored():
    daily = frames()["daily"].copy()
    daily.loc["1990-09-12", "S00003"] = -0.15
    weights = table(("1990-08-31", "S00003", 0.7), ("1990-08-31", "S00004", 0.3))
    options = {"assets": ["S00000", "S00001"], "weights": {"fund": weights}, "score": True}
    result = run(daily, "sample,ew", **options, **DAILY)
    held = daily[["S00003", "S00004"]]
    standardised, beyond = [], []
    for formed, month in (("1990-08-31", "1990-09"), ("1990-09-28", "1990-10")):
        values = (1 + held.loc["1990-09":formed]).prod() * [0.7, 0.3]
        past = held.loc[:formed].tail(100) @ (values / values.sum())
        own_scale = held.loc[month] @ (values / values.sum()) / past.std()
        standardised += list(own_scale)
        beyond += list(own_scale < -tail_of(past.to_numpy(), result.info["var_level"]).value_at_risk)
    found = result.risk_forecasts
    assert set(found["strategy"]) == {"sample"}
    assert list(found["standardised"]) == pytest.approx(standardised, abs=1e-5)
    assert list(found["beyond"]) == beyond
    assert 0 < sum(beyond) < 10
