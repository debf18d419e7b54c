"""Other markets' calendars neither cost an asset its first month nor complete it."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from tests.data.made_up import by_month, market, prices_of, same

DAILY = market(pd.bdate_range("2012-01-02", "2013-06-28", name="date"))[0]


def test_a_holiday_that_other_markets_lack_costs_no_first_month():
    returns = DAILY.copy()
    returns.loc["2012-01-02", "S00"] = np.nan  # New York was shut
    returns.loc[:"2012-01-03", "S01"] = np.nan  # a listing
    expected = by_month(returns)
    expected.loc["2012-01-31", "S01"] = np.nan
    same(Panel.from_frames(returns).returns, expected, atol=1e-6)


def test_a_first_return_from_last_months_price_covers_its_month(save):
    prices = prices_of(DAILY)
    prices.loc[:"2012-04-27", ["S00", "S01"]] = np.nan
    prices.loc["2012-05-01", ["S00", "S01"]] = np.nan
    prices.loc["2012-04-30", "S01"] = np.nan
    may = import_data(save(prices), kind="prices").returns.loc["2012-05-31"]
    assert may["S00"] == pytest.approx(by_month(DAILY).loc["2012-05-31", "S00"])
    assert np.isnan(may["S01"])


def test_coins_do_not_make_a_stocks_first_price_pass_for_last_months(save):
    coins = prices_of(market(pd.date_range("2012-01-01", "2013-06-30", name="date"), 2)[0]).add_prefix("C")
    panel = import_data(save(coins.join(prices_of(DAILY))), kind="prices")
    assert panel.returns.index[0] == pd.Timestamp("2012-02-29")
