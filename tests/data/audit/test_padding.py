"""What import does to an asset's past never depends on what the asset does later."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from tests.data.made_up import DAYS, by_month, fine_table, long, market, prices_of, quotes_of, same

MONTHLY = market()[0]
DAILY = market(DAYS)[0]


def seen_by_runs(panel, until):
    """Everything that a run can read up to a month, but for the flag that it must not."""
    month = (until.year - 1970) * 12 + until.month - 1
    tables = [panel.rows(last=month), *([panel.fine_rows(last=month)] if panel.has_daily else [])]
    fields = ("ret", "delisted", "eligible", "spans_gap", "untraded")
    return [[rows.names[rows.asset], rows.time, *(rows[name] for name in fields)] for rows in tables]


@pytest.mark.parametrize("later", ["trades again", "stands still", "is delisted", "is cut off"])
@pytest.mark.parametrize("returns", [MONTHLY, DAILY], ids=["monthly", "daily"])
def test_the_end_of_a_halt_changes_nothing_before_it(returns, later):
    returns = returns.copy()
    count = len(returns)
    until = returns.index[count * 2 // 3] + pd.offsets.MonthEnd(0)
    returns.iloc[count // 2 :, 0] = returns.iloc[: count // 2, 1] = 0
    returns.iloc[count // 2 : -1, 2] = np.nan
    expected = seen_by_runs(Panel.from_frames(returns[:until]), until)
    is_later = returns.index > until
    if later == "trades again":
        returns.loc[is_later, "S00"] = 0.01
    if later == "stands still":
        returns.loc[is_later, "S01"] = 0
    table = long(returns).assign(delisted=False)
    if later == "is delisted":
        is_event = (table["date"] == returns.index[-1]) & table["asset"].isin(["S00", "S02"])
        table.loc[is_event, ["ret", "delisted"]] = np.nan, True
    if later == "is cut off":
        table = table[(table["date"] <= until) | (table["asset"] != "S00")]
    np.testing.assert_equal(seen_by_runs(Panel.from_frames(table), until), expected)


def test_runs_read_the_zeros_that_tables_leave_out(tmp_path):
    returns = DAILY.copy()
    returns.loc["2015-01-15":, "S00"] = 0
    Panel.from_frames(returns).save(tmp_path)
    panel = Panel.open(tmp_path)
    same(fine_table(panel), returns, 1e-8)
    assert panel.daily["S00"].last_valid_index() == pd.Timestamp("2015-01-14")
    assert panel.returns["S00"].last_valid_index() == pd.Timestamp("2015-01-31")
    assert panel.rows()["untraded"].sum() == 5


def test_a_gap_is_the_same_in_prices_and_in_returns(save):
    prices = prices_of(DAILY)["2014-01-31":]
    prices.loc["2014-06-11":"2014-08-05", "S00"] = np.nan
    prices.loc["2014-07-04"] = np.nan  # a holiday with a row of its own is no gap
    returns = prices.ffill().pct_change().where(prices.notna())
    end = pd.Timestamp("2015-06-30")
    from_returns = import_data(save(returns))
    np.testing.assert_equal(
        *(seen_by_runs(one, end)[1] for one in (from_returns, import_data(save(prices), kind="prices")))
    )
    assert from_returns.fine_rows()["spans_gap"].sum() == from_returns.table["spans_gap"].sum() == 1


def test_a_day_without_volume_is_untraded_though_its_quote_moves():
    table = quotes_of(DAILY).assign(ret=long(DAILY)["ret"]).drop(columns=["open", "high", "low"])
    table.loc[(table["asset"] == "S00") & table["date"].between("2014-05-20", "2014-06-30"), "volume"] = 0
    table.loc[table["asset"] == "S01", "volume"] = 0  # an index
    panel = Panel.from_frames(table)
    same(panel.daily, DAILY, 1e-8)
    assert fine_table(panel, "untraded").sum().tolist() == [30, 0, 0, 0, 0, 0]
    assert panel.table["date"][panel.rows()["untraded"]].tolist() == [pd.Timestamp("2014-06-30")]


def test_a_rate_that_leaves_zero_was_no_padding():
    returns = MONTHLY.assign(BILL=np.where(np.arange(60) < 20, 0, 0.0004)).sort_index(axis=1)
    same(Panel.from_frames(returns).returns, returns)


def test_days_that_go_wrong_late_keep_their_sound_years():
    daily = market(pd.bdate_range("2012", "2015-06-30", name="date"))[0]
    wrong = daily.copy()
    wrong.loc["2014-05":, "S00"] += 0.002
    found = Panel.from_frames(by_month(daily), daily=wrong, drop_invalid=True).daily["S00"].dropna()
    np.testing.assert_allclose(found, daily.loc[:"2014-04", "S00"], atol=1e-8)


def test_coins_in_the_store_take_no_month_from_a_stock():
    stocks = DAILY["2014-03":"2015-03"]  # from Monday the 3rd
    coins = market(pd.date_range("2014-01-01", "2015-03-31", name="date"), 2)[0].add_prefix("COIN")
    panel = Panel.from_frames(pd.concat([stocks, coins], axis=1, sort=True))
    same(panel.returns[stocks.columns].dropna(), by_month(stocks))
    same(panel.returns[coins.columns], by_month(coins))


def test_two_months_of_zero_returns_at_the_start_may_be_rounding():
    returns = MONTHLY.copy()
    returns.iloc[:2, 0] = returns.iloc[:3, 1] = 0
    assert Panel.from_frames(returns).returns.count().tolist()[:2] == [60, 57]
