"""A daily market whose volatilities and correlations change, and whose future covariance is known exactly.

r = B f + e. Each factor and each residual has a GARCH(1, 1) variance, and the loadings B drift around their means.
All their shocks are independent, so the expected covariance at any horizon has a closed form.
It is no estimator's own model.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR

_DAYS_A_YEAR = PERIODS_A_YEAR["daily"]
_MARKET_SD = 0.16  # a year, like all three
_OTHER_FACTOR_SD = 0.08
_TYPICAL_RESIDUAL_SD = 0.22
_RESIDUAL_SPREAD = 0.3  # the SD of the logarithm of residual SDs across assets
_BETA_SPREAD = 0.3  # of mean loadings on the market, around 1
_OTHER_LOADING_SPREAD = 0.7  # of those on other factors, around 0
_DRIFT_SD = 0.25  # of a loading around its mean
_DRIFT_KEPT = 0.5 ** (1 / _DAYS_A_YEAR)  # a day: a half-life of a year
_FACTOR_GARCH = (0.08, 0.90)  # the weights of the last square and the last variance, usual for an index
_RESIDUAL_GARCH = (0.04, 0.93)  # and for a stock
_DEGREES_OF_FREEDOM = 8  # of the Student's t shocks
_BURN_IN = 250  # days, for the variances to forget their start


@dataclass
class _Garch:
    """Independent series. `variance` is that of each one's next value."""

    long_run: Floats
    on_square: float
    on_variance: float
    variance: Floats

    @classmethod
    def at_rest(cls, annual_sd: Floats, weights: tuple[float, float]) -> Self:
        long_run = annual_sd**2 / _DAYS_A_YEAR
        return cls(long_run, *weights, variance=long_run)

    def step(self, rng: np.random.Generator) -> Floats:
        unit_variance = (_DEGREES_OF_FREEDOM - 2) / _DEGREES_OF_FREEDOM
        values = np.sqrt(self.variance * unit_variance) * rng.standard_t(_DEGREES_OF_FREEDOM, len(self.variance))
        on_long_run = 1 - self.on_square - self.on_variance
        self.variance = on_long_run * self.long_run + self.on_square * values**2 + self.on_variance * self.variance
        return values

    def expected(self, ahead: int) -> Floats:
        """The variances `ahead` days after the next."""
        return self.long_run + (self.on_square + self.on_variance) ** ahead * (self.variance - self.long_run)


class DynamicMarket:
    """Its state is what is known before the next day's returns."""

    def __init__(self, rng: np.random.Generator, assets: int, factors: int) -> None:
        factor_sd = np.append(_MARKET_SD, np.full(factors - 1, _OTHER_FACTOR_SD))
        residual_sd = _TYPICAL_RESIDUAL_SD * rng.lognormal(0, _RESIDUAL_SPREAD, assets)
        self._factors = _Garch.at_rest(factor_sd, _FACTOR_GARCH)
        self._residuals = _Garch.at_rest(residual_sd, _RESIDUAL_GARCH)
        betas = rng.normal(1, _BETA_SPREAD, assets)
        self._mean_loadings = np.column_stack([betas, rng.normal(0, _OTHER_LOADING_SPREAD, (assets, factors - 1))])
        self._drift = rng.normal(0, _DRIFT_SD, (assets, factors))

    def step(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The next day's (J,) returns and (d,) factors."""
        factors = self._factors.step(rng)
        returns = (self._mean_loadings + self._drift) @ factors + self._residuals.step(rng)
        shocks = rng.normal(0, _DRIFT_SD * np.sqrt(1 - _DRIFT_KEPT**2), self._drift.shape)
        self._drift = _DRIFT_KEPT * self._drift + shocks
        return returns, factors

    def covariance(self, days: int) -> Floats:
        """(J, J), of one day's returns, on average over the next `days`."""
        roots = []
        own = np.zeros(len(self._drift))
        for ahead in range(days):
            kept = _DRIFT_KEPT**ahead
            factor_variances = self._factors.expected(ahead)
            roots.append((self._mean_loadings + kept * self._drift) * np.sqrt(factor_variances))
            unknown_drift = _DRIFT_SD**2 * (1 - kept**2)
            own += self._residuals.expected(ahead) + unknown_drift * factor_variances.sum()
        root = np.hstack(roots)
        return (root @ root.T + np.diag(own)) / days


def dynamic(rng: np.random.Generator, n: int, assets: int, factors: int) -> tuple[Floats, Floats, Floats]:
    """(n, J) daily returns, the (J, J) covariance of a day of the month that follows, and the (n, d) factors."""
    market = DynamicMarket(rng, assets, factors)
    days = [market.step(rng) for _ in range(_BURN_IN + n)]
    returns, observed = zip(*days[_BURN_IN:], strict=True)
    return np.array(returns), market.covariance(MONTH.whole_periods(_DAYS_A_YEAR)), np.array(observed)
