"""Attributes, objectives, limits and costs, from the store to the result."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run, synthetic_market, weights
from backtest.core.errors import BacktestError, DataError, SettingsError
from tests.helpers import by_month

OPTIONS = {"window": 36, "jobs": 1}


@cache
def base():
    return synthetic_market(20, 44, seed=2, churn=0)


def attributes():
    numbers = np.arange(20)
    columns = {"Sector": np.array(["Energy", "Tech", "Banks", "Food"])[numbers % 4], "value": np.sin(numbers)}
    return pd.DataFrame(columns | {"spread": 10.0 + 5 * numbers}, base().returns.columns).rename_axis("asset")


def panel_with(table=None):
    caps = base().table.pivot(index="date", columns="asset", values="mcap")
    given = attributes() if table is None else table
    return Panel.from_frames(base().returns, mcap=caps, factors=base().factors, attributes=given)


def limits(*rows):
    return pd.DataFrame(rows, columns=["on", "name", "min", "max"])


def last_weights(panel, name="lw", **options):
    return run(panel, name, **OPTIONS, **options).weights.tail(20).set_index("asset")["weight"]


def test_limits_from_a_file_hold_and_exposures_record_them(write):
    file = write("on,name,min,max\nsector,*,,0.27\nasset,s00003,0.1,0.12\n")
    result = run(panel_with(), "lw,ew", limits=file, **OPTIONS)
    table = result.weights.join(attributes(), on="asset")
    by_sector = table.groupby(["strategy", "date", "Sector"])["weight"].sum()
    assert by_sector.max() == pytest.approx(0.27)
    assert table.query("asset == 'S00003'")["weight"].between(0.1 - 1e-9, 0.12 + 1e-9).all()
    found = result.exposures.set_index(["attribute", "strategy", "date", "group"])["exposure"].sort_index()
    assert found["Sector"].to_numpy() == pytest.approx(by_sector.to_numpy())
    tilt = (table["weight"] * table["value"]).groupby([table["strategy"], table["date"]]).sum()
    assert found["value"].to_numpy() == pytest.approx(tilt.to_numpy())


def test_an_attribute_may_be_named_like_an_active_limit():
    panel = panel_with(attributes().rename(columns={"value": "active_share"}))
    held = last_weights(panel, limits=limits(("active_share", "", 0.5, 0.5)))
    assert held @ attributes()["value"] == pytest.approx(0.5)


def test_beta_is_the_slope_on_the_market_factor():
    excess, factor = base().returns.sub(base().factors["RF"], axis=0).tail(36), base().factors["Mkt-RF"].tail(36)
    held = last_weights(panel_with(), limits=limits(("beta", "", 1.3, 1.5)))
    assert np.polyfit(factor, excess @ held, 1)[0] == pytest.approx(1.3)


@pytest.mark.parametrize("signal", ["momentum", "value"])
def test_mean_variance_reaches_the_top_fifths_signal(signal):
    momentum = (1 + base().returns.iloc[-12:-1]).prod() ** (1 / 11) - 1
    values = momentum if signal == "momentum" else attributes()["value"]
    held = last_weights(panel_with(), objective="mean-variance", signal=signal)
    assert held @ values == pytest.approx(values.nlargest(4).mean())


def test_tracking_error_without_limits_holds_the_cap_weights():
    tracked = last_weights(panel_with(), objective="tracking-error")
    assert tracked.to_numpy() == pytest.approx(last_weights(panel_with(), "vw").to_numpy())


def test_a_dated_attribute_is_not_known_early():
    def spy(window):
        seen[window.date] = window.attributes["value"][0]
        return np.eye(20)

    seen = {}
    later = attributes().assign(value=9.0, date=pd.Timestamp("1993-03-01"))
    run(
        panel_with(pd.concat([attributes().assign(date=pd.Timestamp("1990-01-01")), later]).reset_index()),
        spy,
        **OPTIONS,
    )
    assert (seen["1993-02"], seen["1993-03"]) == (0, 9)


def test_each_asset_pays_its_own_cost_exits_included():
    returns = by_month({"A": [0.01, -0.02, 0.03, 0.1], "B": [0.02, 0.01, -0.03, -0.1], "C": [0.03, 0.02, -0.01, 0]})
    caps = by_month({"A": [9] * 4, "B": [5, 5, 5, 1], "C": [2] * 4})
    costs = pd.DataFrame({"bps": [10, 100, 1000]}, list("ABC"))
    result = run(Panel.from_frames(returns, mcap=caps, attributes=costs), "ew", top=2, window=3, cost_attribute="bps")
    assert result.returns["net"][0] == pytest.approx(-(0.05 * 0.001 + 0.45 * 0.01 + 0.5 * 0.1))


def test_a_cost_aware_rule_spares_the_dear_assets():
    table = attributes().assign(spread=np.where(np.arange(20) < 10, 1.0, 5000.0))
    held = run(panel_with(table), "lw", cost_aware=True, cost_attribute="spread", **OPTIONS).weights
    before, after = (one.set_index("asset")["weight"] for one in (held.iloc[-40:-20], held.iloc[-20:]))
    grown = before * (1 + base().returns.iloc[-1])
    trades = (after - grown / grown.sum()).abs()
    assert trades.iloc[10:].max() < 1e-9 < trades.iloc[:10].min()


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"limits": limits(("sector", "*", None, 0.3))}, "Sector"),
        ({"cost_attribute": "spread"}, "spread"),
        ({"objective": "mean-variance", "signal": "value"}, "value"),
    ],
)
def test_an_asset_that_lacks_a_needed_attribute_is_named(options, column):
    table = attributes()
    table.loc["S00006", column] = None
    with pytest.raises(DataError, match="S00006"):
        run(panel_with(table), "lw", **OPTIONS, **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("sektor", "*", None, 0.3), "Did you mean 'Sector'"),
        (("sector", "Teck", None, 0.3), "Did you mean 'Tech'"),
        (("sector", "*", None, 0.2), r"1992-12.*Sector,\*"),
        (("asset", "IBM", None, 0.3), "IBM"),
    ],
)
def test_limits_that_cannot_hold_are_explained(row, message):
    with pytest.raises((SettingsError, DataError), match=message):
        run(panel_with(), "lw", limits=limits(row), **OPTIONS)


def test_weights_give_risk_by_asset_and_group_and_the_matrix(cli, tmp_path):
    panel_with().save(tmp_path / "store")
    files = {name: tmp_path / f"{name}.csv" for name in ("out", "covariance")}
    flags = [part for name, file in files.items() for part in (f"--{name}", file)]
    said = cli("weights", tmp_path / "store", "-s", "sample", "--window", 36, "--long-only", *flags).out
    table, matrix = (pd.read_csv(file, index_col="asset") for file in files.values())
    expected = 12 * base().returns.sub(base().factors["RF"], axis=0).tail(36).cov()
    held = table["weight"]
    assert matrix.to_numpy() == pytest.approx(expected.to_numpy())
    assert table["risk_share"].to_numpy() == pytest.approx(held * (expected @ held) / (held @ expected @ held))
    assert f"{np.sqrt(held @ expected @ held):.2%}" in said
    assert "0.000000" not in said
    groups = weights(tmp_path / "store", "sample", window=36, long_only=True).attrs["groups"]["Sector"]
    assert groups["Tech"]["risk_share"] == pytest.approx(table["risk_share"][attributes()["Sector"] == "Tech"].sum())
    assert f"{groups['Tech']['weight']:.6f}" in said.partition("By Sector")[2]


def weights_by_date(result, strategy="lw"):
    table = result.weights.query("strategy == @strategy")
    return table.pivot(index="date", columns="asset", values="weight").fillna(0)


def test_no_limit_binds_cap_weights():
    limited = run(panel_with(), "vw,ew", max_weight=0.06, max_names=18, max_turnover=0.01, **OPTIONS)
    pd.testing.assert_frame_equal(
        weights_by_date(limited, "vw"), weights_by_date(run(panel_with(), "vw", **OPTIONS), "vw")
    )
    assert (weights_by_date(limited, "ew") != 0).sum(axis=1).max() == 18
    assert any("never constrained" in note for note in limited.info["notes"])


def test_the_ledgers_turnover_is_within_the_cap_but_for_forced_sales(market):
    options = {"top": 15, "long_only": True, "jobs": 1}
    result = run(market, "lw", max_turnover="4%", **options)
    held = weights_by_date(result)
    turnover = result.returns["turnover"].to_numpy()[: len(held) - 1]
    is_over = turnover > 0.04 + 1e-8
    assert 0 < is_over.sum() < len(turnover) / 2
    assert np.median(turnover) == pytest.approx(0.04)
    returns = market.returns.reindex(columns=held.columns).loc[held.index[1] :].fillna(0).to_numpy()[: len(turnover)]
    grown = held.to_numpy()[:-1] * (1 + returns)
    sold = (grown * (held.to_numpy()[1:] == 0)).sum(axis=1) / grown.sum(axis=1)
    assert turnover[is_over] == pytest.approx(2 * sold[is_over])  # what left is sold and reinvested, and no more
    assert any(f"at {is_over.sum()} of" in note for note in result.info["notes"])


@pytest.mark.parametrize("more", [{}, {"max_turnover": 1}])
def test_a_target_that_the_limits_rule_out_is_reported(more, caplog):
    caplog.set_level("INFO", "backtest")
    run(panel_with(), "lw", target_vol="2%", **OPTIONS, **more)
    assert "above --target-vol" not in caplog.text
    options = OPTIONS | more | {"target_vol": "2%", "max_tracking_error": "3%"}
    highest = (12 * run(panel_with(), "lw", **options).returns["predicted_variance"].max()) ** 0.5
    said = re.search(r"at 9 of 9 trades.* above --target-vol, by ([\d.]+) points", caplog.text)
    assert float(said[1]) >= round(100 * (highest - 0.02), 2) > 0
    sd = weights(panel_with(), "lw", **options, start="2100-01").attrs["predicted_sd"]
    assert f"{100 * (sd - 0.02):.2f} points above --target-vol" in caplog.text


def test_a_target_holds_the_rest_in_cash_at_rf():
    whole, scaled = (run(panel_with(), "lw", **OPTIONS, **more) for more in ({}, {"target_vol": "2%"}))
    invested = weights_by_date(scaled).sum(axis=1).to_numpy()[: len(whole.returns)]
    assert invested.max() < 1
    assert scaled.returns["gross"].to_numpy() == pytest.approx(invested * whole.returns["gross"])
    assert (12 * scaled.returns["predicted_variance"].to_numpy()) ** 0.5 == pytest.approx(0.02)
    with pytest.raises(SettingsError, match="without --target-vol"):
        run(panel_with(), "lw", max_leverage=2, **OPTIONS)


def test_a_dated_benchmark_is_tracked_from_its_own_date(write):
    file = write("date,asset,weight\n1992-01-31,S00001,0.6\n1992-01-31,S00002,0.4\n1993-03-01,S00003,1\n")
    held = weights_by_date(run(base().returns, "lw", objective="tracking-error", benchmark=file, **OPTIONS))
    assert held.loc["1993-02", ["S00001", "S00002"]].to_numpy()[0] == pytest.approx([0.6, 0.4])
    assert held.loc["1993-03", "S00003"].to_numpy() == pytest.approx([1])
    late = write("date,asset,weight\n1993-03-01,S00003,1\n")
    with pytest.raises(BacktestError, match="1993-03-01"):
        weights(base().returns, "lw", max_tracking_error=0.05, benchmark=late, date="1993-02", **OPTIONS)


def test_a_benchmark_must_be_mostly_in_the_universe():
    benchmark = pd.DataFrame({"asset": base().returns.columns, "weight": 0.05})
    options = {"benchmark": benchmark, "max_tracking_error": 0.1, **OPTIONS}
    with pytest.raises(SettingsError, match=r"50\.0% of --benchmark.*--max-names"):
        run(panel_with(), "lw", top=10, **options)
    assert any("10.0% of --benchmark" in note for note in run(panel_with(), "lw", top=18, **options).info["notes"])


def test_weights_print_the_tracking_error_that_the_limit_set(cli, tmp_path, write):
    panel_with().save(tmp_path / "store")
    file = write("asset,weight\n" + "".join(f"{name},5%\n" for name in base().returns.columns))
    flags = ["--window", 36, "--benchmark", file, "--max-tracking-error", "2%", "--out", tmp_path / "out.csv"]
    assert f"{file.name}: 2.00%" in " ".join(cli("weights", tmp_path / "store", "-s", "sample", *flags).out.split())
    active = pd.read_csv(tmp_path / "out.csv", index_col="asset")["weight"] - 0.05
    excess = base().returns.sub(base().factors["RF"], axis=0).tail(36)
    assert (excess @ active).std() * 12**0.5 == pytest.approx(0.02)


@pytest.mark.parametrize("frequency", ["weekly", "daily"])
def test_annual_limits_are_annual_at_every_frequency(frequency):
    panel = synthetic_market(8, 16, seed=3, churn=0, daily=True)
    options = {"frequency": frequency, "window": "1y"}
    assert weights(panel, "lw", max_tracking_error=0.01, **options).attrs["tracking_error"] == pytest.approx(0.01)
    assert weights(panel, "lw", target_vol=0.02, **options).attrs["predicted_sd"] == pytest.approx(0.02)


def test_an_assets_active_bound_is_on_the_weight_that_the_benchmark_gives():
    names = base().returns.columns
    benchmark = pd.Series([0.3, *[0.55 / 18] * 18, 0.15], names.rename("asset"), name="weight")
    limits = pd.DataFrame({"on": ["active asset"], "name": "*", "min": -0.02, "max": 0.02})
    options = {"assets": list(names[:-1]), "benchmark": benchmark.reset_index(), "limits": limits}
    held = weights(panel_with(), "lw", **options, **OPTIONS).set_index("asset")["weight"]
    assert (held - benchmark).abs().max() == pytest.approx(0.02)


def test_a_run_from_saved_work_trades_and_counts_as_the_first_did(market, tmp_path):
    options = {"top": 15, "long_only": True, "max_turnover": 0.04, "jobs": 1, "out": tmp_path / "run"}
    run(market, "lw", end=f"{market.returns.index[-12]:%Y-%m}", **options)
    resumed, fresh = run(market, "lw", overwrite=True, **options), run(market, "lw", **options | {"out": None})
    pd.testing.assert_frame_equal(resumed.weights, fresh.weights)
    assert [note for note in resumed.info["notes"] if "--max-turnover" in note] == [
        next(note for note in fresh.info["notes"] if "--max-turnover" in note)
    ]


@pytest.mark.parametrize("target", [0.03, 0.5])
def test_a_gross_of_one_allows_shorts_beside_cash(target):
    exact, looser = (weights(panel_with(), "lw", gross=one, target_vol=target, **OPTIONS) for one in (1, 1 + 1e-6))
    assert exact["weight"].to_numpy() == pytest.approx(looser["weight"].to_numpy(), abs=1e-5)
    assert (exact["weight"].min() < 0) == (exact.attrs["cash"] > 0)
