"""What it would cost to drop, add or swap one name, for every such move at once.

Each limit that binds is charged at its shadow price, and the other names adjust freely but keep the total. That
relaxes the problem, so with the right prices an estimate is never above the true change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.portfolio.solver.problem import Problem

_BINDS = 1e-8  # a limit this close is taken to bind
_LEAST_GIVE = 1e-10  # a sole name cannot change at all, and this stands for 0 in a divisor
NOBODY = -1


class Move(NamedTuple):
    """One group is sold and one is bought, either of which may be NOBODY. `amount` is the latter's new weight."""

    change: float
    sold: int
    bought: int
    amount: float


class Neighbours:
    """The portfolios that are one move from (G,) `weights`, which are the best for their own names."""

    def __init__(self, problem: Problem, weights: Floats) -> None:
        self._problem = problem
        self._weights = weights
        self._smallest = problem.region.least_position * problem.region.screen.copies
        self.held: Ints = np.flatnonzero(weights)
        self._set_prices()

        count = len(self.held)
        self._scale = problem.matrix.diagonal().mean()
        self._bordered = np.vstack([self._curvature[self.held] / self._scale, np.ones(len(weights))])
        self._inverse = np.linalg.inv(np.column_stack([self._bordered[:, self.held], np.append(np.ones(count), 0)]))
        # Changing one held weight by d, while the others adjust, costs d^2 times its stiffness.
        self._stiffness = self._scale / np.maximum(self._inverse.diagonal()[:count], _LEAST_GIVE)

    def _set_prices(self) -> None:
        """Shadow prices by least squares: a weight that is off every kink gains nothing by moving."""
        problem = self._problem
        region = problem.region
        weights = self._weights
        gradient = 2 * problem.matrix @ weights + problem.linear
        exposures = region.rows @ weights
        is_binding = (exposures > region.most - _BINDS) | (exposures < region.least + _BINDS)
        smooth = np.vstack([np.ones(len(weights)), region.rows[is_binding]])
        gross, trading, tracking, penalty = np.zeros((4, len(weights)))
        kinks = [region.lower, region.upper, np.sign(weights) * self._smallest]
        if region.gross is not None and np.abs(weights).sum() > region.gross - _BINDS:
            gross += np.sign(weights)
        if region.turnover and region.turnover.of(weights) > region.turnover.most - _BINDS:
            trading += region.turnover.slope_above(weights)
            kinks += list(region.turnover.knots)
        if region.tracking and region.tracking.overshoot(weights) > -_BINDS:
            tracking += 2 * region.tracking.matrix @ (weights - region.tracking.benchmark)
        if problem.held is not None and problem.penalty is not None:
            penalty += problem.penalty * np.sign(weights - problem.held)
            kinks.append(problem.held)
        is_free = (np.abs(np.array(kinks) - weights) > _BINDS).all(axis=0)
        free = np.flatnonzero(is_free) if is_free.any() else self.held
        normals = np.vstack([smooth, gross, trading, tracking])
        prices = np.linalg.lstsq(normals[:, free].T, -(gradient + penalty)[free])[0]
        self._gross_price, self._turnover_price, tracking_price = np.maximum(prices[len(smooth) :], 0)
        self._gradient = gradient + prices[: len(smooth)] @ smooth + tracking_price * tracking
        self._curvature = problem.matrix
        if region.tracking and tracking_price:
            self._curvature = problem.matrix + tracking_price * region.tracking.matrix

    def _charges(self, weights: Floats) -> Floats:
        """(..., G) first-order cost of holding each of (..., G) weights: its slope, and all that has a kink."""
        charges = self._gradient * weights + self._gross_price * np.abs(weights) + self._problem.penalties(weights)
        if self._problem.region.turnover:
            charges += self._turnover_price * self._problem.region.turnover.by_group(weights)
        return charges

    def costs_of_moving_to(self, targets: Floats) -> Floats:
        """For each held group, the change if it alone goes to its one of the (G,) targets. inf if it may not."""
        region = self._problem.region
        first_order = (self._charges(targets) - self._charges(self._weights))[self.held]
        costs = first_order + self._stiffness * (targets - self._weights)[self.held] ** 2
        is_allowed = (targets >= region.lower) & (targets <= region.upper)
        return np.where(is_allowed[self.held], costs, np.inf)

    def best_moves(self, most: int) -> list[Move]:
        """Up to `most` moves that keep within the number of names, the most promising first."""
        moves = [*self._drops_and_flips(), *self._purchases(1, most), *self._purchases(-1, most)]
        return sorted(move for move in moves if move.change < np.inf)[:most]

    def _drops_and_flips(self) -> Iterator[Move]:
        """Without a least position, the convex solver has tried both."""
        if not self._problem.region.least_position:
            return
        flipped = -np.sign(self._weights) * self._smallest
        drops = self.costs_of_moving_to(np.zeros(len(flipped)))
        flips = self.costs_of_moving_to(flipped)
        for group, drop, flip in zip(self.held.tolist(), drops.tolist(), flips.tolist(), strict=True):
            yield Move(drop, group, NOBODY, 0.0)
            yield Move(flip, group, group, flipped[group])

    def _purchases(self, side: int, most: int) -> Iterator[Move]:
        """New longs or new shorts. A table's row is the name sold, the last being none, and its column is bought."""
        region = self._problem.region
        zeros = np.zeros(len(self._weights))
        room = region.upper if side > 0 else -region.lower
        can_buy = (self._weights == 0) & (room > 0) & (room >= self._smallest)
        if not can_buy.any():
            return
        # Buying one unit takes `hedges` from the held names, and leaves the curvature `unhedged`.
        solved = self._inverse @ self._bordered
        unhedged = self._curvature.diagonal() - self._scale * (self._bordered * solved).sum(axis=0)
        hedges = np.vstack([solved[:-1], zeros])
        sold = np.append(self._weights[self.held], 0.0)[:, None]
        stiffness = np.append(self._stiffness, 0.0)[:, None]
        at_zero = self._charges(zeros)
        slope = (self._charges(zeros + side * _BINDS) - at_zero) / (side * _BINDS)

        curvature = np.where(can_buy, unhedged + stiffness * hedges**2, 1.0)
        ideal = (stiffness * sold * hedges - slope / 2) / curvature
        amounts = side * np.clip(side * ideal, self._smallest, np.where(can_buy, room, self._smallest))
        leaving = np.append((at_zero - self._charges(self._weights))[self.held], 0.0)[:, None]
        changes = unhedged * amounts**2 + stiffness * (sold - amounts * hedges) ** 2
        changes += leaving + self._charges(amounts) - at_zero

        can_sell = np.append(((region.lower <= 0) & (region.upper >= 0))[self.held], True)[:, None]
        freed = np.append(region.screen.copies[self.held], 0)[:, None]
        fits = region.surplus_names(self._weights) + region.screen.copies - freed <= 0
        changes[~(can_buy & can_sell & fits) | (amounts == 0)] = np.inf
        sellers = [*self.held.tolist(), NOBODY]
        for cell in np.argsort(changes, axis=None, kind="stable")[:most].tolist():
            row, column = divmod(cell, len(zeros))
            yield Move(float(changes[row, column]), sellers[row], column, float(amounts[row, column]))
