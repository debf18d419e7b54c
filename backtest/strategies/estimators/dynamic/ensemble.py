"""A blend of several views of risk. docs/estimators/dynamic.md has the method."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.covariance import Covariance, Dense, Rescaled, inverse
from backtest.strategies.estimators.dynamic import ensemble_views as views
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.completion import completed, mostly_listed
from backtest.strategies.numerics.shrinkage import LEAST_PERIODS
from backtest.strategies.parameters import NonNegative
from backtest.strategies.registry import Offered, estimator
from backtest.strategies.screens.takeovers import per_year_at, unpinned
from backtest.strategies.window import Window

_MONTHLY_SPAN = Span(10, "y")
_LEAST_MONTHLY_SPAN = Span(3, "y")
# Between these mean correlations, the steady view's share rises from the first value to the second.
_MEAN_CORRELATIONS = (0.2, 0.8)
_STEADY_SHARES = (0.05, 0.95)


class _Part(NamedTuple):
    share: float
    view: Covariance
    covered: Flags  # the assets that the view has


def _spans_read(offered: Offered, arguments: Mapping[str, Any]) -> dict[Frequency, Span | None]:
    """Those of `_slow_returns` and `_daily_views`."""
    spans: dict[Frequency, Span | None] = {} if offered.frequency == "monthly" else {"monthly": _MONTHLY_SPAN}
    if offered.finest != "monthly" and arguments.get("daily") != 0:
        spans[offered.finest] = views.DAILY_SPAN if views.DAILY_SPAN.years < offered.years else None
    return spans


@estimator(
    "ensemble",
    citation="This project: docs/estimators/dynamic.md",
    uses=("daily", "factors"),
    history=str(_MONTHLY_SPAN),
    reads=_spans_read,
)
def ensemble(
    window: Window,
    *,
    monthly: NonNegative = 0.3,
    daily: NonNegative = 0.7,
    steady: NonNegative = 1.0,
    leverage: NonNegative = 1.0,
) -> Covariance:
    """Our own: a blend of monthly, daily and steady views of risk. It needs neither daily returns nor factors.

    The steady view's share grows with the assets' mean correlation, and the others divide the rest. The
    parameters scale those shares, and the leverage effect, so 0 switches a part off.
    """
    moments.require(window, LEAST_PERIODS, "it")
    slow = _slow_returns(window)
    assets = window.returns.shape[1]
    everyone = np.ones(assets, bool)
    responsive = [_Part(monthly, views.monthly_view(slow), everyone)] if monthly else []
    if daily:
        daily_views, covered = _daily_views(window)
        for view in daily_views:
            pairs_covered = covered.mean() ** 2
            responsive.append(_Part(daily * pairs_covered / len(daily_views), view, covered))

    mean_correlation = (slow.standard.mean(axis=1) ** 2).mean()  # the variance of their mean, so with the diagonal
    steady_share = float(np.interp(mean_correlation, _MEAN_CORRELATIONS, _STEADY_SHARES))
    responsive_total = sum(part.share for part in responsive)
    outlook = views.leverage_effect(slow) ** leverage
    parts = []
    for part in responsive:
        share = (1 - steady_share) * part.share / responsive_total
        parts.append(_Part(share, Rescaled(part.view, outlook[part.covered]), part.covered))
    if steady:
        parts.append(_Part(steady * steady_share, views.steady_view(slow), everyone))
    if not parts:
        raise EstimationError("every view that this data can serve is switched off")

    blended = _blended(parts, assets)
    if slow.returns is window.returns:
        recent_sd = slow.recent_sd
    else:
        recent_sd = views.recent_volatility(moments.centred(window), window.per_year)
    level = np.median(recent_sd**2 / blended.diagonal())  # blending kept only the matrix's shape
    return Dense(blended * level)


def _blended(parts: list[_Part], assets: int) -> Floats:
    """Averaging precision matrices, each divided by 1'P1, averages their minimum-variance weights."""
    total = np.zeros((assets, assets))
    for share, view, covered in parts:
        precision = inverse(view.matrix())
        entries = np.s_[:] if covered.all() else np.ix_(covered, covered)
        total[entries] += precision * (share / precision.sum())
    return inverse(total)


def _slow_returns(window: Window) -> views.Slow:
    """A daily or weekly window turns to the monthly history, unless there is too little of it."""
    months = None if window.frequency == "monthly" else window.history("monthly", _MONTHLY_SPAN)
    if months is not None:
        months = mostly_listed(months)
        per_year = per_year_at(window, "monthly")
        if len(months) >= _LEAST_MONTHLY_SPAN.periods(per_year):
            return views.Slow.of(unpinned(window, completed(months), "monthly"), per_year, None)
    return views.Slow.of(unpinned(window, window.returns, window.frequency), window.per_year, window.factors)


def _daily_views(window: Window) -> tuple[list[Covariance], Flags]:
    """The daily views, and the assets that they cover. Weeks serve where there are no days."""
    frequency: Frequency = "daily" if window.has("daily") else window.frequency
    returns = window.daily if window.has("daily") else window.returns
    if frequency == "monthly" or returns is None:
        return [], np.zeros(window.returns.shape[1], bool)
    per_year = per_year_at(window, frequency)
    returns = returns[-views.DAILY_SPAN.whole_periods(per_year) :]
    covered = views.covered_by_daily(returns, per_year)
    if covered.sum() <= 1:
        return [], covered
    return views.daily_views(unpinned(window, returns, frequency)[:, covered], per_year), covered
