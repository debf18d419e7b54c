"""The three views of risk that `ensemble` blends. docs/ensemble.md explains each, and how it was tuned."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.strategies.covariance import Covariance, Dense, Rescaled
from backtest.strategies.numerics.repair import blend_needed, blend_with_diagonal
from backtest.strategies.numerics.shrinkage import analytical, shrink_around_market


class Horizon(NamedTuple):
    """Lengths in days."""

    correlation_sum: int
    correlation_half_life: float
    volatility_sum: int
    volatility_half_lives: tuple[float, float]


MARKET_KEPT = 0.75  # betas revert toward their mean, so a hedge is worth less than it looked
LEVERAGE_EFFECT = 0.07  # log volatility per standard deviation of last year's return
MONTHLY_HALF_LIFE = 48
MONTHLY_VOLATILITY_HALF_LIVES = (6, 24)
FACTOR_PULL = 0.25
RESIDUAL_FLOOR = 0.5
STEADY_HALF_LIFE = 90
STEADY_TILT = 0.25
CALM, STEADY_CALM = 0.5, 3.0  # the larger, the less a turbulent period is damped
DAILY_DAYS = 1260
DAILY_HORIZONS = (Horizon(10, 300, 5, (30, 250)), Horizon(3, 150, 1, (20, 120)))
DAILY_RESIDUAL_KEPT = 0.4
_LEAST_DAYS = 200  # of the last 250


def decay(length: int, half_life: float) -> Floats:
    """Weights that sum to one, oldest first."""
    weights = 0.5 ** (np.arange(length)[::-1] / half_life)
    return weights / weights.sum()


def recent_volatility(returns: Floats, half_lives: tuple[float, float]) -> Floats:
    """The geometric mean of a fast and a slow exponential estimate. Exact zeros are halts, and are skipped."""
    weights = np.array([decay(len(returns), half_life) for half_life in half_lives])
    variances = (weights @ returns**2) / (weights @ (returns != 0))
    return variances.prod(axis=0) ** 0.25


def leverage_effect(returns: Floats) -> Floats:
    """A factor on volatility: assets that lagged the others over the last year grow riskier."""
    year = returns[-12:].sum(axis=0) / (np.sqrt(12) * returns.std(axis=0))
    return np.exp(-LEVERAGE_EFFECT * np.clip(year - year.mean(), -2.5, 2.5))


def calming(standard: Floats, half_life: float, calm: float) -> Callable[[Floats], Floats]:
    """Centres and weights rows so that turbulent periods count for less, and recent ones for more."""
    turbulence = (standard**2).mean(axis=1, keepdims=True)
    damping, recency = (turbulence + calm * turbulence.mean()) ** -0.5, np.sqrt(decay(len(standard), half_life))

    def weigh(series: Floats) -> Floats:
        damped = series * damping
        return (damped - damped.mean(axis=0)) * recency[:, None]

    return weigh


def _market_and_residual(weighted: Floats, factors: Floats | None = None) -> tuple[Floats, Floats]:
    """Each asset's correlation with the equal-weighted market, and the rest of the correlation matrix."""
    unit = weighted / np.linalg.norm(weighted, axis=0)
    market = unit.sum(axis=1)
    if factors is not None:  # the mean of a few assets holds their own noise too, and the factors do not
        market += FACTOR_PULL * (factors @ np.linalg.lstsq(factors, market)[0] - market)
    loadings = unit.T @ market / np.linalg.norm(market)
    residual = unit.T @ unit - np.outer(loadings, loadings)
    np.fill_diagonal(residual, np.maximum(residual.diagonal(), 1e-4))
    return loadings, residual


def _recombined(loadings: Floats, residual: Floats, volatility: Floats) -> Covariance:
    return Rescaled(Dense(MARKET_KEPT * np.outer(loadings, loadings) + residual), volatility)


def monthly_view(centred: Floats, factors: Floats | None) -> Covariance:
    """A weakened market factor, soft-thresholded residual correlations, and recent volatilities."""
    months, assets = centred.shape
    standard = centred / centred.std(axis=0)
    weigh = calming(standard, MONTHLY_HALF_LIFE, CALM)
    weighted_factors = None if factors is None else weigh(factors - factors.mean(axis=0))
    loadings, residual = _market_and_residual(weigh(standard), weighted_factors)
    weights, scale = decay(months, MONTHLY_HALF_LIFE), np.sqrt(residual.diagonal())
    cut = 0.5 * (np.sqrt(np.log(assets) * (weights @ weights)) + assets**-0.5) * np.outer(scale, scale)
    np.fill_diagonal(cut, 0)
    sparse = residual - np.clip(residual, -cut, cut)
    sparse = blend_with_diagonal(sparse, blend_needed(sparse, RESIDUAL_FLOOR))
    return _recombined(loadings, sparse, recent_volatility(centred, MONTHLY_VOLATILITY_HALF_LIVES))


def steady_view(centred: Floats) -> Covariance:
    """SF-NL-LW on calmed months. It keeps the fine structure that close substitutes have."""
    sd = centred.std(axis=0)
    weighted = calming(centred / sd, STEADY_HALF_LIFE, STEADY_CALM)(centred / sd)
    tilt = (recent_volatility(centred, MONTHLY_VOLATILITY_HALF_LIVES) / sd) ** STEADY_TILT
    return shrink_around_market((weighted - weighted.mean(axis=0)) * sd * tilt, analytical)


def covered_by_daily(daily: Floats) -> Flags:
    """Assets with a return on most days of the last year, and not mostly stale ones."""
    year = daily[-250:]
    return (np.isfinite(year).sum(axis=0) >= _LEAST_DAYS) & ((np.abs(year) > 0).sum(axis=0) >= _LEAST_DAYS / 2)


def daily_views(daily: Floats) -> list[Covariance]:
    """Correlations of overlapping sums of days, which catch the lead and lag that single days miss."""
    from backtest.strategies.numerics.kernels.volatility import standardised

    returns = np.ascontiguousarray(np.nan_to_num(daily[-DAILY_DAYS:]))
    standard, views = standardised(returns, half_life=30.0, clip=4.0), []
    for horizon in DAILY_HORIZONS:
        sums = _sums(standard, horizon.correlation_sum)
        loadings, residual = _market_and_residual(calming(sums, horizon.correlation_half_life, CALM)(sums))
        volatility = recent_volatility(_sums(returns, horizon.volatility_sum), horizon.volatility_half_lives)
        views.append(_recombined(loadings, blend_with_diagonal(residual, 1 - DAILY_RESIDUAL_KEPT), volatility))
    return views


def _sums(returns: Floats, days: int) -> Floats:
    totals = np.cumsum(returns, axis=0)
    return totals[days:] - totals[:-days]
