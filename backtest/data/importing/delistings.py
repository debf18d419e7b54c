"""Delistings on their own day, where it is known, so that daily returns lose what the monthly ones do."""

import numpy as np

from backtest.core.time.months import first_day, month_of
from backtest.core.time.trading_days import starts_month
from backtest.data.store.rows import Rows, distinct

_ROUNDING = 1e-5


def date_delistings(monthly: Rows, fine: Rows) -> None:
    """Give each delisting's day what its month's return has beyond the days, and drop rows without a return.

    Its day is the fine row flagged `delisted`, or the row that `ends_listing` in CRSP's daily file.
    """
    is_flagged = fine["delisted"].copy()
    days = np.flatnonzero(is_flagged | fine.columns.pop("ends_listing", False))
    fine.columns["delisted"] = is_flagged
    events = monthly.take(monthly["delisted"])
    totals = dict(zip(zip(events.asset.tolist(), events.time.tolist(), strict=True), events["ret"], strict=True))
    calendar, bounds, returns = distinct(fine.time), fine.bounds(), fine["ret"]
    for at, month in zip(days.tolist(), month_of(fine.time[days]).tolist(), strict=True):
        asset = int(fine.asset[at])
        month -= (asset, month) not in totals  # CIZ dates a payoff on the next trading day
        is_delisted, is_flagged[at] = is_flagged[at] or (asset, month) in totals, False
        start, opening = bounds[asset], calendar.searchsorted(first_day(month))
        first = start + fine.time[start : at + 1].searchsorted(calendar[opening])
        has_whole_month = first > start or (fine.time[first] == calendar[opening] and starts_month(calendar[opening:]))
        growth = np.nanprod(1 + returns[first : at + 1].astype(float))
        if (asset, month) in totals and has_whole_month and growth > 0:
            rest = (1 + totals[asset, month]) / growth
            if abs(rest - 1) > _ROUNDING:
                returns[at] = (1 + np.nan_to_num(returns[at])) * rest - 1
        if is_delisted and len(known := np.flatnonzero(~np.isnan(returns[start : at + 1]))):
            is_flagged[start + known[-1]] = True
    fine.keep(~np.isnan(returns))
