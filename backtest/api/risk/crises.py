"""Today's holdings, bought at the market's peak before a past crisis and held to its trough."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from backtest.api.risk.coverage import Coverage
from backtest.api.risk.models import one_factor
from backtest.core.arrays import Floats, Ints
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import day_name, last_day, month_name, month_of, parse_day, parse_month
from backtest.data.panel import Panel
from backtest.data.store.rows import Rows


class Fall(NamedTuple):
    """The days of the S&P 500's highest and lowest close, and the whole months that stand for the fall between."""

    peak: str
    trough: str
    first_month: str
    last_month: str


# The periods of these names in `compare` run on into the recovery, where a replay would show a gain.
FALLS = {
    "Dot-com crash": Fall("2000-03-24", "2002-10-09", "2000-04", "2002-09"),
    "Financial crisis": Fall("2007-10-09", "2009-03-09", "2007-11", "2009-02"),
    "Covid-19": Fall("2020-02-19", "2020-03-23", "2020-02", "2020-03"),
}
_LATE_DAYS = 7  # a first return up to a week after the peak still covers the fall


class Stretch(NamedTuple):
    """As much of a fall as the data has, in m periods.

    Attributes:
        months, returns: (m,) each period's month, and (m, J) total returns.
        first, last: the names of the first period and the last.
    """

    months: Ints
    returns: Floats
    first: str
    last: str
    is_whole: bool


def replay(panel: Panel, coverage: Coverage, portfolios: Mapping[str, Floats]) -> dict[str, dict[str, Any]]:
    """By title, each crisis as far as the data reaches by the date. `portfolios` are (J,) weights by prefix.

    For each there is `return`, the deepest `drawdown`, and `estimated`: the share of the gross weight whose assets
    were not yet listed, and moved with their beta until they were. `first` and `last` date the returns, and
    `is_whole` says whether those cover all of the fall.
    """
    stop = coverage.job.universe.stops[0]
    betas = one_factor(coverage, coverage.is_modelled).betas
    found: dict[str, dict[str, Any]] = {}
    for title, fall in FALLS.items():
        stretch = _stretch(panel, coverage.codes, fall, stop.known)
        if stretch is None:
            continue
        months = stretch.months
        returns = stretch.returns
        is_known = np.isfinite(returns)
        market = np.nansum(returns, axis=1) / is_known.sum(axis=1)
        has_begun = np.logical_or.accumulate(is_known, axis=0)
        # A first return that is a few days late follows a holiday, and covers it.
        is_late = ~is_known[months == months[0]].any(axis=0)
        returns = np.where(~has_begun & is_late, np.outer(market, betas), np.nan_to_num(returns))
        gains = np.cumprod(1 + np.maximum(returns, -1), axis=0) - 1
        found[title] = {"first": stretch.first, "last": stretch.last, "is_whole": stretch.is_whole}
        for prefix, weights in portfolios.items():
            wealth = np.append(1, 1 + gains @ weights)
            found[title] |= {
                f"{prefix}return": float(wealth[-1] - 1),
                f"{prefix}drawdown": float((1 - wealth / np.maximum.accumulate(wealth)).max()),
                f"{prefix}estimated": float(np.abs(weights[is_late]).sum() / np.abs(weights).sum()),
            }
    return found


def _stretch(panel: Panel, codes: Ints, fall: Fall, today: int) -> Stretch | None:
    """Days or weeks serve where no month lacks them. No period that ends after `today` is read."""
    peak = parse_day(fall.peak)
    trough = parse_day(fall.trough)
    first = max(parse_month(fall.peak), panel.first_month)
    last = min(parse_month(fall.trough), month_of_day(today))
    if first > last:
        return None
    is_wanted = np.isin(np.arange(len(panel.assets)), codes)
    monthly = panel.rows(first, last, is_wanted)
    monthly = monthly.take(~np.isnan(monthly["ret"]))
    if panel.finest != "monthly":
        fine = panel.fine_rows(first, last, is_wanted)
        fine = fine.take(~np.isnan(fine["ret"]))
        span = last - first + 1
        has_fine = np.isin(monthly.asset * span + monthly.time, fine.asset * span + month_of(fine.time))
        if has_fine.all():
            days, returns = _table(fine.take((fine.time > peak) & (fine.time <= min(trough, today))), codes)
            if not len(days):
                return None
            is_whole = bool(days[0] <= peak + _LATE_DAYS and today >= trough)
            return Stretch(month_of(days), returns, day_name(days[0]), day_name(days[-1]), is_whole)

    wanted = np.arange(parse_month(fall.first_month), parse_month(fall.last_month) + 1)
    months, returns = _table(monthly.take(np.isin(monthly.time, wanted[last_day(wanted) <= today])), codes)
    if not len(months):
        return None
    return Stretch(months, returns, month_name(months[0]), month_name(months[-1]), len(months) == len(wanted))


def _table(rows: Rows, codes: Ints) -> tuple[Ints, Floats]:
    """The (m,) days or months of the rows, and their (m, J) returns."""
    times, periods = np.unique(rows.time, return_inverse=True)
    table = np.full((len(times), len(codes)), np.nan)
    table[periods, codes.searchsorted(rows.asset)] = rows["ret"]
    return times, table
