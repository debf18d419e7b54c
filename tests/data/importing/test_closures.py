"""A market may be shut for a whole month, but missing data must not pass for that."""

import pandas as pd
import pytest

from backtest import import_data
from backtest.core.errors import DataError
from tests.data.made_up import by_month, market, notes, prices_of, same

DAILY = market(pd.bdate_range("2012-01-02", "2013-06-28", name="date"))[0]
SHUT = DAILY.drop(DAILY["2012-06-27":"2012-08-02"].index)


def test_daily_prices_span_a_closure_of_a_whole_month(save, tmp_path):
    prices = prices_of(SHUT)
    out = tmp_path / "store"
    import_data(save(prices[:"2012-06-26"]), out, kind="prices")
    import_data(save(prices["2012-06-26":"2012-12-31"]), out, append=True, kind="prices")
    panel = import_data(save(SHUT["2013":]), out, append=True, kind="returns")
    same(panel.returns, by_month(SHUT).dropna()[1:], atol=1e-6)
    assert "no prices for 2012-07, which is read as a closed market" in notes(panel)


def test_returns_must_say_that_the_market_was_closed(save):
    with pytest.raises(DataError, match=r"no returns at all for 2012-07.*a return of 0"):
        import_data(save(SHUT))
    told = SHUT.reindex(SHUT.index.union(pd.to_datetime(["2012-07-31"])), fill_value=0)
    same(import_data(save(told)).returns, by_month(told), atol=1e-6)


def test_half_a_year_without_prices_is_no_closure(save):
    with pytest.raises(DataError, match="no returns at all for 2012-07"):
        import_data(save(prices_of(DAILY).drop(DAILY["2012-07":"2012-11"].index)), kind="prices")
