"""What the estimators that track volatility day by day read."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError, first_few
from backtest.core.time.spans import DEFAULT_WINDOWS, PERIOD_NAMES, Frequency, Span
from backtest.strategies.numerics.completion import completed, well_known
from backtest.strategies.numerics.shrinkage import LEAST_PERIODS
from backtest.strategies.parameters import Between
from backtest.strategies.registry import Offered
from backtest.strategies.screens.takeovers import per_year_at, unpinned
from backtest.strategies.window import Window

Days = Annotated[int, Between(60)] | None
DailySeries = Callable[[Window, str | None], Floats]  # (days, J) over a span, or over the window's own dates

HISTORY = "10y"  # the most that `days` and average-oracle's pairs may reach back
_LEAST_MOVES = 10  # of an asset, to track its volatility by; one with fewer is completed


class FineReturns(NamedTuple):
    """Returns at the finest frequency that a window has, in decimals."""

    values: Floats  # (n, J), NaN where an asset was not listed or was halted
    frequency: Frequency
    per_year: float
    is_aligned: bool  # its rows are the last rows of the window, and so of its factors


def total_returns(window: Window, span: str | None) -> Floats:
    """The usual `DailySeries`: (days, J) total returns, NaN where missing."""
    returns = window.history("daily", span)
    assert returns is not None
    return returns


def fine_returns(window: Window, days: int | None, daily: DailySeries = total_returns) -> FineReturns:
    """The last `days` daily returns where there are any, and else the window's own. Pinned prices are replaced.

    By default they are all of a daily window's days, or the last 1,260 of any other's.
    """
    return window.shared(("fine returns", days, daily, window.has("daily")), lambda: _read(window, days, daily))


def fine_spans(offered: Offered, arguments: Mapping[str, Any]) -> dict[Frequency, Span | None]:
    """What `fine_returns` reads, for an estimator with the parameter `days`."""
    days = arguments.get("days")
    if days is None and offered.finest == offered.frequency:
        return {offered.finest: None}
    span = DEFAULT_WINDOWS["daily"] if days is None else Span(days, "d")
    if offered.frequency == "daily":  # only such a window reaches back before its own dates
        return {"daily": min(span, Span.parse(HISTORY), key=lambda one: one.years)}
    return {offered.finest: span if span.years < offered.years else None}


def _read(window: Window, days: int | None, daily: DailySeries) -> FineReturns:
    frequency: Frequency = "daily" if window.has("daily") else window.frequency
    per_year = per_year_at(window, frequency)
    unit = PERIOD_NAMES[frequency]
    returns = daily(window, None) if window.has("daily") else window.returns
    returns = well_known(returns)
    is_aligned = frequency == window.frequency and len(returns) == len(window.returns)
    if days is None and frequency != window.frequency:
        days = DEFAULT_WINDOWS["daily"].count
    if days is not None:
        wanted = Span(days, "d").whole_periods(per_year)
        if wanted > len(returns) and window.frequency == "daily":
            longer = daily(window, HISTORY) if window.has("daily") else returns
            if len(longer) >= len(returns):
                returns = well_known(longer)
        returns = returns[-wanted:]
    if len(returns) < LEAST_PERIODS:
        raise EstimationError(
            f"it needs at least {LEAST_PERIODS} {unit}s of returns, and has {len(returns)}. "
            "Use a longer --window or a later --start"
        )
    is_absent = np.isnan(returns).all(axis=0)
    if is_absent.any():
        names = first_few(window.assets[is_absent], int(is_absent.sum()), 3) if len(window.assets) else "some assets"
        raise EstimationError(f"there are no {frequency} returns of {names}. Import them, or leave those assets out")
    returns = unpinned(window, returns, frequency)
    if frequency == "daily":
        returns = _without_halts(returns)
    is_new = np.count_nonzero(np.abs(returns) > 0, axis=0) < _LEAST_MOVES
    if is_new.any():
        returns = np.where(is_new, completed(returns), returns)
    return FineReturns(returns, frequency, per_year, is_aligned and len(returns) <= len(window.returns))


def _without_halts(returns: Floats) -> Floats:
    """The third zero in a row, and any after it, are a halt, and are read as missing."""
    zero = returns == 0
    halted = np.zeros_like(zero)
    halted[2:] = zero[2:] & zero[1:-1] & zero[:-2]
    return np.where(halted, np.nan, returns) if halted.any() else returns
