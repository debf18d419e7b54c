"""The three views of risk, each a covariance, that `ensemble` blends. docs/estimators/dynamic.md explains them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.spans import YEAR, Span
from backtest.strategies.covariance import Covariance, Dense, Rescaled
from backtest.strategies.numerics.columns import decay, sums_of_squares
from backtest.strategies.numerics.completion import completed
from backtest.strategies.numerics.repair import blend_with_diagonal, lift_needed
from backtest.strategies.numerics.shrinkage import analytical, shrink_around_market


class Horizon(NamedTuple):
    """Lengths in days. Returns are summed over overlapping runs of `_sum` days, and weighted with the half-lives."""

    correlation_sum: int
    correlation_half_life: int
    volatility_sum: int
    volatility_half_lives: tuple[int, int]


# These values were tuned together, as docs/estimators/dynamic.md says.
MARKET_KEPT = 0.75  # betas revert toward their mean, so a hedge is worth less than it looked
LEVERAGE_EFFECT = 0.07  # log volatility per standard deviation of last year's return
MONTHLY_HALF_LIFE = Span(48, "m")
MONTHLY_VOLATILITY_HALF_LIVES = (Span(6, "m"), Span(24, "m"))
FACTOR_PULL = 0.25  # of the way from the assets' mean return to its fit on the factors
RESIDUAL_FLOOR = 0.5  # the least eigenvalue of the residual correlations
STEADY_HALF_LIFE = Span(90, "m")
STEADY_TILT = 0.25  # of the way from long-run to recent volatility, in logarithms
CALM = 0.5  # the larger, the less a turbulent period is damped
STEADY_CALM = 3.0
DAILY_SPAN = Span(1260, "d")
DAILY_HORIZONS = (Horizon(10, 300, 5, (30, 250)), Horizon(3, 150, 1, (20, 120)))
DAILY_RESIDUAL_KEPT = 0.4  # of each residual correlation
_STANDARDISING_HALF_LIFE = Span(30, "d")
_CLIP = 4.0  # standard deviations

# An asset is in the daily views if it has returns on most of the recent days.
_COVERAGE_SPAN = Span(250, "d")
_LEAST_DAILY_SPAN = Span(60, "d")
_LEAST_AGE = Span(20, "d")
_LEAST_COVERAGE = 0.8

_THRESHOLD = 0.5  # POET's usual constant
_LEAST_RESIDUAL = 1e-4  # of the variance of an asset that is the market itself
_MOST_LAG = 2.5  # standard deviations


def recent_volatility(
    returns: Floats, per_year: float, half_lives: Sequence[Span] = MONTHLY_VOLATILITY_HALF_LIVES
) -> Floats:
    """(J,) SDs of one row of (n, J) returns: the geometric mean of a fast and a slow exponential estimate.

    Exact zeros are halts, and are skipped.
    """
    weights = np.array([decay(len(returns), half_life.periods(per_year)) for half_life in half_lives])
    variances = (weights @ returns**2) / (weights @ (returns != 0))
    return variances.prod(axis=0) ** 0.25  # a root for the mean of two, and a root for the SD


class Slow(NamedTuple):
    """The (n, J) returns behind the monthly and steady views, with what both need of them."""

    returns: Floats
    per_year: float
    factors: Floats | None
    standard: Floats  # the returns centred, over `sd`
    sd: Floats  # (J,) of one period, over all n
    recent_sd: Floats  # (J,) from `recent_volatility`

    @classmethod
    def of(cls, returns: Floats, per_year: float, factors: Floats | None) -> "Slow":
        centred = returns - returns.mean(axis=0)
        sd = np.sqrt(sums_of_squares(centred) / len(centred))
        return cls(returns, per_year, factors, centred / sd, sd, recent_volatility(centred, per_year))


def leverage_effect(slow: Slow) -> Floats:
    """(J,) factors on volatility: assets that lagged the others over the last year grow riskier."""
    last = slow.returns[-YEAR.whole_periods(slow.per_year) :]
    year = last.sum(axis=0) / (np.sqrt(len(last)) * slow.sd)
    return np.exp(-LEVERAGE_EFFECT * np.clip(year - year.mean(), -_MOST_LAG, _MOST_LAG))


def calming(standard: Floats, half_life: float, calm: float) -> Callable[[Floats], Floats]:
    """A function that centres and weights rows, so that turbulent periods count for less and recent ones for more.

    Turbulence is read from the (n, J) `standard` returns. `half_life` is in rows.
    """
    turbulence = (standard**2).mean(axis=1, keepdims=True)
    damping = (turbulence + calm * turbulence.mean()) ** -0.5
    recency = np.sqrt(decay(len(standard), half_life))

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
    np.fill_diagonal(residual, np.maximum(residual.diagonal(), _LEAST_RESIDUAL))
    return loadings, residual


def _recombined(loadings: Floats, residual: Floats, volatility: Floats) -> Covariance:
    return Rescaled(Dense(MARKET_KEPT * np.outer(loadings, loadings) + residual), volatility)


def monthly_view(slow: Slow) -> Covariance:
    """A weakened market factor, soft-thresholded residual correlations, and recent volatilities."""
    standard = slow.standard
    factors = slow.factors
    half_life = MONTHLY_HALF_LIFE.periods(slow.per_year)
    periods, assets = standard.shape
    weigh = calming(standard, half_life, CALM)
    weighted_factors = None if factors is None else weigh(factors - factors.mean(axis=0))
    loadings, residual = _market_and_residual(weigh(standard), weighted_factors)
    weights = decay(periods, half_life)
    scale = np.sqrt(residual.diagonal())
    poet_rate = np.sqrt(np.log(assets) * (weights @ weights)) + assets**-0.5
    cut = _THRESHOLD * poet_rate * np.outer(scale, scale)
    np.fill_diagonal(cut, 0)
    sparse = residual - np.clip(residual, -cut, cut)
    sparse = blend_with_diagonal(sparse, lift_needed(sparse, RESIDUAL_FLOOR).blend)
    return _recombined(loadings, sparse, slow.recent_sd)


def steady_view(slow: Slow) -> Covariance:
    """SF-NL-LW on calmed returns. It keeps the fine structure that close substitutes have."""
    weighted = calming(slow.standard, STEADY_HALF_LIFE.periods(slow.per_year), STEADY_CALM)(slow.standard)
    tilted_sd = slow.sd * (slow.recent_sd / slow.sd) ** STEADY_TILT
    return shrink_around_market((weighted - weighted.mean(axis=0)) * tilted_sd, analytical)


def covered_by_daily(daily: Floats, per_year: float) -> Flags:
    """(J,) assets with a return on most days of the last year, or since they were listed, and not mostly stale ones."""
    year = daily[-_COVERAGE_SPAN.whole_periods(per_year) :]
    if len(year) < _LEAST_DAILY_SPAN.periods(per_year):
        return np.zeros(daily.shape[1], bool)
    age = len(daily) - _first_known_rows(daily)
    listed = np.clip(age, _LEAST_AGE.periods(per_year), len(year))
    least = _LEAST_COVERAGE * listed
    known_days = np.isfinite(year).sum(axis=0)
    moving_days = (np.abs(year) > 0).sum(axis=0)
    return (known_days >= least) & (moving_days >= least / 2)


def daily_views(daily: Floats, per_year: float) -> list[Covariance]:
    """One for each horizon, from (days, J) returns that may hold NaN.

    They use overlapping sums of days, which catch the lead and lag that single days miss.
    """
    from backtest.strategies.numerics.kernels.volatility import standardised

    returns = np.ascontiguousarray(np.nan_to_num(daily))
    standard = standardised(returns, _STANDARDISING_HALF_LIFE.periods(per_year), _CLIP)
    is_before_listing = np.arange(len(daily))[:, None] < _first_known_rows(daily)
    standard[is_before_listing] = np.nan
    standard = completed(standard)
    views = []
    for horizon in DAILY_HORIZONS:
        sums = _sums(standard, _days(horizon.correlation_sum).whole_periods(per_year))
        weigh = calming(sums, _days(horizon.correlation_half_life).periods(per_year), CALM)
        loadings, residual = _market_and_residual(weigh(sums))
        sums = _sums(returns, _days(horizon.volatility_sum).whole_periods(per_year))
        volatility = recent_volatility(sums, per_year, [_days(days) for days in horizon.volatility_half_lives])
        views.append(_recombined(loadings, blend_with_diagonal(residual, 1 - DAILY_RESIDUAL_KEPT), volatility))
    return views


def _first_known_rows(daily: Floats) -> Ints:
    return np.isnan(daily).argmin(axis=0)


def _days(count: int) -> Span:
    return Span(count, "d")


def _sums(returns: Floats, periods: int) -> Floats:
    """Over each overlapping run of so many rows, from the second row on."""
    totals = np.cumsum(returns, axis=0)
    return totals[periods:] - totals[:-periods]
