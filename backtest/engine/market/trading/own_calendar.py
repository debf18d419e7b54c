"""The trading days of a run, which come from its own universe and not from the rest of the store."""

from typing import TYPE_CHECKING

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.calendar import DAYS_A_WEEK, EVERY_DAY_A_YEAR, Calendar, days_a_year
from backtest.core.time.months import month_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.core.time.trading_days import weekday_of
from backtest.data.store.eligibility import row_failures
from backtest.data.store.rows import Rows, row_keys
from backtest.engine.settings import Settings

if TYPE_CHECKING:  # workers load this module, and need no pandas
    from backtest.data.panel import Panel

_REST_SHARE = 0.5  # of the days of an average weekday. A day of the week with fewer is a day of rest.
_FEWEST_OLD = 5  # assets with a full history. Fewer do not set the calendar on their own.


def own_calendar(panel: "Panel", settings: Settings, chosen: Flags | None, first_trade: int | None) -> Calendar:
    """The store's days on which at least half of the universe trades, or its weeks.

    `chosen` is the mask of --assets. `first_trade` is a day, or None for the first that the data allows.
    """
    days, counts = (panel.fine_days, panel.fine_day_counts) if chosen is None else _days_of(panel, chosen)
    if panel.finest == "weekly":
        return Calendar.of_days(days, "weekly")
    days = days[~_are_closed(panel, settings, chosen, days, counts)]

    # One number of periods a year must hold throughout. So the year before the first trade settles which
    # days of the week count, whatever is listed later.
    if first_trade is None:
        first_trade = days[0] + round(settings.run_window.years * EVERY_DAY_A_YEAR)
    first_trade = int(np.clip(first_trade, days[0], days[-1]))
    last_year = days[(days > first_trade - EVERY_DAY_A_YEAR) & (days <= first_trade)]
    per_year = days_a_year(last_year)
    if per_year < EVERY_DAY_A_YEAR:
        days = _without_days_of_rest(days, last_year)
    return Calendar("daily", per_year, days, days)


def _without_days_of_rest(days: Ints, last_year: Ints) -> Ints:
    """In stretches where every day trades, drop the days of the week on which the market rested in `last_year`."""
    by_weekday = np.bincount(weekday_of(last_year), minlength=DAYS_A_WEEK)
    is_day_of_rest = by_weekday < _REST_SHARE * by_weekday.mean()
    stretches = np.cumsum(np.diff(days, prepend=days[0]) > 1)  # of successive dates
    is_unbroken = np.bincount(stretches)[stretches] >= DAYS_A_WEEK
    return days[~(is_unbroken & is_day_of_rest[weekday_of(days)])]


def _days_of(panel: "Panel", chosen: Flags) -> tuple[Ints, Ints]:
    """The days on which these assets have rows, and how many do. The store's, if none has any."""
    times = panel.fine_rows(wanted=chosen).time
    return np.unique(times, return_counts=True) if len(times) else (panel.fine_days, panel.fine_day_counts)


def _are_closed(panel: "Panel", settings: Settings, chosen: Flags | None, days: Ints, counts: Ints) -> Flags:
    """For each day, whether over half of the universe has no row. `counts` has the rows of all assets."""
    busiest = _most_in_the_last_week(days, counts)
    absent = busiest - counts  # of those that traded in the last week, so that the dead do not count for long
    least_absent = max(settings.top, default=0) / 2
    if absent.max() <= least_absent:
        return np.zeros(len(days), bool)

    universe = _universe_by_month(panel, settings, chosen)
    months = month_of(days)
    sizes = np.bincount(universe.time - panel.first_month, minlength=panel.last_month - panel.first_month + 2)
    positions = np.clip(months - panel.first_month, -1, len(sizes))
    sizes = np.append(sizes, 0)[positions]  # for each day, and 0 for one outside the store's months
    is_closed = (sizes == 0) & (2 * counts < busiest)  # no month-end has shown a universe yet
    may_be = (sizes > 0) & (absent > np.maximum(sizes / 2, least_absent))
    if may_be.any():
        wanted = np.isin(np.arange(len(panel.assets)), universe.asset)
        rows = panel.fine_rows(int(months[may_be][0]), int(months[may_be][-1]), wanted)
        rows = rows.take(np.isin(rows.time, days[may_be], kind="table"))
        is_present = np.isin(row_keys(rows.asset, month_of(rows.time)), universe.keys())
        present = np.bincount(days.searchsorted(rows.time[is_present]), minlength=len(days))
        is_closed |= may_be & (2 * present < sizes)
    return is_closed


def _most_in_the_last_week(days: Ints, counts: Ints) -> Ints:
    """For each day, the highest of the counts on it and on the seven dates before it."""
    by_date = np.zeros(DAYS_A_WEEK + days[-1] - days[0] + 1, int)
    by_date[DAYS_A_WEEK + days - days[0]] = counts
    weeks = np.lib.stride_tricks.sliding_window_view(by_date, DAYS_A_WEEK + 1)
    return weeks.max(axis=1)[days - days[0]]


def _universe_by_month(panel: "Panel", settings: Settings, chosen: Flags | None) -> Rows:
    """Each month's universe, as far as the monthly rows of the month before can tell it."""
    rows = panel.rows(wanted=chosen)
    months_needed = round((settings.min_history or settings.run_window).years * PERIODS_A_YEAR["monthly"])
    first_months = rows.time[rows.bounds()[rows.asset]]
    is_old = rows.time - first_months + 1 >= months_needed
    # Where the data begins says nothing of an asset's age, and a holiday may cost one market its first month.
    is_old |= first_months <= first_months.min(initial=panel.last_month) + 1
    passes = ~np.logical_or.reduce(list(row_failures(rows, needs_cap=bool(settings.top)).values()))
    rows = rows.take(passes)
    is_old = is_old[passes]
    if settings.top:
        order = np.lexsort([-rows["mcap"], ~is_old, rows.time])
        ranks = np.arange(len(order)) - rows.time[order].searchsorted(rows.time[order])
        is_in = np.zeros(len(rows), bool)
        is_in[order[ranks < max(settings.top)]] = True
    else:
        month = rows.time - panel.first_month
        is_in = is_old | (np.bincount(month, is_old)[month] < _FEWEST_OLD)
    return Rows(rows.names, rows.asset[is_in], rows.time[is_in] + 1)
