"""A quadratic objective under linear limits and trading costs, solved exactly.

The problem is piecewise quadratic: each weight has breakpoints at its bounds, at zero (gross exposure) and at its
current holding (costs and turnover), and at the optimum most weights sit on one. Each round frees the weights that
want to move, confines each to one piece, and gives that small QP to DAQP.

It ends when no transfer between two assets lowers the objective, with each limit on a group, an exposure or turnover
charged at its shadow price from the last round. That proves optimality. But where shadow prices are not unique, a
transfer can look good and be blocked; a linear program over all directions then decides.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import EstimationError
from backtest.strategies.portfolio.solver.linear import corner, linear_program
from backtest.strategies.portfolio.solver.region import ROUNDING, Region, snap
from backtest.strategies.portfolio.solver.smooth import Sums, solve_smooth

_TOLERANCE = 1e-10  # a smaller gain, in units of the mean variance, is none
_LP_TOLERANCE = 1e-9  # ten times what HiGHS is asked for
_FEWEST_FREED = 12  # in each direction: a QP this small costs less than the Python around it
_SPARE_ROUNDS = 200  # beyond two for each weight. Only a cycle, caused by rounding, needs more


class _Point(NamedTuple):
    """Allowed weights, with the shadow prices of the region's rows and of turnover: 0 for what does not bind."""

    weights: Floats
    prices: Floats
    turnover_price: float = 0.0


class _Moves(NamedTuple):
    up: Flags
    down: Flags


