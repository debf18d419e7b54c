"""Weekly bars dated on Fridays, which may begin or end then."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

from backtest import import_data
from backtest.core.errors import DataError
from tests.data.made_up import fine_table, same

_ALL = pd.bdate_range("2013-01-04", "2015-12-24", name="Date")
OPEN_DAYS = _ALL.drop(USFederalHolidayCalendar().holidays(_ALL[0], _ALL[-1]))
WHOLE_WEEK = {"Open": "first", "Close": "last", "Adj Close": "last", "Volume": "sum"}


def daily_bars():
    rng = np.random.default_rng(0)
    path = 50 * np.exp(rng.normal(0, [0.004, 0.01], (len(OPEN_DAYS), 2)).cumsum()).reshape(-1, 2)
    volume = rng.lognormal(12, 0.15, len(OPEN_DAYS)).round()
    return pd.DataFrame({"Open": path[:, 0], "Close": path[:, 1], "Adj Close": path[:, 1], "Volume": volume}, OPEN_DAYS)


def weekly(rule, how=WHOLE_WEEK):
    return daily_bars().resample(rule).agg(how)


def as_yahoo(bars):
    return bars.shift(-6, freq="D")


def check(panel, by_close):
    found = fine_table(panel)
    assert len(found) > len(by_close) - 10
    same(found, by_close["Close"].pct_change().rename("S").to_frame().loc[found.index], 1e-7)


@pytest.mark.parametrize("rule", ["W-FRI", "W-WED"])
def test_the_opens_of_one_day_a_week_show_that_closes_are_of_their_date(save, rule):
    bars = weekly(rule, "last").assign(Volume=5)
    check(import_data(save(bars, "S.csv")), bars)


@pytest.mark.parametrize("rule", ["W-FRI", "W-WED"])
def test_holiday_volume_shows_weeks_that_end_on_their_date(save, rule):
    check(import_data(save(weekly(rule), "S.csv")), weekly(rule))


def test_holiday_volume_shows_weeks_that_begin_on_friday(save):
    check(import_data(save(as_yahoo(weekly("W-THU")), "S.csv")), weekly("W-THU"))


@pytest.mark.parametrize("way", [{"shift": 0}, {"dated_by_start": True}])
def test_fridays_without_evidence_are_refused_and_both_ways_work_in_updates_too(save, tmp_path, way):
    by_close = weekly("W-FRI" if "shift" in way else "W-THU").assign(Volume=5)
    bars = by_close if "shift" in way else as_yahoo(by_close)
    with pytest.raises(DataError, match=r"Fridays.*--shift 0.*--dated-by-start"):
        import_data(save(bars, "S.csv"))
    import_data(save(bars[:-8], "S.csv"), tmp_path / "store", **way)
    check(import_data(save(bars[-10:], "S.csv"), tmp_path / "store", append=True, **way), by_close)


@pytest.mark.parametrize("others", [{}, {"Volume": 5}, {"Dividends": 0, "Stock Splits": 0}])
def test_friday_closes_without_opens_keep_their_dates(save, others):
    closes = weekly("W-FRI")[["Close"]].assign(**others)
    check(import_data(save(closes, "S.csv")), closes)


def test_dated_by_start_moves_plain_closes_and_is_refused_for_days(save):
    check(import_data(save(as_yahoo(weekly("W-THU"))[["Close"]], "S.csv"), dated_by_start=True), weekly("W-THU"))
    with pytest.raises(DataError, match="needs weekly prices"):
        import_data(save(daily_bars(), "S.csv"), dated_by_start=True)
