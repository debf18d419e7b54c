"""Delistings on their own day, where it is known, so that daily returns lose what the monthly ones do."""

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.time.compounding import growth
from backtest.core.time.months import first_day, month_of
from backtest.core.time.trading_days import starts_month
from backtest.data.store.rows import Rows, distinct

_ROUNDING = 1e-5  # of a month's return, compounded from single precision


def date_delistings(monthly: Rows, fine: Rows) -> None:
    """Give each delisting's day what its month's return has beyond the days, and drop rows without a return.

    Its day is the fine row flagged `delisted`, or the row that `ends_listing` in CRSP's daily file. Without a
    return it goes to the day before. After a longer halt nobody knew of it at the last trade, so only its month has it.
    """
    was_flagged = fine["delisted"]
    candidates = np.flatnonzero(was_flagged | fine.columns.pop("ends_listing", False))
    fine.columns["delisted"] = np.zeros(len(fine), bool)
    events = monthly.take(monthly["delisted"])
    totals = dict(zip(zip(events.asset.tolist(), events.time.tolist(), strict=True), events["ret"], strict=True))
    calendar = distinct(fine.time) if len(candidates) else fine.time[:0]
    bounds = fine.bounds()
    for at, month in zip(candidates.tolist(), month_of(fine.time[candidates]).tolist(), strict=True):
        asset = int(fine.asset[at])
        if (asset, month) not in totals:
            month -= 1  # CIZ dates a payoff on the next trading day
        until_then = fine.take(slice(bounds[asset], at + 1))
        if (asset, month) in totals:
            _book_payoff(until_then, totals[asset, month], calendar[calendar.searchsorted(first_day(month)) :])
        elif not was_flagged[at]:
            continue
        last_return = np.flatnonzero(~np.isnan(until_then["ret"]))[-1:]
        periods_later = calendar.searchsorted(fine.time[at]) - calendar.searchsorted(until_then.time[last_return])
        until_then["delisted"][last_return] = periods_later <= 1
    fine.keep(~np.isnan(fine["ret"]))


def _book_payoff(days: Rows, total: float, calendar: Ints) -> None:
    """On the last of one asset's `days`, if they cover the month. `calendar` starts with that month's first day."""
    first = days.time.searchsorted(calendar[0])
    covers_month = first > 0 or (days.time[0] == calendar[0] and starts_month(calendar))
    traded = growth(days["ret"][first:].astype(float))
    if not covers_month or traded <= 0:
        return
    payoff = (1 + total) / traded
    if abs(payoff - 1) > _ROUNDING:
        days["ret"][-1] = (1 + np.nan_to_num(days["ret"][-1])) * payoff - 1
