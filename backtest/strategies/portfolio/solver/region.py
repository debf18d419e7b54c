"""The weights that a set of limits allows, and the linear programs over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.limits import Exposure, Restriction
from backtest.strategies.screens.screen import Screen

ROUNDING = 1e-12
_SOLVED, _INFEASIBLE, _UNBOUNDED = 0, 2, 3  # SciPy's codes


class InfeasibleError(Exception):
    """No weights meet the limits. The rule finds out which of them clash."""


@dataclass(frozen=True)
class Region:
    """Weights w of the screen's groups with sum(w) = total, bounds, least <= rows @ w <= most, and |w|_1 <= gross.

    Attributes:
        pinned: over the universe, the weights that the limits force on hidden assets. The rest is net of them.
    """

    screen: Screen
    pinned: Floats
    lower: Floats
    upper: Floats
    rows: Floats
    least: Floats
    most: Floats
    total: float
    gross: float | None

    @classmethod
    def of(cls, restrictions: Sequence[Restriction], gross: float | None, facts: Facts) -> Self:
        screen, visible = facts.screen, facts.visible
        lower, upper = np.full(len(visible), -np.inf), np.full(len(visible), np.inf)
        for restriction in restrictions:
            restriction.narrow(lower, upper, facts)
        pinned = np.where(visible, 0.0, np.clip(0.0, lower, upper))
        exposures = [one for each in restrictions for one in each.exposures(facts, visible | (pinned != 0))]
        group_lower, group_upper = -_tightest(-lower, screen), _tightest(upper, screen)
        if (lower > upper).any() or (group_lower > group_upper).any():
            raise InfeasibleError
        no_rows, no_bounds = np.empty((0, len(screen.shown))), np.empty(0)
        region = cls(
            screen=screen,
            pinned=pinned,
            lower=group_lower,
            upper=group_upper,
            rows=no_rows,
            least=no_bounds,
            most=no_bounds,
            total=1 - float(pinned.sum()),
            gross=None if gross is None else gross - float(np.abs(pinned).sum()),
        )
        return region.with_exposures(exposures) if exposures else region

    def with_exposures(self, exposures: Sequence[Exposure]) -> Self:
        loadings, least, most = (np.array(part) for part in zip(*exposures, strict=True))
        rows = self.screen.combine(loadings)
        # Rows that span 0 to 1 suit the solvers' tolerances, whatever the attribute's unit.
        floor, spread = rows.min(axis=1), np.ptp(rows, axis=1)
        is_flat = spread <= ROUNDING * np.abs(floor)
        unit = np.where(is_flat, np.maximum(np.abs(floor), 1), spread)
        offset = loadings @ self.pinned + floor * self.total
        rows = np.where(is_flat[:, None], 0.0, rows - floor[:, None]) / unit[:, None]
        least, most = (least - offset) / unit, (most - offset) / unit
        # Without shorts, a group capped at 0 is its members capped at 0, which the solver finds much easier.
        is_shut_out = (rows[most == 0] > 0).any(axis=0) & (self.lower == 0) & (self.lower >= 0).all()
        return replace(
            self,
            upper=np.where(is_shut_out, 0.0, self.upper),
            rows=np.vstack([self.rows, rows]),
            least=np.append(self.least, least),
            most=np.append(self.most, most),
        )

    def spread(self, weights: Floats) -> Floats:
        """Weights over the universe."""
        return self.screen.spread(weights) + self.pinned

    def contains(self, weights: Floats) -> bool:
        if (weights < self.lower).any() or (weights > self.upper + ROUNDING).any():
            return False
        exposures = self.rows @ weights
        return bool(
            abs(weights.sum() - self.total) < 1e-8
            and (self.gross is None or np.abs(weights).sum() <= self.gross + ROUNDING)
            and (exposures >= self.least - ROUNDING).all()
            and (exposures <= self.most + ROUNDING).all()
        )

    def corner(self, risks: Floats) -> Floats:
        """Allowed weights with few off their bounds, which favour low `risks`. Raises InfeasibleError if none exist."""
        weights = np.clip(0.0, self.lower, self.upper)
        missing = self.total - weights.sum()
        bound, calmest = self.upper if missing > 0 else self.lower, np.argsort(risks)
        filled = np.minimum(np.cumsum(np.abs(bound - weights)[calmest]), abs(missing))
        weights[calmest] += np.sign(missing) * np.diff(filled, prepend=0)
        weights = snap(weights, self.lower, self.upper)
        if self.contains(weights) and abs(weights.sum() - self.total) < 100 * ROUNDING:
            return weights
        cheapest = self._cheapest(risks / risks.max(), risks / risks.max())
        assert cheapest is not None  # positive costs have a minimum
        return cheapest

    def extreme(self, direction: Floats) -> Floats | None:
        """The allowed weights with the most of w'direction, or None if it has no ceiling."""
        unit = direction / (np.abs(direction).max() or 1.0)
        return self._cheapest(-unit, unit)

    def _cheapest(self, long_costs: Floats, short_costs: Floats) -> Floats | None:
        count = len(self.lower)
        rows = np.hstack([self.rows, -self.rows])
        sides = np.vstack([rows, -rows, np.ones(2 * count)])
        ceilings = np.concatenate([self.most, -self.least, [np.inf if self.gross is None else self.gross]])
        bounds = np.column_stack([np.append(self.lower, -self.upper), np.append(self.upper, -self.lower)])
        is_set = np.isfinite(ceilings)
        answer = longs_and_shorts(
            np.append(long_costs, short_costs), sides[is_set], ceilings[is_set], self.total, np.maximum(bounds, 0)
        )
        return None if answer is None else snap(answer.x[:count] - answer.x[count:], self.lower, self.upper)


def longs_and_shorts(costs: Floats, sides: Floats, ceilings: Floats, total: float, bounds: Floats) -> Any:
    """SciPy's cheapest x = (longs, shorts) with sides @ x <= ceilings and a net sum of `total`. None if unbounded."""
    from scipy.optimize import linprog

    net = np.repeat([[1.0, -1.0]], len(costs) // 2, axis=1)
    options = {"presolve": False, "primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    answer = linprog(costs, sides, ceilings, net, [total], bounds, method="highs-ds", options=options)
    if answer.status == _INFEASIBLE:
        raise InfeasibleError
    if answer.status not in (_SOLVED, _UNBOUNDED):
        raise EstimationError(f"its limits could not be solved: {answer.message}")
    return answer if answer.status == _SOLVED else None


def snap(weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Weights that are on a bound but for rounding are put on it."""
    return np.where(weights < lower + ROUNDING, lower, np.where(weights > upper - ROUNDING, upper, weights))


def _tightest(upper: Floats, screen: Screen) -> Floats:
    """Each group's ceiling: its members share its weight equally, so the lowest of theirs decides."""
    lowest = upper[screen.shown]
    for group in np.flatnonzero(screen.copies > 1):
        lowest[group] = upper[screen.group == group].min()
    return lowest * screen.copies
