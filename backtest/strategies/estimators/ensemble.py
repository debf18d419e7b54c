import numpy as np

from backtest.core.arrays import Flags
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, Dense, Rescaled, inverse
from backtest.strategies.numerics import views
from backtest.strategies.parameters import NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_LEAST_MONTHS = 13


@estimator("ensemble", citation="This project: docs/ensemble.md", uses=("daily", "factors"))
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
    centred = window.centred
    months, assets = centred.shape
    if months < _LEAST_MONTHS:
        raise EstimationError(f"it needs a --window of at least {_LEAST_MONTHS} months")
    everyone = np.ones(assets, bool)
    responsive = [(monthly, views.monthly_view(centred, window.factors), everyone)] if monthly else []
    if daily and window.daily is not None and (covered := views.covered_by_daily(window.daily)).sum() > 1:
        found = views.daily_views(window.daily[-views.DAILY_DAYS :, covered])
        responsive += [(daily * covered.mean() ** 2 / len(found), view, covered) for view in found]
    mean_correlation = ((centred / centred.std(axis=0)).mean(axis=1) ** 2).mean()
    likeness = float(np.interp(mean_correlation, (0.2, 0.8), (0.05, 0.95)))
    total = sum(share for share, _, _ in responsive)
    outlook = views.leverage_effect(window.returns) ** leverage
    blend: list[tuple[float, Covariance, Flags]] = [
        ((1 - likeness) * share / total, Rescaled(view, outlook[held]), held) for share, view, held in responsive
    ]
    if steady:
        blend.append((steady * likeness, views.steady_view(centred), everyone))
    if not blend:
        raise EstimationError("every view that this data can serve is switched off")

    # Averaging precision matrices, each divided by 1'P1, averages their GMV weights.
    precision = np.zeros((assets, assets))
    for share, view, held in blend:
        part = inverse(view.matrix())
        precision[np.s_[:] if held.all() else np.ix_(held, held)] += part * (share / part.sum())
    blended = inverse(precision)
    recent = views.recent_volatility(centred, views.MONTHLY_VOLATILITY_HALF_LIVES)
    return Dense(blended * np.median(recent**2 / blended.diagonal()))
