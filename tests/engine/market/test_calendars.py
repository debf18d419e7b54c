"""Daily and weekly backtests, against plain loops and hand-worked cases."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Result, estimator, run, synthetic_market, weights
from backtest.core.errors import DataError, SettingsError
from backtest.strategies.registry import collecting
from tests.helpers import by_month, market_frames, panel_of

DAILY = {"frequency": "daily", "window": "100d", "jobs": 1}


@cache
def frames():
    return market_frames(assets=6, months=14)


def daily_only(change=lambda table: None):
    table = frames()["daily"].copy()
    change(table)
    return Panel.from_frames(table)


def spy_on(panel, declared=None, **options):
    windows = []
    with collecting() as found:
        estimator("spy", **declared or {})(lambda window: windows.append(window) or np.eye(len(window.assets)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("backtest.engine.prepare.preparation.plugins.load_files", lambda files: found)
        run(panel, options.pop("spec", "spy"), **{"jobs": 1} | options)
    return windows


@pytest.mark.parametrize("rebalance", ["1m", "1w", "21d", "3m"])
def test_the_daily_ledger_equals_a_plain_loop(rebalance):
    returns, rf = frames()["daily"], frames()["fine_factors"]["RF"]
    days = returns.loc["1990-06-29":].index
    month_ends = days.to_series().groupby(days.to_period("M")).max()
    trades = {"1m": month_ends, "3m": month_ends.iloc[::3], "21d": days[::21], "1w": days[days.day_of_week == 4]}[
        rebalance
    ]
    rows, held = [], None
    for day in days:
        if held is not None:
            total, fee = held @ returns.loc[day], 0.02 / 252 * -held[held < 0].sum()
            held, turnover = held * (1 + returns.loc[day]) / (1 + total), 0
        if held is None or day in set(trades):
            new = np.linalg.solve(returns.sub(rf, axis=0).loc[:day].tail(100).cov(), np.ones(6))
            turnover, held = 0 if held is None else np.abs(new / new.sum() - held).sum(), new / new.sum()
        if day > days[0]:
            rows.append((total - rf[day], turnover, total - rf[day] - 0.005 * (1 + total) * turnover - fee))
    result = run(panel_of(frames()), "sample", rebalance=rebalance, start="1990-07", borrow_bps=200, **DAILY)
    expected, summary = pd.DataFrame(rows, days[1:]), result.summary.iloc[0]
    assert result.returns[["gross", "turnover", "net"]].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-8)
    assert list(result.returns["date"]) == list(days[1:])
    monthly = (1 + expected[0] + rf[days[1:]]).resample("ME").prod() - (1 + rf[days[1:]]).resample("ME").prod()
    assert summary[["months", "sd", "turnover", "sd_monthly"]].tolist() == pytest.approx(
        [8, expected[0].std() * 252**0.5, expected[1].sum() / 8, monthly.std() * 12**0.5]
    )


@pytest.mark.parametrize("frequency", ["daily", "weekly"])
def test_the_monthly_view_is_the_monthly_run(frequency, tmp_path):
    panel = synthetic_market(20, 30, seed=2, churn=0.6, lifetime=25, daily=True)
    options = {"window": "1y", "start": "1991-03", "assets": None, "jobs": 1, "rebalance": "2m"}
    monthly = run(panel, "lw", **options)
    run(panel, "lw:frequency=monthly:window=12m", frequency=frequency, **options).save(tmp_path)
    source = Result.open(tmp_path).at_frequency("monthly")
    same_universe = (source.returns["assets"] == monthly.returns["assets"]).to_numpy()
    assert same_universe.mean() > 0.5
    found, expected = (
        (one.returns["gross"] + one.returns["rf"])[same_universe].to_numpy() for one in (source, monthly)
    )
    assert found == pytest.approx(expected, abs=1e-6)
    assert list(source.returns["date"]) == list(monthly.returns["date"]) == list(source.factors.index)


def test_weeks_are_compounded_and_only_finished_ones_are_seen():
    window = spy_on(daily_only(), frequency="weekly", window="20w", start="1990-11")[0]
    weeks = (1 + frames()["daily"]).resample("W-FRI").prod() - 1
    assert (window.date, window.per_year) == ("1990-10-31", 52)
    assert window.returns == pytest.approx(weeks.loc[:"1990-10-26"].tail(20).to_numpy(), abs=1e-7)


def test_a_weekly_store_runs_weekly_and_not_monthly():
    weeks = (1 + frames()["daily"]).resample("W-FRI").prod()[:-1] - 1
    result = run(Panel.from_frames(weeks), "ew", window="20w", rebalance="1w", jobs=1)
    assert result.frequency == "weekly"
    assert result.returns["gross"].to_numpy() == pytest.approx(weeks.mean(axis=1)[result.returns["date"]], abs=1e-7)
    with pytest.raises(SettingsError, match="--frequency weekly"):
        run(Panel.from_frames(weeks), "ew", frequency="monthly", window=6)
    with pytest.raises(SettingsError, match="needs a unit"):
        run(Panel.from_frames(weeks), "ew", window=6)


def test_a_monthly_run_may_trade_weekly():
    options = {"rebalance": "1w", "start": "1990-09", "jobs": 1}
    monthly, daily = run(daily_only(), "ew", window=6, **options), run(daily_only(), "ew", **DAILY | options)
    pd.testing.assert_frame_equal(monthly.returns, daily.at_frequency("monthly").returns)


def test_a_market_that_never_closes_has_365_days():
    days = pd.date_range("2020-01-01", "2020-12-31")
    table = pd.DataFrame(np.random.default_rng(0).normal(0, 0.02, (len(days), 3)), days)
    result = run(table, "ew", **DAILY)
    assert result.summary["sd"][0] == pytest.approx(result.returns["gross"].std() * 365**0.5)


def test_a_monthly_rate_is_spread_evenly_in_logs():
    panel = Panel.from_frames(frames()["daily"], factors=by_month({"RF": [0.01] * 14}, "1990-01"))
    rf = run(panel, "ew", **DAILY).returns.set_index("date")["rf"]
    assert rf["1990-10"].to_numpy() == pytest.approx(1.01 ** (1 / 23) - 1)


def test_factors_from_a_market_with_other_holidays_are_carried_to_the_next_day():
    given = dict(frames(), daily=frames()["daily"].drop(pd.Timestamp("1990-10-29")))
    given["fine_factors"] = given["fine_factors"].drop(pd.Timestamp("1990-10-25"))
    window = spy_on(panel_of(given), {"needs": "factors"}, start="1990-11", **DAILY)[0]
    smb = frames()["fine_factors"]["SMB"]
    carried = (1 + smb["1990-10-29"]) * (1 + smb["1990-10-30"]) - 1
    assert window.factors[-4:, 1] == pytest.approx([0, smb["1990-10-26"], carried, smb["1990-10-31"]])


@pytest.mark.parametrize(("missing", "assets"), [(2, 6), (3, 5)])
def test_an_asset_may_lack_one_day_in_forty(missing, assets):
    def blank(table):
        table.loc[table.loc["1990-10"].index[:missing], "S00002"] = np.nan

    window = spy_on(daily_only(blank), start="1990-11", **DAILY)[0]
    assert window.returns.shape == (100, assets)
    assert np.isfinite(window.returns).all()
    assert (window.returns == 0).sum() == (missing if assets == 6 else 0)  # the next return covers the gap


def test_a_missing_day_earns_nothing_and_costs_nothing():
    def blank(table):
        table.loc["1990-11-14", "S00002"] = np.nan

    def zero(table):
        table.loc["1990-11-14", "S00002"] = 0.0

    without, with_zero = (run(daily_only(change), "ew", start="1990-11", **DAILY).returns for change in (blank, zero))
    pd.testing.assert_frame_equal(without, with_zero)


def test_a_stock_that_stops_trading_is_not_bought():
    def end(table):
        table.loc["1990-11-27":, "S00002"] = np.nan

    held = run(daily_only(end), "ew", frequency="daily", window="200d", jobs=1).weights
    assert held[held["asset"] == "S00002"]["date"].max() == pd.Timestamp("1990-10-31")


def test_a_delisting_loss_that_only_the_monthly_file_has_is_booked():
    daily = frames()["daily"][["S00000", "S00001"]].copy()
    daily.loc["1990-12-10":, "S00001"] = np.nan
    monthly = ((1 + daily).resample("ME").prod(min_count=1) - 1).rename_axis(index="date", columns="asset")
    table = monthly.stack().dropna().rename("ret").reset_index()
    table["delisted"] = (table["asset"] == "S00001") & (table["date"] == "1990-12-31")
    table.loc[table["delisted"], "ret"] = (1 + table["ret"]) * 0.4 - 1
    panel = Panel.from_frames(table, daily=daily)
    by_day = run(panel, "ew", start="1990-12", **DAILY)
    expected = run(panel, "ew", window=6, start="1990-12", jobs=1).returns["gross"].to_numpy()
    assert by_day.at_frequency("monthly").returns["gross"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert by_day.returns.set_index("date")["gross"].idxmin() == pd.Timestamp("1990-12-31")


def test_a_daily_return_across_a_gap_is_booked_on_its_day():
    days = pd.bdate_range("2000-01-01", "2000-06-30")
    noise = np.random.default_rng(0).normal(0, 0.01, (len(days), 2)) * (days < "2000-04-01")[:, None]
    table = pd.DataFrame(noise, days, ["A", "B"]).rename_axis(index="date", columns="asset").stack().rename("ret")
    table = table.reset_index()
    table = table[(table["asset"] == "A") | (table["date"] < "2000-04-20") | (table["date"] == "2000-06-15")].copy()
    table["delisted"] = (table["asset"] == "B") & (table["date"] == "2000-06-15")
    table.loc[table["delisted"], "ret"] = -0.6
    gross = run(table, "ew", frequency="daily", window="40d", start="2000-04", jobs=1).returns.set_index("date")[
        "gross"
    ]
    assert gross[gross != 0].to_dict() == pytest.approx({pd.Timestamp("2000-06-15"): -0.3})


def test_daily_data_that_ends_early_is_never_used_as_current():
    monthly = (1 + frames()["daily"]).resample("ME").prod() - 1
    panel = Panel.from_frames(monthly, daily=frames()["daily"].loc[:"1990-10"])
    with pytest.raises(DataError, match=r"stop after 1990-10-31.*end at 1990-10"):
        spy_on(panel, {"uses": "daily"}, window=6)
    assert spy_on(panel, {"uses": "daily"}, window=6, end="1990-10")[-1].date == "1990-10"
    assert run(panel, "ewma", window=6).info["months"][1] == "1991-02"
    assert run(panel, "ew", **DAILY).info["months"][1] == "1990-10"


def test_history_reaches_back_as_declared_and_never_forward():
    options = {"window": 3, "start": "1990-11", "end": "1990-11"}
    window = spy_on(daily_only(), {"history": "6m", "uses": "daily"}, **options)[0]
    assert window.history("daily", "6m") == pytest.approx(frames()["daily"].loc[:"1990-10"].tail(126).to_numpy())
    assert window.daily == pytest.approx(frames()["daily"].loc["1990-08":"1990-10"].to_numpy())
    assert spy_on(daily_only(), **options)[0].daily is None
    window = spy_on(daily_only(), {"history": "6m"}, spec="dcc-nl,spy", **options)[0]
    assert (window.daily, window.history("monthly", "6m").shape) == (None, (6, 6))


def test_a_young_asset_is_completed_from_its_own_returns_and_not_its_neighbours():
    table = synthetic_market(40, 130, seed=1, churn=0).returns
    table["S00003"] *= 0.3
    table.iloc[:70, 4] = np.nan
    window = spy_on(table, min_history="3y", start="2000-01")[0]
    market, young = np.delete(window.returns, 4, axis=1).mean(axis=1), window.returns[:, 4]
    assert young[70:] == pytest.approx(table.iloc[70:120, 4].to_numpy())
    assert np.polyfit(market, young, 1)[0] == pytest.approx(np.polyfit(market[70:], young[70:], 1)[0], abs=0.3)
    assert young[:70].std() == pytest.approx(young[70:].std(), rel=0.35)
    assert len(spy_on(table, start="2000-01")[0].assets) == 39


@pytest.mark.parametrize("options", [{}, {"rebalance": "1w"}, {"rebalance": "21d", "cost_aware": True}])
def test_a_shorter_daily_run_is_an_exact_prefix_and_weights_agree(options):
    panel = panel_of(frames())
    whole, part = (run(panel, "lw", end=end, **DAILY, **options) for end in (None, "1990-11"))
    pd.testing.assert_frame_equal(whole.returns.head(len(part.returns)), part.returns, check_exact=True)
    found = weights(panel, "lw", date="1990-11", **DAILY, **options)
    assert found["weight"].to_numpy() == pytest.approx(part.weights["weight"].tail(6).to_numpy(), abs=1e-12)


def test_weights_on_a_day_see_nothing_after_it():
    def wreck(table):
        table.loc["1990-11-15":] *= 2

    before, after = (weights(panel, "lw", date="1990-11-14", **DAILY) for panel in (daily_only(), daily_only(wreck)))
    pd.testing.assert_frame_equal(before, after)
    assert before["date"][0] == pd.Timestamp("1990-11-14")


def test_the_trade_penalty_is_in_monthly_variance_at_every_frequency():
    def constant(per_year):
        return lambda window: (
            np.diag(np.arange(1.0, 7) + int(window.date[5:7]) % 2 * np.arange(6.0)[::-1]) / 50 / per_year
        )

    options = {"trade_penalty": 2e-4, "start": "1990-09", "jobs": 1}
    monthly = run(daily_only(), constant(12), window=6, **options).weights["weight"]
    assert run(daily_only(), constant(252), **DAILY | options).weights["weight"].to_numpy() == pytest.approx(
        monthly, abs=1e-6
    )
    assert np.abs(run(daily_only(), constant(12), window=6, start="1990-09").weights["weight"] - monthly).max() > 0.01


@pytest.mark.parametrize("spec", ["sample", "sample:frequency=weekly:window=20w"])
def test_scores_follow_their_formulas(spec):
    returns = frames()["daily"]
    result = run(daily_only(), [spec, "ew"], score=True, start="1991-01", **DAILY)
    rows = []
    for formed, month in (("1990-12-31", "1991-01"), ("1991-01-31", "1991-02")):
        weeks = ((1 + returns).resample("W-FRI").prod() - 1).loc[:formed]
        matrix = (
            weeks.tail(20).cov() * 52 / 252 if "weekly" in spec else returns.loc[:formed].tail(100).cov()
        ).to_numpy()
        later, inverse, equal = returns.loc[month].to_numpy(), np.linalg.inv(matrix), np.full(6, 1 / 6)
        own = inverse.sum(axis=1) / inverse.sum()
        for day in later:
            qlike = (np.linalg.slogdet(matrix)[1] + day @ inverse @ day) / 6
            frobenius = ((matrix - later.T @ later / len(later)) ** 2).mean()
            rows.append([qlike, frobenius, *(w @ day / np.sqrt(w @ matrix @ w) for w in (own, equal))])
    rows, found = np.array(rows), result.summary[["qlike", "frobenius", "bias", "bias_ew"]].to_numpy()
    assert found[0] == pytest.approx([*rows[:, :2].mean(axis=0), *rows[:, 2:].std(axis=0, ddof=1)], rel=1e-5)
    assert np.isnan(found[1]).all()


def test_months_compound_net_returns_and_the_market_factor():
    result = run(panel_of(frames()), "lw", **DAILY)
    days, source = result.returns.set_index("date"), result.at_frequency("monthly").returns
    expected = (1 + days["net"] + days["rf"]).resample("ME").prod() - 1
    assert (source["net"] + source["rf"]).to_numpy() == pytest.approx(expected.to_numpy())
    assert source["net"].to_numpy() == pytest.approx((source["gross"] - 0.005 * source["cost_base"]).to_numpy())
    daily = frames()["fine_factors"].loc["1990-10-08":"1990-10-12"]
    week = run(panel_of(frames()), "ew", frequency="weekly", window="20w").factors.loc["1990-10-12"]
    assert week["Mkt-RF"] + week["RF"] == pytest.approx((1 + daily["Mkt-RF"] + daily["RF"]).prod() - 1, abs=1e-12)


def test_membership_and_delisting_count_from_their_own_day():
    table = frames()["daily"].rename_axis(index="date", columns="asset").stack().rename("ret").reset_index()
    table["member"] = (table["asset"] != "S00001") | (table["date"] < "1990-11-14")
    table["delisted"] = (table["asset"] == "S00002") & (table["date"] == "1990-11-22")
    table = table[(table["asset"] != "S00002") | (table["date"] <= "1990-11-22")]
    last_held = run(table, "ew", rebalance="1w", **DAILY).weights.groupby("asset")["date"].max()
    assert list(last_held[["S00001", "S00002"]].astype(str)) == ["1990-11-09", "1990-11-16"]


def test_one_assets_daily_returns_that_have_stopped_are_not_shown_as_its_latest():
    daily = frames()["daily"].copy()
    monthly = (1 + daily).resample("ME").prod() - 1
    daily.loc["1990-10":, "S00002"] = np.nan
    window = spy_on(Panel.from_frames(monthly, daily=daily), {"uses": "daily"}, window=6, start="1990-12")[0]
    assert np.isnan(window.daily).all(axis=0).tolist() == [False, False, True, False, False, False]


def test_a_gap_that_both_files_cover_is_earned_once():
    daily = market_frames(assets=2, months=60)["daily"]
    monthly = (1 + daily).resample("ME").prod() - 1
    prices = (1 + daily).cumprod()
    prices.loc["1994-09-20":"1994-10-04", "S00001"] = np.nan
    spanning = (prices.ffill().pct_change()).where(prices.notna())
    options = {"start": "1994-09", "end": "1994-11", "rebalance": "3m", "jobs": 1}
    by_day = run(Panel.from_frames(monthly, daily=spanning), "ew", frequency="daily", window="4y", **options)
    expected = run(monthly, "ew", window=6, **options).returns["gross"].to_numpy()
    assert by_day.at_frequency("monthly").returns["gross"].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("frequency", "per_year"), [("daily", 252), ("weekly", 52)])
def test_the_borrowing_fee_is_yearly_at_every_frequency(frequency, per_year, write):
    table = frames()["daily"].iloc[:, :2]
    if frequency == "weekly":
        table = (1 + table).resample("W-FRI").prod()[:-1] - 1
    source = "from backtest import estimator\nestimator('lever', gives='weights')(lambda window: [1.5, -0.5])\n"
    rebalance = f"1{frequency[0]}"
    options = {"window": "20w", "rebalance": rebalance, "start": "1991-02", "cost_bps": 0, "jobs": 1}
    returns = run(
        table, "lever", plugins=[write(source, "lever.py")], frequency=frequency, borrow_bps=400, **options
    ).returns
    assert (returns["gross"] - returns["net"]).to_numpy() == pytest.approx(0.04 * 0.5 / per_year)


def test_a_trade_pays_the_cost_known_on_its_day():
    costs = pd.DataFrame(
        [(day, asset, cost) for asset in frames()["daily"] for day, cost in (("1990-01-02", 10), ("1990-11-01", 90))],
        columns=["date", "asset", "spread"],
    )
    panel = Panel.from_frames(frames()["daily"], attributes=costs.astype({"date": "datetime64[us]"}))
    returns = run(panel, "ew", cost_attribute="spread", start="1990-10", end="1990-11", **DAILY).returns
    trades = returns[returns["turnover"] > 0]
    assert list((trades["gross"] - trades["net"]) / trades["cost_base"]) == pytest.approx([0.001, 0.009])


def test_a_strategys_own_frequency_applies_without_a_window_of_its_own():
    panel = synthetic_market(3, 64, seed=1, churn=0, daily=True)
    window = spy_on(panel, spec="spy:frequency=weekly", window=12, start="1995-04")[0]
    assert (window.frequency, window.returns.shape) == ("weekly", (260, 3))


def test_scores_are_of_returns_in_excess_of_the_risk_free_rate():
    table = by_month({"A": [0.01, -0.02, 0.03, 0.0, 0.05], "B": [0.02, 0.01, -0.03, 0.01, -0.01]})
    panel = Panel.from_frames(table, factors=by_month({"RF": [0.004] * 5}))
    scores = run(panel, "sample", window=4, score=True, jobs=1).returns.iloc[0]
    sd = table[:4].mean(axis=1).std()
    assert scores["standardised_ew"] == pytest.approx((0.02 - 0.004) / sd)
    assert scores["standardised"] == pytest.approx(scores["gross"] / np.sqrt(scores["predicted_variance"]))
