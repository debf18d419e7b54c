"""Minimum variance under limits and trading costs, solved exactly.

The problem is piecewise quadratic: each weight has breakpoints at its bounds, at zero (gross exposure)
and at its current holding (costs), and at the optimum most weights sit on one. Each round frees the
weights that want to move, confines each to one piece, and gives that small QP to DAQP. It ends when no
transfer between two assets lowers the objective, which is the optimality condition of the whole problem.
"""

from dataclasses import dataclass

import daqp
import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import EstimationError

UNBOUNDED = 1e30
_TOLERANCE = 1e-10
_EQUALITY = 5  # DAQP's code


@dataclass
class Problem:
    """Minimise w'Mw + linear'w + penalty |w - held|_1, with sum(w) = 1, bounds, and |w|_1 <= gross."""

    matrix: Floats
    lower: Floats
    upper: Floats
    linear: Floats
    held: Floats
    penalty: float = 0.0
    gross: float | None = None

    def __post_init__(self) -> None:
        self._scale = 1 / self.matrix.diagonal().mean()
        kinks = ([self.held] if self.penalty else []) + ([0 * self.held] if self.gross else [])
        self._breakpoints = np.clip([self.lower, self.upper, *kinks], self.lower, self.upper)

    def solve(self, feasible: Floats, warm: Floats | None = None) -> Floats:
        """The optimum, from a `warm` start if its pieces hold a feasible point, else from `feasible`."""
        weights = None if warm is None else self._resume(np.clip(warm, self.lower, self.upper))
        if weights is None:
            weights = feasible
        for _ in range(200 + len(feasible)):
            if (moves := self._wanted_moves(weights)) is None:
                return weights
            if (weights := self._move(weights, *moves)) is None:
                break
        raise EstimationError("its covariance is too close to singular to optimise under these limits")

    def _resume(self, warm: Floats) -> Floats | None:
        """A feasible point near `warm`, whose sum or gross exposure may be off. Few weights move if few can."""
        if (moves := self._wanted_moves(warm)) and (weights := self._move(warm, *moves)) is not None:
            return weights
        if self.gross and np.abs(warm).sum() > self.gross:
            return self._move(warm, warm < 0, warm > 0)
        # Buy what adds the least variance, or sell what adds the most, until there is room enough.
        is_short = bool(warm.sum() < 1)
        order = np.argsort(self.matrix @ warm * (1 if is_short else -1))
        room = (self.upper - warm if is_short else warm - self.lower)[order]
        chosen = np.zeros(len(warm), bool)
        chosen[order[room > 0][: 24 + np.searchsorted(np.cumsum(room[room > 0]), abs(1 - warm.sum()))]] = True
        return self._move(warm, chosen & is_short, chosen & (not is_short))

    def _wanted_moves(self, weights: Floats) -> tuple[Flags, Flags] | None:
        """The weights that gain most from rising, and from falling. None at the optimum."""
        gradient = 2 * (self.matrix @ weights) + self.linear
        rise = (gradient + self.penalty * np.where(weights >= self.held, 1, -1)) * self._scale
        fall = (gradient + self.penalty * np.where(weights > self.held, 1, -1)) * self._scale
        rise[weights >= self.upper], fall[weights <= self.lower] = np.inf, -np.inf
        best_fall, best_rise = fall.max(), rise.min()
        if self.gross and np.abs(weights).sum() > self.gross - _TOLERANCE:
            # At the cap, a long may not grow by means of a growing short.
            best_fall = np.where(weights >= 0, fall.max(where=weights > 0, initial=-np.inf), best_fall)
            best_rise = np.where(weights <= 0, rise.min(where=weights < 0, initial=np.inf), best_rise)
        gain_up, gain_down = best_fall - rise, fall - best_rise
        if gain_up.max() <= _TOLERANCE:
            return None
        # Weights inside a piece already have the going rate, so only those that beat it are worth freeing.
        inside = (self._breakpoints != weights).all(axis=0)
        most = max(12, int(inside.sum()) // 2)
        up, down = (_largest(gain, inside, most) for gain in (gain_up, gain_down))
        return up & ~(down & (gain_down > gain_up)), down & ~(up & (gain_down <= gain_up))

    def _move(self, weights: Floats, up: Flags, down: Flags) -> Floats | None:
        """The best point within the chosen pieces, or None if they hold no feasible one."""
        points = self._breakpoints
        inside = (points != weights).all(axis=0)
        free = np.flatnonzero(inside | up | down)
        if not len(free):
            return None
        at, points = weights[free], points[:, free]
        low = np.where((inside | down)[free], np.where(points < at, points, -UNBOUNDED).max(axis=0), at)
        high = np.where((inside | up)[free], np.where(points > at, points, UNBOUNDED).min(axis=0), at)
        moved = weights.copy()
        moved[free] = 0
        rows = self.matrix[free]
        linear = 2 * (rows @ moved) + self.linear[free] + self.penalty * np.where(low >= self.held[free], 1, -1)
        constraints, most, least = [np.ones(len(free))], [1 - moved.sum()], [1 - moved.sum()]
        if self.gross:
            constraints.append(np.where(low >= 0, 1.0, -1.0))
            most.append(self.gross - np.abs(moved).sum())
            least.append(-UNBOUNDED)
        kinds = np.zeros(len(free) + len(constraints), np.intc)
        kinds[len(free)] = _EQUALITY
        solution, _, status, _ = daqp.solve(
            np.ascontiguousarray(2 * self._scale * rows[:, free]),
            self._scale * linear,
            np.array(constraints),
            np.concatenate([high, most]),
            np.concatenate([low, least]),
            kinds,
            primal_tol=1e-12,
            iter_limit=1000 + 20 * len(free),
        )
        if status < 1:
            return None
        moved[free] = np.where(solution < low + 1e-12, low, np.where(solution > high - 1e-12, high, solution))
        return moved


def _largest(gain: Floats, inside: Flags, most: int) -> Flags:
    """The best gain, and up to `most` others that are above those of weights already free."""
    order = np.argsort(-gain)[:most]
    going_rate = gain.min(where=inside, initial=np.inf) if inside.any() else 0.0
    chosen = np.zeros(len(gain), bool)
    chosen[order[gain[order] > max(going_rate, 0) + _TOLERANCE]] = True
    chosen[order[0]] = True
    return chosen
