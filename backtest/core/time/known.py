"""When a fact becomes known. A trade at the close of a day reads only what is known by that day.

A fact dated on a calendar month-end counts from that month's last trading day. Any other counts from its own date,
and so from the first close on or after it. A period's label is not its last trading day: a month labelled Sunday the
31st closed on Friday the 29th.
"""

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.time.calendar import Calendar
from backtest.core.time.months import last_day, month_of
from backtest.core.time.trading_days import FRIDAY, ends_month, weekday_of

_MARGIN = 62  # days around a calendar, so that every period has a trading day before and after it


def trading_days(*calendars: Calendar) -> Ints:
    """The sorted days with a close, around these calendars: those of a daily one, and weekdays where there is none."""
    first = min(one.ends[0] for one in calendars) - _MARGIN
    last = max(one.ends[-1] for one in calendars) + _MARGIN
    every_day = np.arange(first, last + 1)
    weekdays = every_day[weekday_of(every_day) <= FRIDAY]
    days = next((one.ends for one in calendars if one.frequency == "daily"), None)
    if days is None:
        return weekdays
    covered_to = last_day(month_of(days[-1:]))[0] if ends_month(days) else days[-1]
    return np.concatenate([weekdays[weekdays < days[0]], days, weekdays[weekdays > covered_to]])


def counts_from(dates: Ints, trading: Ints) -> Ints:
    """(n,): the first close that may read a fact of each date. A date outside the `trading` days stays as it is.

    `trading` has the sorted days of all the closes, or of those that matter.
    """
    closes = dates.copy()
    is_inside = (dates >= trading[0]) & (dates <= trading[-1])
    inside = dates[is_inside]
    following = trading[trading.searchsorted(inside)]
    latest = trading[trading.searchsorted(inside, "right") - 1]
    ends_its_month = (month_of(inside + 1) > month_of(inside)) & (month_of(latest) == month_of(inside))
    closes[is_inside] = np.where(ends_its_month, latest, following)
    return closes


def known_through(labels: Ints, trading: Ints) -> tuple[Ints, Ints]:
    """For the close of each period with these (n,) labels: the last day that is over, and the last month.

    A day is over if nothing trades between the close and its end. The next month's days never are.
    """
    position = trading.searchsorted(labels, "right")
    closes = trading[position - 1]
    months = month_of(closes)
    month_ends = last_day(months)
    days = np.maximum(labels, np.minimum(trading[position] - 1, month_ends))
    return days, np.where(counts_from(month_ends, trading) <= closes, months, months - 1)