class ActiveSet:
    """Minimise w'Mw + linear'w + sum(penalty |w - held|) in a region's linear limits. M is (G, G), the rest (G,)."""

    def __init__(
        self,
        matrix: Floats,
        linear: Floats,
        region: Region,
        held: Floats | None = None,
        penalty: Floats | None = None,
    ) -> None:
        zeros = np.zeros(len(linear))
        self._matrix = matrix
        self._linear = linear
        self._scale = 1 / matrix.diagonal().mean()
        self._penalty = zeros if penalty is None else penalty
        self._held = zeros if held is None else _onto(held, [zeros, region.lower, region.upper])
        if region.gross is not None and region.total <= region.gross and (region.lower >= 0).all():
            region = replace(region, gross=None)  # without shorts, it says no more than the total does
        points = [region.lower, region.upper]
        if self._penalty.any():
            points.append(self._held)
        if region.gross is not None:
            points.append(zeros)
        if region.turnover:
            for knots in region.turnover.knots:
                points.append(_onto(knots, points))
            turnover = replace(region.turnover, knots=np.array(points[-len(region.turnover.knots) :]))
            region = replace(region, turnover=turnover)
        self._region = region
        self._breakpoints = np.clip(points, region.lower, region.upper)
        self._has_prices = len(region.rows) > 0 or region.turnover is not None

    def solve(self, warm: Floats | None = None) -> Floats:
        """The optimum, which is found sooner from a `warm` start near it. The start need not be allowed."""
        region = self._region
        point = None if warm is None else self._resume(self._aligned(np.clip(warm, region.lower, region.upper)))
        if point is None:
            point = self._unpriced(self._aligned(corner(region, self._matrix.diagonal())))
        for _ in range(_SPARE_ROUNDS + 2 * len(point.weights)):
            moves = self._wanted_moves(point)
            if moves is None:
                return point.weights
            moved = self._move(point.weights, moves)
            if self._has_prices and self._is_blocked(point, moved):
                moves = self._steepest_moves(point.weights)
                if moves is None:
                    return point.weights
                moved = self._move(point.weights, moves) or self._move(point.weights, moves, _LP_TOLERANCE)
            if moved is None:
                break
            point = moved
        raise EstimationError("its covariance is too close to singular to optimise under these limits")

    def _aligned(self, weights: Floats) -> Floats:
        return _onto(weights, list(self._breakpoints)) if self._region.turnover else weights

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
        moves = self._wanted_moves(self._unpriced(warm))
        point = self._move(warm, moves) if moves else None
        if point:
            return point
        if region.gross is not None and np.abs(warm).sum() > region.gross:
            return self._move(warm, _Moves(up=warm < 0, down=warm > 0))
        # Buy what adds the least variance, or sell what adds the most, until there is room enough.
        missing = region.total - warm.sum()
        must_buy = missing > 0
        order = np.argsort(self._matrix @ warm * (1 if must_buy else -1))
        room = (region.upper - warm if must_buy else warm - region.lower)[order]
        enough = np.searchsorted(np.cumsum(room[room > 0]), abs(missing))
        chosen = np.zeros(len(warm), bool)
        chosen[order[room > 0][: enough + 2 * _FEWEST_FREED]] = True
        return self._move(warm, _Moves(up=chosen & must_buy, down=chosen & (not must_buy)))

    def _slopes(self, weights: Floats) -> tuple[Floats, Floats]:
        """The objective's slope just above each weight, and just below it."""
        gradient = 2 * (self._matrix @ weights) + self._linear
        rise = gradient + np.where(weights >= self._held, self._penalty, -self._penalty)
        fall = gradient + np.where(weights > self._held, self._penalty, -self._penalty)
        return rise * self._scale, fall * self._scale

    def _is_at_gross(self, weights: Floats) -> bool:
        return self._region.gross is not None and np.abs(weights).sum() > self._region.gross - _TOLERANCE

    def _is_inside_a_piece(self, weights: Floats) -> Flags:
        return (self._breakpoints != weights).all(axis=0)

    def _wanted_moves(self, point: _Point) -> _Moves | None:
        """The weights that gain most from rising, and from falling. None at the optimum."""
        region = self._region
        weights = point.weights
        rise, fall = self._slopes(weights)
        if len(region.rows):
            charge = point.prices @ region.rows
            rise += charge
            fall += charge
        if region.turnover and point.turnover_price:
            rise += point.turnover_price * region.turnover.slope_above(weights)
            fall += point.turnover_price * region.turnover.slope_below(weights)
        rise[weights >= region.upper] = np.inf
        fall[weights <= region.lower] = -np.inf
        best_fall = fall.max()
        best_rise = rise.min()
        if self._is_at_gross(weights):
            # At the cap, a long may not grow by means of a growing short.
            best_fall = np.where(weights >= 0, fall.max(where=weights > 0, initial=-np.inf), best_fall)
            best_rise = np.where(weights <= 0, rise.min(where=weights < 0, initial=np.inf), best_rise)
        gain_up = best_fall - rise
        gain_down = fall - best_rise
        if gain_up.max() <= _TOLERANCE:
            return None
        # Weights inside a piece already have the going rate, so only those that beat it are worth freeing.
        inside = self._is_inside_a_piece(weights)
        most = max(_FEWEST_FREED, int(inside.sum()) // 2)
        up = _largest(gain_up, inside, most)
        down = _largest(gain_down, inside, most)
        prefers_down = gain_down > gain_up
        return _Moves(up & ~(down & prefers_down), down & ~(up & ~prefers_down))

    def _steepest_moves(self, weights: Floats) -> _Moves | None:
        """The moves of the best direction that the binding limits allow. None if no direction gains.

        The linear program's variables are how far each weight rises, and then how far each falls.
        """
        region = self._region
        count = len(weights)
        exposures = region.rows @ weights
        unit = np.eye(len(exposures))
        binding = np.vstack([unit[exposures > region.most - _TOLERANCE], -unit[exposures < region.least + _TOLERANCE]])
        sides = list(binding @ np.hstack([region.rows, -region.rows]))
        turnover = region.turnover
        is_at_cap = turnover is not None and turnover.of(weights) > turnover.most - _TOLERANCE
        if turnover and is_at_cap:
            sides.append(np.append(turnover.slope_above(weights), -turnover.slope_below(weights)))
        if self._is_at_gross(weights):
            sides.append(np.where(np.append(weights, -weights) >= 0, 1.0, -1.0))
        net = np.repeat([1.0, -1.0], count)
        length = np.ones(2 * count)
        ceilings = np.append(np.zeros(len(sides) + 2), 1.0)
        can_move = np.append(weights < region.upper, weights > region.lower)
        rise, fall = self._slopes(weights)
        answer = linear_program(
            np.append(rise, -fall), np.array([*sides, net, -net, length]), ceilings, np.where(can_move, np.inf, 0.0)
        )
        if answer.fun > -_LP_TOLERANCE:
            return None
        direction = answer.x[:count] - answer.x[count:]
        up = direction > 0
        down = direction < 0
        # The direction has few assets. Its prices point to others that are worth freeing in the same round.
        prices = -answer.ineqlin.marginals
        priced = _Point(weights, prices[: len(binding)] @ binding, prices[len(binding)] if is_at_cap else 0.0)
        more = self._wanted_moves(priced) or _Moves(up, down)
        return _Moves(up | (more.up & ~down), down | (more.down & ~up))

    def _move(self, weights: Floats, moves: _Moves, tolerance: float = ROUNDING) -> _Point | None:
        """The best point within the chosen pieces, or None if they hold no allowed one."""
        inside = self._is_inside_a_piece(weights)
        free = np.flatnonzero(inside | moves.up | moves.down)
        if not len(free):
            return None
        at = weights[free]
        points = self._breakpoints[:, free]
        low = np.where((inside | moves.down)[free], np.where(points < at, points, -np.inf).max(axis=0), at)
        high = np.where((inside | moves.up)[free], np.where(points > at, points, np.inf).min(axis=0), at)
        fixed = weights.copy()
        fixed[free] = 0
        covariances = self._matrix[free]
        penalty = np.where(low >= self._held[free], self._penalty[free], -self._penalty[free])
        linear = 2 * (covariances @ fixed) + self._linear[free] + penalty

        hessian = 2 * self._scale * covariances[:, free]
        sums = self._sums(weights, fixed, free, low)
        solution = solve_smooth(hessian, self._scale * linear, low, high, sums, tolerance)
        if solution is None:
            return None
        moved = fixed
        moved[free] = snap(solution.values, low, high)
        prices = solution.prices[1:]
        return _Point(moved, prices[: len(self._region.rows)], prices[-1] if self._region.turnover else 0.0)

    def _sums(self, weights: Floats, fixed: Floats, free: Ints, low: Floats) -> Sums:
        """What the fixed weights leave of the total, the rows, gross exposure and turnover, in that order."""
        region = self._region
        rest = region.total - fixed.sum()
        used = region.rows @ fixed
        rows = [np.ones(len(free)), *region.rows[:, free]]
        least = [rest, *(region.least - used)]
        most = [rest, *(region.most - used)]
        if region.gross is not None:
            rows.append(np.where(low >= 0, 1.0, -1.0))
            least.append(-np.inf)
            most.append(region.gross - np.abs(fixed).sum())
        if region.turnover:
            starts = weights.copy()
            starts[free] = low
            slopes = region.turnover.slope_above(starts)[free]
            rows.append(slopes)
            least.append(-np.inf)
            most.append(region.turnover.most - region.turnover.of(weights) + slopes @ weights[free])
        return Sums(np.array(rows), np.array(least), np.array(most))


def _onto(values: Floats, edges: list[Floats]) -> Floats:
    """A value that is a rounding error from a breakpoint would leave a piece too short to cross."""
    for edge in edges:
        values = np.where(np.abs(values - edge) < 4 * ROUNDING, edge, values)
    return values


def _largest(gain: Floats, inside: Flags, most: int) -> Flags:
    """The best gain, and up to `most` others that are above those of weights already free."""
    order = np.argsort(-gain)[:most]
    going_rate = gain.min(where=inside, initial=np.inf) if inside.any() else 0.0
    chosen = np.zeros(len(gain), bool)
    chosen[order[gain[order] > max(going_rate, 0) + _TOLERANCE]] = True
    chosen[order[0]] = True
    return chosen
