"""Tracking error against a benchmark that has members which cannot be held.

Their return is split in two: that of a position in the assets that can be held, and a rest that is independent of
those. So the tracking variance of w is (w - v)'S(w - v) + floor. Here v is the benchmark's own weights plus that
position, and the floor is the variance of the rest, which no portfolio can remove.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.one_factor import OneFactor, centred
from backtest.strategies.screens.screen import Screen

_FEW_MISSING = 0.1  # of the window, as holidays and short halts leave
# Of the tracking error. With a left-out SD below this, the forecast was within 2.5% of that of `risk` on US stocks.
_MOST_LEFT_OUT = 0.25
_UNSEEN_SD = 0.001  # the error is about a tenth of the left-out SD, and so the last digit printed


class Replica(NamedTuple):
    """The (J,) weights v that follow the benchmark best, whatever they sum to, and the annual variance that is left.

    `least_reliable` is as in `OutsideRisk`.
    """

    weights: Floats
    floor: float = 0.0
    least_reliable: float = 0.0


@dataclass(frozen=True)
class OutsideRisk:
    """What the window's returns say of the members that cannot be held. Variances are for a year.

    Attributes:
        beta: of the members outside the universe, summed with their weights, on the universe's mean return.
        variance, covariances: of the residual of that sum, and (J,) with each asset of the universe.
        betas, variances: (J,) each asset's own beta and residual variance, for when a screen hides it.
        left_out_sd: the residual SD of the members that are old enough to have been in the universe.
    """

    beta: float
    variance: float
    covariances: Floats
    betas: Floats
    variances: Floats
    left_out_sd: float

    @classmethod
    def fit(cls, universe: Floats, outside: Floats, weights: Floats, per_year: float) -> Self:
        """From (n, J) and (n, K) excess returns, NaN where missing, and the (K,) weights of the latter."""
        has_market = np.isfinite(universe).any(axis=1)
        universe = universe[has_market]
        returns = np.hstack([universe, outside[has_market]])
        is_inside = np.arange(returns.shape[1]) < universe.shape[1]
        model = OneFactor.fit(returns, np.nanmean(universe, axis=1), is_inside)
        residuals = model.residuals[:, ~is_inside]
        residual = residuals @ weights
        freedom = max(len(returns) - 1, 1)
        # A young member's variance in the periods that it lacks is taken as independent of all else.
        unseen = np.maximum(model.variances[~is_inside] - (residuals**2).sum(axis=0) / freedom, 0)
        is_missing = np.isnan(returns[:, ~is_inside])
        is_old = ~is_missing[0] & (is_missing.mean(axis=0) <= _FEW_MISSING)
        left_out = residuals @ (weights * is_old)
        return cls(
            beta=float(weights @ model.betas[~is_inside]),
            variance=per_year * float(residual @ residual / freedom + weights**2 @ unseen),
            covariances=per_year * residual @ centred(universe) / freedom,
            betas=model.betas[is_inside],
            variances=per_year * model.variances[is_inside],
            left_out_sd=float(np.sqrt(per_year * left_out @ left_out / freedom)),
        )

    @property
    def least_reliable(self) -> float:
        """Below this tracking error, too much of it comes from members that the estimator could have forecast."""
        return self.left_out_sd / _MOST_LEFT_OUT if self.left_out_sd > _UNSEEN_SD else 0.0

    def replica(self, given: Floats, screen: Screen, covariance: Covariance, per_year: float) -> Replica:
        """For the benchmark's (J,) weights in the universe, and a forecast for one of `per_year` periods a year."""
        is_visible = screen.group >= 0
        hidden = given * ~is_visible
        market = is_visible / is_visible.sum()
        weights = given * is_visible + (self.beta + hidden @ self.betas) * market
        floor = float(hidden**2 @ self.variances)
        if not self.variance:
            return Replica(weights, floor)
        covariances = screen.combine(self.covariances)
        hedge = covariance.solve(covariances) / per_year
        explained = float(hedge @ covariances)
        if explained > self.variance:  # the forecast and the window disagree, and no correlation can be above 1
            hedge *= np.sqrt(self.variance / explained)
            explained = self.variance
        return Replica(weights + screen.spread(hedge), floor + self.variance - explained, self.least_reliable)
