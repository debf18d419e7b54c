import numpy as np

from backtest.core.arrays import Flags
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.covariance import Covariance, Dense, Rescaled, inverse
from backtest.strategies.estimators.dynamic import ensemble_views as views
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.completion import completed, mostly_listed
from backtest.strategies.numerics.shrinkage import LEAST_PERIODS
from backtest.strategies.parameters import NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.screens.takeovers import per_year_at, unpinned
from backtest.strategies.window import Window

_MONTHLY_SPAN, _LEAST_MONTHLY_SPAN = Span(10, "y"), Span(3, "y")
_MEAN_CORRELATIONS, _STEADY_SHARES = (0.2, 0.8), (0.05, 0.95)


@estimator("ensemble", citation="This project: docs/ensemble.md", uses=("daily", "factors"), history=str(_MONTHLY_SPAN))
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
    slow, assets = _slow_returns(window), window.returns.shape[1]
    everyone = np.ones(assets, bool)
    responsive = [(monthly, views.monthly_view(slow), everyone)] if monthly else []
    if daily:
        found, covered = _daily_views(window)
        responsive += [(daily * covered.mean() ** 2 / len(found), view, covered) for view in found]
    mean_correlation = (slow.standard.mean(axis=1) ** 2).mean()
    likeness = float(np.interp(mean_correlation, _MEAN_CORRELATIONS, _STEADY_SHARES))
    total = sum(share for share, _, _ in responsive)
    outlook = views.leverage_effect(slow) ** leverage
    blend: list[tuple[float, Covariance, Flags]] = [
        ((1 - likeness) * share / total, Rescaled(view, outlook[held]), held) for share, view, held in responsive
    ]
    if steady:
        blend.append((steady * likeness, views.steady_view(slow), everyone))
    if not blend:
        raise EstimationError("every view that this data can serve is switched off")

    # Averaging precision matrices, each divided by 1'P1, averages their GMV weights.
    precision = np.zeros((assets, assets))
    for share, view, held in blend:
        part = inverse(view.matrix())
        precision[np.s_[:] if held.all() else np.ix_(held, held)] += part * (share / part.sum())
    blended = inverse(precision)
    is_same = slow.returns is window.returns
    recent = slow.recent_sd if is_same else views.recent_volatility(moments.centred(window), window.per_year)
    return Dense(blended * np.median(recent**2 / blended.diagonal()))


def _slow_returns(window: Window) -> views.Slow:
    """A daily or weekly window turns to the monthly history, unless there is too little of it."""
    months = None if window.frequency == "monthly" else window.history("monthly", _MONTHLY_SPAN)
    if months is not None:
        months, per_year = mostly_listed(months), per_year_at(window, "monthly")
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
