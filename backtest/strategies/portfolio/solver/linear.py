"""Linear programs over a region, which HiGHS solves. They leave out its cap on tracking error."""

from typing import Any, NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.strategies.portfolio.solver.region import ROUNDING, InfeasibleError, Region, snap

SOLVED = 0  # SciPy's codes
INFEASIBLE = 2
UNBOUNDED = 3
_HIGHS_OPTIONS = {"presolve": False, "primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_SAME_TOTAL = 1e-10  # HiGHS's tolerance


class Totals(NamedTuple):
    """The least and the most that weights may sum to. They differ only where cash may be held."""

    least: float
    most: float

    @classmethod
    def fixed(cls, region: Region) -> "Totals":
        return cls(region.total, region.total)


class Steps:
    """Weights as the allowed point nearest to 0, plus steps outward from it, each between two kinks.

    Gross exposure and turnover are linear along one step. They are convex, so taking steps out of order never helps.

    Attributes:
        origin: (G,) weights before any step.
        groups, signs, lengths: (n,) each step's group, its direction, and how far it may go.
        trading: (n,) turnover for each unit of a step.
    """

    def __init__(self, region: Region) -> None:
        self._region = region
        self.origin = np.clip(0.0, region.lower, region.upper)
        kinks = [region.lower, self.origin, region.upper]
        if region.turnover:
            kinks += list(np.clip(region.turnover.knots, region.lower, region.upper))
        edges = np.sort(kinks, axis=0)
        starts = edges[:-1]
        ends = edges[1:]
        is_step = ends > starts
        self.groups: Ints = np.nonzero(is_step)[1]
        self.signs = np.where(starts >= self.origin, 1.0, -1.0)[is_step]
        self.lengths = ends[is_step] - starts[is_step]
        self.trading = np.zeros(len(self.groups))
        if region.turnover:
            self.trading = self.signs * region.turnover.slope_above(starts)[is_step]

    def limits(self, totals: Totals) -> tuple[Floats, Floats]:
        """(k, n) sides and (k,) ceilings, such that steps x are allowed if sides @ x <= ceilings."""
        region = self._region
        # The rows get their levels back, so that they hold at any total.
        rows = np.vstack([region.rows + region.levels[:, None], np.ones(len(self.origin))])
        least = np.append(region.least + region.levels * region.total, totals.least) - rows @ self.origin
        most = np.append(region.most + region.levels * region.total, totals.most) - rows @ self.origin
        by_step = rows[:, self.groups] * self.signs
        sides = [*by_step, *-by_step]
        ceilings = [*most, *-least]
        if region.gross is not None:
            sides.append(np.ones(len(self.groups)))
            ceilings.append(region.gross - np.abs(self.origin).sum())
        if region.turnover:
            sides.append(self.trading)
            ceilings.append(region.turnover.most - region.turnover.of(self.origin))
        is_set = np.isfinite(ceilings)
        return np.array(sides)[is_set], np.array(ceilings)[is_set]

    def weights_after(self, steps: Floats) -> Floats:
        weights = self.origin + np.bincount(self.groups, self.signs * steps, len(self.origin))
        if self._region.turnover:
            for knots in self._region.turnover.knots:
                weights = np.where(np.abs(weights - knots) < ROUNDING, knots, weights)
        return snap(weights, self._region.lower, self._region.upper)

    def cheapest(self, costs: Floats, totals: Totals) -> Floats | None:
        """The (G,) allowed weights whose steps have the least (n,) costs, or None if these have no floor."""
        sides, ceilings = self.limits(totals)
        if not len(costs):  # every weight is fixed
            if (ceilings < -ROUNDING).any():
                raise InfeasibleError
            return self.origin
        answer = linear_program(costs, sides, ceilings, self.lengths)
        return None if answer is None else self.weights_after(answer.x)


def linear_program(costs: Floats, sides: Floats, ceilings: Floats, lengths: Floats) -> Any:
    """SciPy's answer for the least costs @ x with sides @ x <= ceilings and 0 <= x <= lengths. None if unbounded."""
    from scipy.optimize import linprog

    bounds = np.column_stack([np.zeros(len(costs)), lengths])
    answer = linprog(costs, sides, ceilings, bounds=bounds, method="highs-ds", options=_HIGHS_OPTIONS)
    if answer.status == INFEASIBLE:
        raise InfeasibleError
    if answer.status not in (SOLVED, UNBOUNDED):
        raise EstimationError(f"its limits could not be solved: {answer.message}")
    return answer if answer.status == SOLVED else None


def corner(region: Region, risks: Floats) -> Floats:
    """Allowed (G,) weights with few off their kinks, which favour low (G,) `risks`. Raises InfeasibleError."""
    weights = _filled(region, risks)
    if _fits(region, weights):
        return weights
    steps = Steps(region)
    cheapest = steps.cheapest((risks / risks.max())[steps.groups], Totals.fixed(region))
    assert cheapest is not None  # positive costs have a minimum
    return cheapest


def extreme(region: Region, direction: Floats) -> Floats | None:
    """The allowed (G,) weights with the most of w'direction, or None if it has no ceiling."""
    unit = direction / (np.abs(direction).max() or 1.0)
    steps = Steps(region)
    return steps.cheapest(-unit[steps.groups] * steps.signs, Totals.fixed(region))


def reachable_cap(region: Region, totals: Totals) -> float:
    """The region's cap on turnover or, if its other linear limits need more, the least that they need."""
    assert region.turnover
    if _fits(region, _filled(region, np.ones(len(region.lower)))) and totals.least <= region.total <= totals.most:
        return region.turnover.most
    steps = Steps(region.with_turnover_cap(np.inf))
    calmest = steps.cheapest(steps.trading, totals)
    assert calmest is not None  # turnover is never negative
    return max(region.turnover.most, region.turnover.of(calmest))


def reachable_totals(region: Region, totals: Totals) -> Totals:
    """Those of the `totals` at which the linear limits can be met."""
    if totals.least == totals.most:
        return totals
    if len(region.rows) or region.gross is not None or region.turnover:
        steps = Steps(region)
        lowest = steps.cheapest(steps.signs, totals)
        highest = steps.cheapest(-steps.signs, totals)
        assert lowest is not None and highest is not None  # the totals bound both
    else:
        lowest = region.lower
        highest = region.upper
    least = max(float(lowest.sum()), totals.least)
    most = min(float(highest.sum()), totals.most)
    if least > most + _SAME_TOTAL:
        raise InfeasibleError
    return Totals(most if least > most - _SAME_TOTAL else least, most)


def _filled(region: Region, risks: Floats) -> Floats:
    """From no trade, or else from no position, the calmest assets make up the total as far as their bounds allow."""
    start = region.turnover.at_rest if region.turnover else 0.0
    weights = np.clip(start, region.lower, region.upper)
    missing = region.total - weights.sum()
    bound = region.upper if missing > 0 else region.lower
    calmest = np.argsort(risks)
    filled = np.minimum(np.cumsum(np.abs(bound - weights)[calmest]), abs(missing))
    weights[calmest] += np.sign(missing) * np.diff(filled, prepend=0)
    return snap(weights, region.lower, region.upper)


def _fits(region: Region, weights: Floats) -> bool:
    return region.meets_linear_limits(weights) and abs(weights.sum() - region.total) < 100 * ROUNDING
