"""A quadratic objective under limits and trading costs, solved exactly.

The problem is piecewise quadratic: each weight has breakpoints at its bounds, at zero (gross exposure)
and at its current holding (costs), and at the optimum most weights sit on one. Each round frees the
weights that want to move, confines each to one piece, and gives that small QP to DAQP.

It ends when no transfer between two assets lowers the objective, with each limit on a group or exposure
charged at its shadow price from the last round. That proves optimality. But where shadow prices are not
unique, a transfer can look good and be blocked; a linear program over all directions then decides.
"""

from typing import NamedTuple

import daqp
import numpy as np
from numpy.typing import ArrayLike

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import EstimationError
from backtest.strategies.portfolio.solver.region import ROUNDING, Region, longs_and_shorts, snap

_TOLERANCE = 1e-10
_LP_TOLERANCE = 1e-9
_DAQP_EQUALITY, _DAQP_INFINITY = 5, 1e30
_FEWEST_FREED = 12


class _Point(NamedTuple):
    weights: Floats
    prices: Floats  # of the region's rows: 0 for those that do not bind


class _Moves(NamedTuple):
    up: Flags
    down: Flags


class Problem:
    """Minimise w'Mw + linear'w + sum(penalty |w - held|) over a region."""

    def __init__(
        self,
        matrix: Floats,
        linear: Floats,
        region: Region,
        held: Floats | None = None,
        penalty: Floats | None = None,
    ) -> None:
        zeros = np.zeros(len(linear))
        self._matrix, self._linear, self._region = matrix, linear, region
        self._penalty = zeros if penalty is None else penalty
        self._held = zeros if held is None else _onto_edges(held, region)
        self._scale = 1 / matrix.diagonal().mean()
        self._has_rows = len(region.rows) > 0
        points = [region.lower, region.upper]
        if self._penalty.any():
            points.append(self._held)
        if region.gross is not None:
            points.append(zeros)
        self._breakpoints = np.clip(points, region.lower, region.upper)

    def solve(self, warm: Floats | None = None) -> Floats:
        """The optimum, which is found sooner from a `warm` start near it. The start need not be allowed."""
        region = self._region
        point = None if warm is None else self._resume(np.clip(warm, region.lower, region.upper))
        if point is None:
            point = self._unpriced(region.corner(self._matrix.diagonal()))
        for _ in range(200 + 2 * len(point.weights)):
            if (moves := self._wanted_moves(point)) is None:
                return point.weights
            moved = self._move(point.weights, moves)
            if self._has_rows and self._is_blocked(point, moved):
                if (moves := self._steepest_moves(point.weights)) is None:
                    return point.weights
                moved = self._move(point.weights, moves) or self._move(point.weights, moves, _LP_TOLERANCE)
            if moved is None:
                break
            point = moved
        raise EstimationError("its covariance is too close to singular to optimise under these limits")

    def _unpriced(self, weights: Floats) -> _Point:
        return _Point(weights, np.zeros(len(self._region.rows)))

    def _is_blocked(self, point: _Point, moved: _Point | None) -> bool:
        """A round moved no weight, and its new prices do not prove that none should move."""
        if moved is None:
            return True
        return np.abs(moved.weights - point.weights).max() < _TOLERANCE and self._wanted_moves(moved) is not None

    def _resume(self, warm: Floats) -> _Point | None:
        """An allowed point near `warm`, whose sum or exposures may be off. Few weights move if few can."""
        region = self._region
        if (moves := self._wanted_moves(self._unpriced(warm))) and (point := self._move(warm, moves)):
            return point
        if region.gross is not None and np.abs(warm).sum() > region.gross:
            return self._move(warm, _Moves(warm < 0, warm > 0))
        # Buy what adds the least variance, or sell what adds the most, until there is room enough.
        missing = region.total - warm.sum()
        order = np.argsort(self._matrix @ warm * (1 if missing > 0 else -1))
        room = (region.upper - warm if missing > 0 else warm - region.lower)[order]
        enough = np.searchsorted(np.cumsum(room[room > 0]), abs(missing))
        chosen, none = np.zeros(len(warm), bool), np.zeros(len(warm), bool)
        chosen[order[room > 0][: enough + 2 * _FEWEST_FREED]] = True
        return self._move(warm, _Moves(chosen, none) if missing > 0 else _Moves(none, chosen))

    def _slopes(self, weights: Floats) -> tuple[Floats, Floats]:
        """The objective's slope just above each weight, and just below it."""
        gradient = 2 * (self._matrix @ weights) + self._linear
        rise = gradient + np.where(weights >= self._held, self._penalty, -self._penalty)
        fall = gradient + np.where(weights > self._held, self._penalty, -self._penalty)
        return rise * self._scale, fall * self._scale

    def _is_at_gross(self, weights: Floats) -> bool:
        return self._region.gross is not None and np.abs(weights).sum() > self._region.gross - _TOLERANCE

    def _wanted_moves(self, point: _Point) -> _Moves | None:
        """The weights that gain most from rising, and from falling. None at the optimum."""
        region, weights = self._region, point.weights
        rise, fall = self._slopes(weights)
        if self._has_rows:
            charge = point.prices @ region.rows
            rise, fall = rise + charge, fall + charge
        rise[weights >= region.upper], fall[weights <= region.lower] = np.inf, -np.inf
        best_fall, best_rise = fall.max(), rise.min()
        if self._is_at_gross(weights):
            # At the cap, a long may not grow by means of a growing short.
            best_fall = np.where(weights >= 0, fall.max(where=weights > 0, initial=-np.inf), best_fall)
            best_rise = np.where(weights <= 0, rise.min(where=weights < 0, initial=np.inf), best_rise)
        gain_up, gain_down = best_fall - rise, fall - best_rise
        if gain_up.max() <= _TOLERANCE:
            return None
        # Weights inside a piece already have the going rate, so only those that beat it are worth freeing.
        inside = (self._breakpoints != weights).all(axis=0)
        most = max(_FEWEST_FREED, int(inside.sum()) // 2)
        up, down = (_largest(gain, inside, most) for gain in (gain_up, gain_down))
        return _Moves(up & ~(down & (gain_down > gain_up)), down & ~(up & (gain_down <= gain_up)))

    def _steepest_moves(self, weights: Floats) -> _Moves | None:
        """The moves of the best direction that the binding limits allow. None if no direction gains."""
        region, count = self._region, len(weights)
        exposures = region.rows @ weights
        unit = np.eye(len(exposures))
        binding = np.vstack([unit[exposures > region.most - _TOLERANCE], -unit[exposures < region.least + _TOLERANCE]])
        sides = [binding @ np.hstack([region.rows, -region.rows])]
        if self._is_at_gross(weights):
            sides.append(np.where(np.append(weights, -weights) >= 0, 1.0, -1.0))
        stacked = np.vstack([*sides, np.ones(2 * count)])  # the last row sets the direction's length
        ceilings = np.append(np.zeros(len(stacked) - 1), 1.0)
        can_move = np.append(weights < region.upper, weights > region.lower)
        rise, fall = self._slopes(weights)
        bounds = np.column_stack([np.zeros(2 * count), np.where(can_move, np.inf, 0.0)])
        answer = longs_and_shorts(np.append(rise, -fall), stacked, ceilings, 0.0, bounds)
        if answer.fun > -_LP_TOLERANCE:
            return None
        direction = answer.x[:count] - answer.x[count:]
        up, down = direction > 0, direction < 0
        # The direction has few assets. Its prices point to others that are worth freeing in the same round.
        prices = -answer.ineqlin.marginals[: len(binding)] @ binding
        more = self._wanted_moves(_Point(weights, prices)) or _Moves(up, down)
        return _Moves(up | (more.up & ~down), down | (more.down & ~up))

    def _move(self, weights: Floats, moves: _Moves, tolerance: float = ROUNDING) -> _Point | None:
        """The best point within the chosen pieces, or None if they hold no allowed one."""
        region, points = self._region, self._breakpoints
        inside = (points != weights).all(axis=0)
        free = np.flatnonzero(inside | moves.up | moves.down)
        if not len(free):
            return None
        at, points = weights[free], points[:, free]
        low = np.where((inside | moves.down)[free], np.where(points < at, points, -np.inf).max(axis=0), at)
        high = np.where((inside | moves.up)[free], np.where(points > at, points, np.inf).min(axis=0), at)
        moved = weights.copy()
        moved[free] = 0
        rows, penalty = self._matrix[free], self._penalty[free]
        linear = 2 * (rows @ moved) + self._linear[free] + np.where(low >= self._held[free], penalty, -penalty)

        rest = region.total - moved.sum()
        sums: list[Floats] = [np.ones((1, len(free)))]
        most: list[ArrayLike] = [high, [rest]]
        least: list[ArrayLike] = [low, [rest]]
        if self._has_rows:
            used = region.rows @ moved
            sums.append(region.rows[:, free])
            most.append(region.most - used)
            least.append(region.least - used)
        if region.gross is not None:
            sums.append(np.where(low >= 0, 1.0, -1.0)[None])
            most.append([region.gross - np.abs(moved).sum()])
            least.append([-np.inf])
        ceilings, floors = np.concatenate(most), np.concatenate(least)
        kinds = np.zeros(len(ceilings), np.intc)
        kinds[len(free)] = _DAQP_EQUALITY
        solution, _, status, details = daqp.solve(
            np.ascontiguousarray(2 * self._scale * rows[:, free]),
            self._scale * linear,
            np.ascontiguousarray(np.concatenate(sums)),
            np.minimum(ceilings, _DAQP_INFINITY),
            np.maximum(floors, -_DAQP_INFINITY),
            kinds,
            primal_tol=tolerance,
            iter_limit=1000 + 20 * len(free),
        )
        if status < 1:
            return None
        moved[free] = snap(solution, low, high)
        return _Point(moved, details["lam"][len(free) + 1 :][: len(region.rows)])


def _onto_edges(held: Floats, region: Region) -> Floats:
    """A holding that is a rounding error from another breakpoint would leave a piece too short to cross."""
    for edge in (0.0, region.lower, region.upper):
        held = np.where(np.abs(held - edge) < 4 * ROUNDING, edge, held)
    return held


def _largest(gain: Floats, inside: Flags, most: int) -> Flags:
    """The best gain, and up to `most` others that are above those of weights already free."""
    order = np.argsort(-gain)[:most]
    going_rate = gain.min(where=inside, initial=np.inf) if inside.any() else 0.0
    chosen = np.zeros(len(gain), bool)
    chosen[order[gain[order] > max(going_rate, 0) + _TOLERANCE]] = True
    chosen[order[0]] = True
    return chosen
