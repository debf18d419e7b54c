"""Objectives. Each ends as the least (w - v)'S(w - v) plus trading penalties, for its own v and limits.

Weights here are (G,), over the screen's groups, and meet the convex limits.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.risk import equal_risk
from backtest.strategies.portfolio.solver.linear import corner, extreme
from backtest.strategies.portfolio.solver.problem import Problem, closest_to_benchmark, crossing, least_overshoot
from backtest.strategies.portfolio.solver.region import ROUNDING, Exposure, InfeasibleError, Region

TOP_FRACTION = 5  # mean-variance aims at the mean signal of the best fifth
_DOUBLINGS = 14  # to thousands of times the least risk
_MOST_STEPS = 500  # of risk parity under limits, which usually takes ten
_SETTLED = 1e-10  # a step that moves no weight further is the last
_MOST_SHRINKAGE = 10  # in one step, of the point that the logarithm is expanded around
_SQUEEZED = 5e-4  # of its weight at parity: four such steps in a row
_NEAREST_TO_ZERO = 1e-4  # of that weight too. Any nearer, the logarithm's curvature swamps the covariance


class Optimum(NamedTuple):
    """Weights, and the pull in the problem that they solve: the least w'Sw - 2 pull'w plus penalties in `region`."""

    weights: Floats
    pull: Floats
    region: Region


@dataclass(frozen=True)
class Choice:
    """One date's decision. Arrays are (G,), and `penalty` is set only with `held`.

    Attributes:
        least_risky: the minimum-variance portfolio without limits, which sums to 1.
        warm: weights near the answer, which only save time.
    """

    facts: Facts
    region: Region
    least_risky: Floats
    signal: str | None
    warm: Floats | None
    held: Floats | None
    penalty: Floats | None

    @property
    def covariance(self) -> Covariance:
        assert self.facts.covariance
        return self.facts.covariance

    def problem(self, region: Region, pull: Floats) -> Problem:
        return Problem(self.facts.matrix, -2 * pull, region, self.held, self.penalty)

    def optimum(self, region: Region, pull: Floats, ideal: Floats | None, start: Floats | None = None) -> Optimum:
        """`ideal` is the optimum without limits or penalties, if that is known."""
        if ideal is not None and self.penalty is None and region.contains(ideal):
            return Optimum(ideal, pull, region)
        return Optimum(self.problem(region, pull).solve(self.warm if start is None else start), pull, region)

    def track(self, target: Floats) -> Optimum:
        """The least tracking variance from `target`, plus the penalty."""
        return self.optimum(self.region, self.facts.matrix @ target, target, target if self.warm is None else None)


def variance(choice: Choice) -> Optimum:
    no_pull = np.zeros(len(choice.least_risky))
    return choice.optimum(choice.region, no_pull, choice.least_risky * choice.region.invested)


def mean_variance(choice: Choice) -> Optimum:
    """The least variance with w'm = b (Engle, Ledoit and Wolf 2019), or with w'm as near to b as the limits allow."""
    facts = choice.facts
    region = choice.region
    assert choice.signal
    signal = facts.numbers(choice.signal, facts.visible | (region.pinned != 0))
    ranked = np.sort(signal[facts.visible])
    target = float(ranked[-max(1, len(ranked) // TOP_FRACTION) :].mean()) * region.invested
    by_group = facts.screen.combine(signal)
    if np.ptp(by_group) <= ROUNDING * np.abs(by_group).max():
        return variance(choice)

    def aimed_at(level: float) -> Region:
        return region.with_exposures([Exposure(signal, level, level)])

    def signal_of(weights: Floats) -> float:
        return float(signal @ region.spread(weights))

    # From the GMV portfolio, the cheapest way to more signal is this position, which sums to 0.
    tilt = choice.covariance.solve(by_group - by_group @ choice.least_risky)
    least_risky = choice.least_risky * region.invested
    ideal = least_risky + tilt * (target - by_group @ least_risky) / (by_group @ tilt)
    no_pull = np.zeros(len(by_group))
    with suppress(InfeasibleError):
        return choice.optimum(aimed_at(target), no_pull, ideal)

    allowed = closest_to_benchmark(region) if region.tracking else corner(region, facts.matrix.diagonal())
    if region.tracking and not region.tracking.allows(allowed):
        raise InfeasibleError
    start = signal_of(allowed)
    farthest = extreme(region, by_group if start < target else -by_group)
    reach = target if farthest is None else float(np.median([start, target, signal_of(farthest)]))
    if region.tracking and least_overshoot(aimed_at(reach)) > 0:
        # Only one portfolio has the most signal that the cap on tracking error allows.
        edge = aimed_at(crossing(lambda level: least_overshoot(aimed_at(level)), inside=start, outside=reach))
        return Optimum(closest_to_benchmark(edge), no_pull, edge)
    return choice.optimum(aimed_at(reach), no_pull, None, start=farthest)


def tracking_error(choice: Choice) -> Optimum:
    return choice.track(choice.facts.screen.gather(choice.facts.replica.weights) * choice.region.total)


def risk_parity(choice: Choice) -> Optimum:
    """Equal risk shares, which have the most geometric mean weight per unit of SD. Limits keep that criterion."""
    matrix = choice.facts.matrix
    best = equal_risk(matrix) * choice.region.invested
    if not choice.region.contains(best):
        best = _most_balanced(matrix, choice.region, best)
    return Optimum(best, matrix @ best, choice.region) if choice.penalty is None else choice.track(best)


def _most_balanced(matrix: Floats, region: Region, parity: Floats) -> Floats:
    """Newton steps on w'Sw - 2k sum(log w), where k follows w'Sw / J. Each step is a QP over the region."""
    weights = parity
    around = parity
    for _ in range(_MOST_STEPS):
        holdable = region.upper > 0
        curvature = holdable * (weights @ matrix @ weights) / holdable.sum() / around**2
        weights = Problem(matrix + np.diag(curvature), -4 * curvature * around, region).solve(weights)
        lifted = np.maximum(weights, _NEAREST_TO_ZERO * parity)
        if np.abs(lifted - around)[holdable].max() < _SETTLED:
            return weights
        around = np.where(holdable, np.maximum(lifted, around / _MOST_SHRINKAGE), around)
        # The logarithm lifts any weight that can rise, so one that stays at 0 is shut out by the limits.
        shut_out = (weights < _SETTLED) & (around < _SQUEEZED * parity) & (region.lower == 0)
        region = replace(region, upper=np.where(shut_out, 0.0, region.upper))
    raise EstimationError("its covariance is too close to singular for risk parity under these limits")


def diversification(choice: Choice) -> Optimum:
    """The most w's / sqrt(w'Sw) within the limits, for volatilities s.

    Those weights also have the least w'Sw - 2t s'w, at the one t that equals their w'Sw / s'w. The penalty is added
    to that form.
    """
    region = choice.region
    volatilities = np.sqrt(choice.facts.matrix.diagonal())
    direction = choice.covariance.solve(volatilities)
    tilt = region.invested / direction.sum() if direction.sum() > 0 else 0.0
    best = tilt * direction
    if not region.contains(best):
        best, tilt = _most_diversified(choice, volatilities)
    if choice.penalty is None:
        return Optimum(best, tilt * volatilities, region)
    return choice.optimum(region, tilt * volatilities, None)


def _most_diversified(choice: Choice, volatilities: Floats) -> tuple[Floats, float]:
    """The weights and their t, without penalties."""
    from scipy.optimize import brentq

    matrix = choice.facts.matrix
    latest = choice.warm

    @cache
    def weights_at(tilt: float) -> Floats:
        nonlocal latest
        latest = Problem(matrix, -2 * tilt * volatilities, choice.region).solve(latest)
        return latest

    def excess(tilt: float) -> float:
        """Positive below its one root."""
        weights = weights_at(tilt)
        return float(weights @ matrix @ weights - tilt * volatilities @ weights)

    low = 0.0
    high = float(np.sqrt(choice.least_risky @ matrix @ choice.least_risky)) / 2
    for _ in range(_DOUBLINGS):
        if excess(high) <= 0:
            tilt = brentq(excess, low, high, xtol=ROUNDING * high)
            return weights_at(tilt), tilt
        low = high
        high *= 2
    raise EstimationError(
        "its diversification ratio has no maximum among weights that sum to 1. "
        "Bound the positions with --long-only, --gross or --max-weight"
    )


Objective = Callable[[Choice], Optimum]
OBJECTIVES: dict[str, Objective] = {
    "variance": variance,
    "mean-variance": mean_variance,
    "tracking-error": tracking_error,
    "risk-parity": risk_parity,
    "diversification": diversification,
}
