"""A quadratic objective under all the convex limits.

A cap on tracking error is the one that is not linear. Where it binds, the optimum is that of a blend of the objective
and the tracking variance, and tracking error falls as the blend moves to the latter. So one root gives it exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.portfolio.solver.linear import Totals, reachable_cap, reachable_totals
from backtest.strategies.portfolio.solver.qp import ActiveSet
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region

_ROOT_ROUNDING = 1e-13  # as a share of the interval searched
_LOWEST_ROUNDING = 1e-7  # a minimum is flat, so its place has half the digits of its value


@dataclass(frozen=True)
class Problem:
    """The least w'Mw + linear'w + sum(penalty |w - held|) in a region. M is (G, G), and the rest (G,)."""

    matrix: Floats
    linear: Floats
    region: Region
    held: Floats | None = None
    penalty: Floats | None = None

    def value(self, weights: Floats) -> float:
        return float(weights @ self.matrix @ weights + self.linear @ weights + self.penalties(weights).sum())

    def penalties(self, weights: Floats) -> Floats:
        """(..., G) penalties for trading to (..., G) weights."""
        if self.held is None or self.penalty is None:
            return np.zeros(weights.shape)
        return self.penalty * np.abs(weights - self.held)

    def solve(self, warm: Floats | None = None) -> Floats:
        """The optimum. A `warm` start near it only saves time. Raises InfeasibleError."""
        tracking = self.region.tracking
        if warm is None and self.region.turnover:
            warm = self.region.turnover.at_rest
        latest = ActiveSet(self.matrix, self.linear, self.region, self.held, self.penalty).solve(warm)
        if tracking is None or tracking.allows(latest):
            return latest
        follower = tracking_problem(self.region)

        @cache
        def blended(share: float) -> Floats:
            nonlocal latest
            matrix = self.matrix
            if matrix is not follower.matrix:
                matrix = (1 - share) * matrix + share * follower.matrix
            linear = (1 - share) * self.linear + share * follower.linear
            penalty = None if self.penalty is None else (1 - share) * self.penalty
            latest = ActiveSet(matrix, linear, self.region, self.held, penalty).solve(latest)
            return latest

        if not tracking.allows(blended(1.0)):
            raise InfeasibleError
        return blended(crossing(lambda share: tracking.overshoot(blended(share)), inside=1.0, outside=0.0))


def tracking_problem(region: Region) -> Problem:
    """The least tracking error that the region's other limits allow."""
    assert region.tracking
    matrix = region.tracking.matrix
    return Problem(matrix, -2 * matrix @ region.tracking.benchmark, replace(region, tracking=None))


def least_overshoot(region: Region) -> float:
    """By what share the least tracking error is over its cap. It is negative if the cap can be met."""
    assert region.tracking
    return region.tracking.overshoot(closest_to_benchmark(region))


def closest_to_benchmark(region: Region) -> Floats:
    assert region.tracking
    return tracking_problem(region).solve(None if region.turnover else region.tracking.benchmark)


def best_total_for_tracking(region: Region, totals: Totals) -> float:
    """A total at which the cap on tracking error can be met or, if there is none, is missed least."""
    least, most = reachable_totals(region, totals)
    nearest = float(np.clip(region.total, least, most))
    if least == most or least_overshoot(region.with_total(nearest)) <= 0:
        return nearest
    return lowest(lambda total: least_overshoot(region.with_total(total)), least, most)


def with_reachable_cap(region: Region, totals: Totals) -> Region:
    """The region with its cap on turnover raised, if the other limits need more, to the least that they need."""
    turnover = region.turnover
    if turnover is None:
        return region
    region = region.with_turnover_cap(reachable_cap(region, totals))
    if region.tracking is None:
        return region

    def at_best_total(cap: float) -> Region:
        capped = region.with_turnover_cap(cap)
        return capped.with_total(best_total_for_tracking(capped, totals))

    assert region.turnover
    if least_overshoot(at_best_total(region.turnover.most)) <= 0:
        return region
    unhindered = closest_to_benchmark(at_best_total(np.inf))
    if not region.tracking.allows(unhindered):
        raise InfeasibleError
    enough = max(turnover.of(unhindered), region.turnover.most)
    cap = crossing(lambda cap: least_overshoot(at_best_total(cap)), inside=enough, outside=region.turnover.most)
    return region.with_turnover_cap(cap)


def within_reach(region: Region, totals: Totals) -> Region:
    """With as little more turnover as the other limits need, and then at the nearest total that linear limits allow."""
    region = with_reachable_cap(region, totals)
    least, most = reachable_totals(region, totals)
    return region.with_total(min(max(region.total, least), most))


def crossing(excess: Callable[[float], float], inside: float, outside: float) -> float:
    """The point nearest to `outside` at which `excess` is not above 0, between there and `inside`."""
    from scipy.optimize import brentq

    excess = cache(excess)
    if excess(outside) <= 0:
        return outside
    if excess(inside) >= 0:  # only by rounding
        return inside
    return float(brentq(excess, inside, outside, xtol=_ROOT_ROUNDING * abs(outside - inside), disp=False))


def lowest(function: Callable[[float], float], least: float, most: float) -> float:
    """Where a convex function is lowest, between two points or on one."""
    from scipy.optimize import minimize_scalar

    inner = minimize_scalar(function, bounds=(least, most), method="bounded", options={"xatol": _LOWEST_ROUNDING}).x
    return min((least, most, float(inner)), key=function)
