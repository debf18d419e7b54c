"""Halts, holidays, a run's own calendar, and who is said to be left out."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Result, import_data, run, weights
from backtest.core.errors import DataError, SettingsError
from backtest.strategies.covariance import Dense
from tests.helpers import by_month

DAYS = pd.bdate_range("2016-01-01", "2018-12-31")
DAILY = {"frequency": "daily", "window": "1y", "jobs": 1}


def noise(names, days=DAYS, seed=0, sd=0.01):
    return pd.DataFrame(np.random.default_rng(seed).normal(0, sd, (len(days), len(names))), days, list(names))


def market(name, holidays, assets=4, golden_week=False):
    seed = sum(map(ord, name))
    rng = np.random.default_rng(seed)
    closed = DAYS[rng.choice(len(DAYS), 3 * holidays, replace=False)]
    if golden_week:
        closed = closed.union(DAYS[(DAYS.month == 4) & (DAYS.day >= 24)])
    return noise([f"{name}{number}" for number in range(assets)], DAYS.difference(closed), seed)


def together(*tables):
    return pd.concat(tables, axis=1, sort=True)


def reasons(result, asset):
    rows = result.excluded[result.excluded["asset"] == asset]
    return dict(zip(rows["date"].dt.strftime("%Y-%m-%d"), rows["reason"], strict=True))


@pytest.mark.parametrize("fill", [np.nan, 0.0])
def test_a_halted_stake_earns_each_return_until_the_first_trade_after_it_reopens(fill):
    table = noise("AB")
    table.loc["2018-03-12":"2018-06-19", "B"] = fill
    table.loc["2018-06-20":"2018-06-22", "B"] = -0.1
    result = run(table, "ew", start="2018-03", end="2018-08", cost_bps=0, **DAILY)
    march = (1 + table.loc["2018-03"].fillna(0)).prod() / 2
    stake = march["B"] * ((1 + table.loc["2018-06-20":"2018-06-29", "B"]).cumprod() - 1)
    gains = stake.diff().fillna(stake.iloc[0])
    wealth = march.sum()
    for day, earned in table.loc["2018-04":"2018-08", "A"].items():
        wealth = wealth * (1 + earned) + gains.get(day, 0)
    assert (1 + result.returns["gross"]).prod() == pytest.approx(wealth, rel=1e-6)
    assert list(reasons(result, "B").values()) == ["has stopped trading"] * 3 + ["has gaps in its history"] * 3
    assert any("Could not be sold while halted: B" in note for note in result.info["notes"])


def test_costs_are_paid_on_wealth_that_includes_a_stakes_return():
    table = noise("ABC")
    table.loc["2018-03-12":"2018-06-28", "B"] = np.nan
    table.loc["2018-06-29", "B"] = -0.4
    day = run(table, "ew", start="2018-03", **DAILY).returns.set_index("date").loc["2018-06-29"]
    assert day["gross"] < -0.1
    assert day["gross"] - day["net"] == pytest.approx(0.005 * (1 + day["gross"]) * day["turnover"])


def test_a_run_that_ends_between_trades_sells_nothing_that_a_longer_one_keeps():
    table = noise("ABC")
    table.loc["2018-05-28":"2018-06-15", "B"] = np.nan
    fridays = pd.date_range("2018-03-30", "2018-06-22", freq="W-FRI")
    given = pd.DataFrame([(day, asset, 0.5) for day in fridays for asset in "AB"], columns=["date", "asset", "weight"])
    options = DAILY | {"rebalance": "1w", "start": "2018-05", "weights": {"fund": given}}
    whole, part = (run(table, "ew", end=end, **options).returns for end in ("2018-06", "2018-05"))
    pd.testing.assert_frame_equal(whole[whole["date"] < "2018-06"].reset_index(drop=True), part)


@pytest.mark.parametrize(("fill", "is_booked"), [(np.nan, False), (0.0, True)])
def test_the_ten_month_limit_is_for_blanks_alone(fill, is_booked):
    table = noise("AB")
    table.loc["2017-03-13":"2018-06-19", "B"] = fill
    table.loc["2018-06-20", "B"] = -0.45
    gross = run(table, "ew", **DAILY).returns.set_index("date")["gross"]
    assert (gross["2018-06-20"] < -0.1) == is_booked


def test_a_price_that_often_repeats_needs_longer_to_be_halted():
    table = noise("ABC")
    table.loc[DAYS[5::20], "B"] = 0.0
    table.loc["2018-05-25":"2018-05-31", ["B", "C"]] = 0.0
    result = run(table, "ew", **DAILY)
    assert (reasons(result, "B"), reasons(result, "C")) == ({}, {"2018-05-31": "has stopped trading"})


def test_days_on_which_nothing_moves_halt_nobody():
    table = noise("ABC")
    table.loc["2018-05-25":"2018-05-31"] = 0.0
    assert run(table, "ew", **DAILY).excluded.empty


@pytest.mark.parametrize("frequency", ["daily", "weekly"])
def test_each_asset_is_judged_by_its_own_markets_calendar(frequency):
    table = together(
        market("US", 9, assets=8), market("UK", 8), market("JP", 12, golden_week=True), market("HK", 14, 1)
    )
    table.loc[table["JP0"].dropna().index[3::12], "JP0"] = np.nan
    table.loc[table["US0"].dropna().index[3::12], "US0"] = np.nan
    result = run(table, "ew", start="2017-03", **DAILY | {"frequency": frequency})
    left_out = result.excluded.groupby("asset")["date"].nunique().to_dict()
    lone_asset_by_week = {"HK0": 0} if frequency == "weekly" else {}
    assert left_out | lone_asset_by_week == ({"JP0": 23, "US0": 23} if frequency == "daily" else lone_asset_by_week)


def test_a_lone_foreign_asset_is_a_market_of_its_own_unless_it_hardly_trades():
    table = together(market("US", 9), market("JP", 16, assets=1), market("HK", 70, assets=1))
    assert set(run(table, "ew", start="2017-03", **DAILY).excluded["asset"]) == {"HK0"}


def test_a_lone_stock_among_coins_is_a_market_of_its_own():
    table = together(market("JP", 16, assets=1), noise("XYZ", pd.date_range(DAYS[0], DAYS[-1])))
    assert run(table, "ew", start="2017-03", **DAILY).excluded.empty


def test_a_stake_earns_nothing_after_its_delisting():
    table = noise("AB").rename_axis(index="date", columns="asset")
    table.loc["2018-03-12":"2018-06-19", "B"] = np.nan
    table.loc["2018-04-10", "B"] = -0.4
    rows = table.stack().dropna().rename("ret").reset_index()
    rows["delisted"] = (rows["asset"] == "B") & (rows["date"] == "2018-04-10")
    gross = run(rows, "ew", **DAILY).returns.set_index("date")["gross"]
    assert gross["2018-04-10"] < -0.1
    assert gross["2018-04-11":].to_numpy() == pytest.approx(table.loc["2018-04-11":, "A"].to_numpy(), abs=1e-8)


def test_an_asset_whose_days_stop_before_its_months_is_sold_and_named():
    table = noise("AB")
    monthly = (1 + table).resample("ME").prod() - 1
    result = run(Panel.from_frames(monthly, daily=table.assign(B=table["B"][:"2018-06-15"])), "ew", **DAILY)
    gross = result.at_frequency("monthly").returns.set_index("date")["gross"]
    assert list(gross["2018-06":]) == pytest.approx(
        [monthly.loc["2018-06-30"].mean(), *monthly["A"]["2018-07":]], abs=1e-6
    )
    assert reasons(result, "B")["2018-07-31"] == "has only monthly returns"


def test_a_halt_is_no_holiday_where_the_assets_market_is_open():
    table = together(market("US", 9), market("JP", 12, golden_week=True))
    table.loc["2018-05-24":"2018-05-31", "JP1"] = np.nan
    assert reasons(run(table, "ew", start="2018-04", end="2018-05", **DAILY), "JP1") == {
        "2018-05-31": "has stopped trading"
    }


SHUT = slice("2018-03-26", "2018-05-04")


@pytest.mark.parametrize("frequency", ["daily", "weekly"])
@pytest.mark.parametrize("fill", [np.nan, 0.0])
@pytest.mark.parametrize("has_own_holidays", [True, False])
def test_the_closure_of_one_market_is_no_gap_once_it_trades_again(frequency, fill, has_own_holidays):
    abroad = market("AU", 8, assets=3) if has_own_holidays else noise(["AU0", "AU1", "AU2"], seed=1)
    abroad.loc[SHUT] = fill
    home = noise([f"US{number}" for number in range(40 if has_own_holidays else 8)])
    home.loc[SHUT, "US0"] = fill if has_own_holidays else home["US0"]
    result = run(together(home, abroad), "ew", start="2018-05", end="2018-07", **DAILY | {"frequency": frequency})
    assert all(reasons(result, asset) == {"2018-04-30": "has stopped trading"} for asset in abroad)
    if has_own_holidays:
        assert reasons(result, "US0")["2018-06-29"] == "has gaps in its history"


def test_a_long_halt_is_no_closure_where_most_of_its_market_trades():
    table = together(market("US", 9, assets=12), market("AU", 8, assets=9))
    table.loc[SHUT, ["AU0", "AU1", "AU2"]] = np.nan
    result = run(table, "ew", start="2018-07", end="2018-07", **DAILY)
    assert set(result.excluded["asset"]) == {"AU0", "AU1", "AU2"}


def test_weeks_tell_a_closure_by_the_assets_that_stop_and_resume_together():
    table = noise("ABCDEFGH", pd.date_range("2016-01-01", "2018-12-28", freq="W-FRI"))
    table.loc[SHUT, ["A", "B", "C"]] = np.nan
    table.loc["2018-03-26":"2018-05-11", "D"] = np.nan
    result = run(table, "ew", frequency="weekly", window="1y", start="2018-07", end="2018-07", jobs=1)
    assert set(result.excluded["asset"]) == {"D"}


def test_where_the_data_begins_and_the_run_starts_move_no_later_weight():
    table = together(market("US", 9, assets=8), market("IN", 20, assets=5))
    ragged = table.copy()
    ragged.loc[:"2016-01-31", "US0":"US7"] = np.nan  # as when one market's first month is incomplete

    def last_weights(returns, start):
        held = run(returns, "lw", start=start, end="2017-09", **DAILY).weights
        return held[held["date"] == "2017-08-31"]["weight"].to_numpy()

    expected = last_weights(table, "2017-09")
    assert len(expected) == 13
    for returns, start in [(ragged, "2017-09"), (table["2016-04":], "2017-09"), (ragged, "2017-04")]:
        np.testing.assert_allclose(last_weights(returns, start), expected, atol=1e-12)


def test_a_return_on_a_day_outside_the_calendar_compounds_into_the_next():
    coin = noise(["COIN"], pd.date_range(DAYS[0], DAYS[-1]), seed=1)
    result = run(together(noise("ABC"), coin), "ew", rebalance="1d", start="2018-06", end="2018-06", **DAILY)
    weekend = (1 + coin.loc["2018-06-09":"2018-06-11", "COIN"]).prod() - 1
    monday = result.returns.set_index("date")["gross"]["2018-06-11"]
    assert (result.per_year, len(result.returns)) == (252, 21)
    assert monday == pytest.approx((noise("ABC").loc["2018-06-11"].sum() + weekend) / 4, abs=1e-8)


def test_stocks_among_more_coins_are_held_on_the_coins_calendar():
    coins = noise("VWXYZ", pd.date_range(DAYS[0], DAYS[-1]), seed=1)
    result = run(together(market("US", 9, 2), market("JP", 16, 2), coins), "ew", start="2017-03", **DAILY)
    assert result.per_year == 365
    assert result.excluded.empty


def test_coins_that_list_later_leave_the_runs_year_as_it_began():
    coins = noise("STUVWXYZ", pd.date_range("2017-06-01", DAYS[-1]), seed=1)
    result = run(together(noise("ABC"), coins), "ew", **DAILY)
    assert (result.per_year, result.returns["date"].dt.day_of_week.max()) == (252, 4)
    assert result.returns["assets"].iloc[-1] == 11


def test_a_market_of_six_days_a_week_counts_its_own_year():
    days = pd.bdate_range(DAYS[0], DAYS[-1], freq="C", weekmask="Mon Tue Wed Thu Fri Sat")
    result = run(noise("AB", days), "ew", **DAILY)
    assert result.per_year == 313
    assert result.summary["sd"][0] == pytest.approx(result.returns["gross"].std() * 313**0.5)

    later_shut = noise("AB", days).drop(days[(days > "2018") & (days.day_of_week == 5)])
    whole, part = (run(later_shut, "lw", end=end, **DAILY) for end in (None, "2017-12"))
    assert whole.per_year == pytest.approx((313 + 261) / 2, abs=1)
    pd.testing.assert_frame_equal(whole.returns.head(len(part.returns)), part.returns)
    pd.testing.assert_frame_equal(run(later_shut[:"2017"], "lw", **DAILY).returns, part.returns)


@pytest.mark.parametrize("weekmask", ["Sat Sun Mon Tue Wed", "Mon Tue Wed Thu Fri"])
def test_any_week_of_five_days_has_252_and_keeps_them_all(weekmask):
    special = pd.to_datetime(["2016-03-04", "2016-03-05", "2016-10-29"][weekmask.startswith("Mon") :])
    days = pd.bdate_range(DAYS[0], DAYS[-1], freq="C", weekmask=weekmask).union(special)
    result = run(noise("AB", days), "ew", start="2017-03", end="2018-10", **DAILY)
    assert result.per_year == 252
    assert list(result.returns["date"]) == list(days[(days >= "2017-03") & (days < "2018-11")])


@pytest.mark.parametrize("reopens", ["2018-02-12", "2018-02-26"])
def test_a_closed_market_is_not_the_end_of_the_data(reopens):
    table = noise("ABC")
    table = table[(table.index < "2018-01-27") | (table.index >= reopens)]
    result = run(table, "ew", rebalance="1w", **DAILY)
    assert list(result.returns["date"]) == list(table.loc["2017":].index)
    assert any(f"Nothing traded between 2018-01-26 and {reopens}" in note for note in result.info["notes"])


def closed_in_july(spelling):
    """A, B and C do not trade from 28 June to 31 July 2018. Another market may go on."""
    table = noise("ABC")
    table.loc["2018-06-28":"2018-07-31"] = 0.0 if spelling == "zeros" else np.nan
    return table if spelling == "zeros" else together(table, noise("XY", seed=1))


@pytest.mark.parametrize("spelling", ["zeros", "blanks"])
def test_a_month_in_which_the_market_is_closed_earns_nothing_and_has_no_trade(spelling):
    table = closed_in_july(spelling)
    result = run(table, "ew,mix(lw,sample)", assets=list("ABC"), window=12, jobs=1)
    months = (1 + table[list("ABC")]).resample("ME").prod() - 1
    returns = result.returns[result.returns["strategy"] == "ew"].set_index("date")
    assert returns["gross"].to_numpy() == pytest.approx(months["2017":].mean(axis=1).to_numpy(), abs=1e-7)
    assert "2018-07" not in set(result.weights["date"].dt.strftime("%Y-%m"))
    assert result.excluded.empty
    assert "No price moved in 2018-07" in " ".join(result.info["notes"])


@pytest.mark.parametrize("frequency", ["daily", "weekly"])
def test_days_and_weeks_pass_over_a_closed_month(frequency):
    table = closed_in_july("blanks")
    options = DAILY | {"frequency": frequency, "assets": list("ABC")}
    result = run(table, "ew,mix(lw,sample)", start="2018-05", **options)
    months = (1 + table.loc["2018-05":, list("ABC")]).resample("ME").prod()
    gross = result.returns[result.returns["strategy"] == "ew"]["gross"]
    assert (1 + gross).prod() == pytest.approx(months.mean(axis=1).prod())
    assert result.excluded.empty
    with pytest.raises(SettingsError, match="Nothing traded in 2018-07"):
        run(table, "ew", start="2018-07", end="2018-07", **options)


def test_a_file_of_prices_that_skips_a_closed_month_runs_monthly(tmp_path):
    prices = 100 * (1 + closed_in_july("zeros")).cumprod()
    prices.drop(prices.loc["2018-06-28":"2018-07-31"].index).rename_axis("date").to_csv(tmp_path / "prices.csv")
    result = run(import_data(tmp_path / "prices.csv", kind="prices"), "ew", window=12, start="2018-01", jobs=1)
    expected = prices.resample("ME").last().pct_change().mean(axis=1)["2018":]
    assert result.returns["gross"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


def test_days_that_the_monthly_returns_show_to_be_missing_are_refused():
    table = noise("ABC")
    monthly = (1 + table).resample("ME").prod() - 1
    panel = Panel.from_frames(monthly, daily=table.drop(table.loc["2018-02-07":"2018-02-23"].index))
    with pytest.raises(DataError, match=r"stop after 2018-02-06.*end at 2018-01"):
        run(panel, "ew", **DAILY)
    assert run(panel, "ew", end="2018-01", **DAILY).info["months"][1] == "2018-01"


def test_everyone_left_out_is_saved_with_a_reason_and_named(tmp_path):
    table = noise("ABCDEFG", pd.date_range("2000-01-31", periods=40, freq="ME"), sd=0.05)
    table.iloc[:14, 0] = np.nan
    table.iloc[38:, 1] = np.nan
    table["D"] = table["C"]
    run(table, "lw", window=24, start="2003-02", jobs=1).save(tmp_path)
    result = Result.open(tmp_path)
    assert list(pd.read_parquet(tmp_path / "excluded.parquet")) == ["date", "asset", "reason"]
    assert reasons(result, "A") == {"2003-01-31": "has too short a history"}
    assert reasons(result, "B") == dict.fromkeys(["2003-03-31", "2003-04-30"], "has stopped trading")
    assert set(reasons(result, "D").values()) == {"is a near-copy of C"}
    notes = " ".join(result.info["notes"])
    assert all(text in notes for text in ("(A)", "(B)", "D with C", "--min-history", "--max-correlation 1"))


@pytest.mark.parametrize("frequency", ["monthly", "daily"])
def test_the_last_risk_free_rate_stands_in_for_three_months(frequency):
    def with_rates(months):
        rates = by_month({"RF": [0.001] * (months - 1) + [0.003]}, "2016-01")
        return Panel.from_frames(noise("ABC"), factors=rates)

    options = DAILY | {"frequency": frequency}
    result = run(with_rates(33), "lw", **options)
    assert list(result.at_frequency("monthly").returns["rf"].tail(3)) == pytest.approx([0.003] * 3, rel=0.2)
    assert any("RF ends on 2018-09-30" in note for note in result.info["notes"])
    held = weights(with_rates(33), "lw", **options)["weight"]
    assert list(held) == pytest.approx(list(result.weights["weight"].tail(3)), abs=1e-12)
    with pytest.raises(DataError, match="--end 2018-11"):
        run(with_rates(32), "lw", **options)


def test_a_week_labelled_sunday_closed_on_friday():
    weeks = noise("AB", pd.date_range("2016-01-03", "2018-12-30", freq="W-SUN"))
    dates = pd.to_datetime(["2016-01-01", "2018-06-08", "2018-06-09", "2018-06-30"])
    sizes = pd.DataFrame({"date": dates, "asset": "A", "size": [2.0, 4, 6, 8]})
    panel = Panel.from_frames(weeks, attributes=pd.concat([sizes, sizes[:1].assign(asset="B", size=0.0)]))
    exposures = run(panel, "ew", window="20w", rebalance="1w", jobs=1).exposures.set_index("date")["exposure"]
    assert list(exposures["2018-06-03":"2018-07-01"]) == [1, 2, 3, 3, 4]


@pytest.mark.parametrize("frequency", ["monthly", "daily"])
def test_listed_assets_without_any_returns_yet_are_refused_in_words(frequency):
    table = noise("ABC")
    table.loc[:"2018-09", "C"] = np.nan
    with pytest.raises(SettingsError):
        run(table, "ew", assets=["C"], start="2017-06", end="2017-08", **DAILY | {"frequency": frequency})


def test_the_note_on_repairs_tells_indefinite_from_shrunk():
    def blend(window):
        return Dense(np.eye(3), repair=0.5, was_indefinite=window.date == "2018-11")

    notes = run(noise("ABC"), blend, window=12, start="2018-10", jobs=1).info["notes"]
    assert notes == [
        "Shrunk blend in 4 of 4 windows, by 50% on average. The published formula was indefinite in 1 of them."
    ]
