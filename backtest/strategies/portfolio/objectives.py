"""Objectives. Each ends as the least (w - v)'S(w - v) plus trading penalties, for its own v and limits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.risk import equal_risk, minimum_variance
from backtest.strategies.portfolio.solver.qp import Problem
from backtest.strategies.portfolio.solver.region import ROUNDING, InfeasibleError, Region

TOP_FRACTION = 5  # mean-variance aims at the mean signal of the best fifth
_DOUBLINGS = 14  # to thousands of times the least risk
_MOST_STEPS, _SETTLED, _SQUEEZED = 500, 1e-10, 5e-4


@dataclass
class Choice:
    """One date's decision. Weights are those of the screen's groups, and `penalty` is set only with `held`."""

    covariance: Covariance
    facts: Facts
    region: Region
    signal: str | None
    warm: Floats | None
    held: Floats | None
    penalty: Floats | None

    def __post_init__(self) -> None:
        # This also refuses a matrix that is not positive definite, whatever the objective.
        self.least_risky, _ = minimum_variance(self.covariance, len(self.region.lower))

    @cached_property
    def matrix(self) -> Floats:
        return self.covariance.matrix()

    def settles_for(self, ideal: Floats, region: Region) -> bool:
        return self.penalty is None and region.contains(ideal)

    def solve(self, region: Region, pull: Floats | None = None, start: Floats | None = None) -> Floats:
        """The least w'Sw - 2 pull'w plus the penalty."""
        linear = np.zeros(len(region.lower)) if pull is None else -2 * pull
        problem = Problem(self.matrix, linear, region, self.held, self.penalty)
        return problem.solve(self.warm if start is None else start)

    def track(self, target: Floats) -> Floats:
        """The least tracking variance from `target`, plus the penalty."""
        if self.settles_for(target, self.region):
            return target
        return self.solve(self.region, self.matrix @ target, target if self.warm is None else None)


def variance(choice: Choice) -> Floats:
    is_done = choice.settles_for(choice.least_risky, choice.region)
    return choice.least_risky if is_done else choice.solve(choice.region)


def mean_variance(choice: Choice) -> Floats:
    """The least variance with w'm = b (Engle, Ledoit and Wolf 2019), or with w'm as near to b as the limits allow."""
    facts, region = choice.facts, choice.region
    assert choice.signal
    signal = facts.numbers(choice.signal, facts.visible | (region.pinned != 0))
    ranked = np.sort(signal[facts.visible])
    target = float(ranked[-max(1, len(ranked) // TOP_FRACTION) :].mean())
    by_group = facts.screen.combine(signal)
    if np.ptp(by_group) <= ROUNDING * np.abs(by_group).max():
        return variance(choice)

    aimed = region.with_exposures([(signal, target, target)])
    # From the GMV portfolio, the cheapest way to more signal is this position, which sums to 0.
    tilt = choice.covariance.solve(by_group - by_group @ choice.least_risky)
    ideal = choice.least_risky + tilt * (target - by_group @ choice.least_risky) / (by_group @ tilt)
    if choice.settles_for(ideal, aimed):
        return ideal
    with suppress(InfeasibleError):
        return choice.solve(aimed)
    is_too_low = signal @ region.spread(region.corner(choice.matrix.diagonal())) < target
    closest = region.extreme(by_group if is_too_low else -by_group)
    assert closest is not None  # or the target would be within reach
    reach = float(signal @ region.spread(closest))
    return choice.solve(region.with_exposures([(signal, reach, reach)]), start=closest)


def tracking_error(choice: Choice) -> Floats:
    facts = choice.facts
    caps = facts.numbers("mcap", facts.visible)
    facts.refuse(facts.visible & (caps <= 0), "an mcap that is not positive")
    return choice.track(facts.screen.gather(caps) / caps.sum() * choice.region.total)


def risk_parity(choice: Choice) -> Floats:
    """Equal risk shares, which have the most geometric mean weight per unit of SD. Limits keep that criterion."""
    best = equal_risk(choice.matrix)
    if not choice.region.contains(best):
        best = _most_balanced(choice.matrix, choice.region, best)
    return best if choice.penalty is None else choice.track(best)


def _most_balanced(matrix: Floats, region: Region, parity: Floats) -> Floats:
    """Newton steps on w'Sw - 2k sum(log w), where k follows w'Sw / J. Each step is a QP over the region."""
    weights = around = parity
    for _ in range(_MOST_STEPS):
        holdable = region.upper > 0
        curvature = holdable * (weights @ matrix @ weights) / holdable.sum() / around**2
        weights = Problem(matrix + np.diag(curvature), -4 * curvature * around, region).solve(weights)
        if np.abs(weights - around)[holdable].max() < _SETTLED:
            return weights
        around = np.where(holdable, np.maximum(weights, around / 10), around)
        # The logarithm lifts any weight that can rise, so one that stays at 0 is shut out by the limits.
        shut_out = (weights < _SETTLED) & (around < _SQUEEZED * parity) & (region.lower == 0)
        region = replace(region, upper=np.where(shut_out, 0.0, region.upper))
    raise EstimationError("its covariance is too close to singular for risk parity under these limits")


def diversification(choice: Choice) -> Floats:
    """The most w's / sqrt(w'Sw) within the limits, for volatilities s.

    Those weights also have the least w'Sw - 2t s'w, at the one t that equals their w'Sw / s'w. The penalty is added
    to that form.
    """
    matrix, region = choice.matrix, choice.region
    volatilities = np.sqrt(matrix.diagonal())
    direction = choice.covariance.solve(volatilities)
    if direction.sum() > 0 and region.contains(best := direction / direction.sum()):
        tilt = 1 / direction.sum()
    else:
        best, tilt = _most_diversified(replace(choice, held=None, penalty=None), volatilities)
    return best if choice.penalty is None else choice.solve(region, tilt * volatilities)


def _most_diversified(choice: Choice, volatilities: Floats) -> tuple[Floats, float]:
    from scipy.optimize import brentq

    @cache
    def weights_at(tilt: float) -> Floats:
        choice.warm = choice.solve(choice.region, tilt * volatilities)
        return choice.warm

    def excess(tilt: float) -> float:
        """Piecewise linear, and positive below its one root."""
        weights = weights_at(tilt)
        return float(weights @ choice.matrix @ weights - tilt * volatilities @ weights)

    low, high = 0.0, float(np.sqrt(choice.least_risky @ choice.matrix @ choice.least_risky)) / 2
    for _ in range(_DOUBLINGS):
        if excess(high) <= 0:
            tilt = brentq(excess, low, high, xtol=ROUNDING * high)
            return weights_at(tilt), tilt
        low, high = high, 2 * high
    raise EstimationError(
        "its diversification ratio has no maximum among weights that sum to 1. "
        "Bound the positions with --long-only, --gross or --max-weight"
    )


OBJECTIVES: dict[str, Callable[[Choice], Floats]] = {
    "variance": variance,
    "mean-variance": mean_variance,
    "tracking-error": tracking_error,
    "risk-parity": risk_parity,
    "diversification": diversification,
}
