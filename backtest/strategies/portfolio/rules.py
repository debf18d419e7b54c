"""Portfolio rules: from a covariance to weights."""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError
from backtest.strategies.covariance import Covariance, not_positive_definite
from backtest.strategies.portfolio.qp import UNBOUNDED, Problem


def minimum_variance(covariance: Covariance, assets: int) -> tuple[Floats, float]:
    """GMV weights inv(Sigma) 1 / (1' inv(Sigma) 1), and their predicted variance."""
    direction = covariance.solve(np.ones(assets))
    total = direction.sum()
    if not 0 < total < np.inf:
        raise not_positive_definite()
    return direction / total, float(1 / total)


@dataclass(frozen=True)
class Rule:
    """Limits on the weights, and a penalty per unit traded, in units of monthly variance."""

    long_only: bool = False
    max_weight: float | None = None
    gross: float | None = None
    trade_penalty: float = 0.0

    def __post_init__(self) -> None:
        if self.gross is not None and not self.gross >= 1:
            raise SettingsError(
                f"--gross {self.gross:g} is infeasible: weights sum to 1, so gross exposure is at least 1. "
                "A 130/30 portfolio is --gross 1.6."
            )
        if self.max_weight is not None and not self.max_weight > 0:
            raise SettingsError("--max-weight must be positive, as a fraction: 0.05 means 5%.")

    def check_feasible(self, assets: int) -> None:
        if self.max_weight is not None and self.max_weight * assets < 1 - 1e-12:
            raise SettingsError(
                f"--max-weight {self.max_weight:g} is infeasible with {assets} assets, since weights sum to 1. "
                f"It must be at least 1/{assets} = {1 / assets:.4g}."
            )

    def allows(self, weights: Floats, copies: Ints) -> bool:
        """`copies` counts the identical assets that share each weight."""
        return not (
            (self.long_only and weights.min() < 0)
            or (self.gross is not None and np.abs(weights).sum() > self.gross + 1e-12)
            or (self.max_weight is not None and np.abs(weights / copies).max() > self.max_weight + 1e-12)
        )

    def optimise(self, matrix: Floats, copies: Ints, warm: Floats | None = None, held: Floats | None = None) -> Floats:
        """The least variance within the limits, plus the penalty on trading away from `held`."""
        return self._solve(matrix, np.zeros(len(matrix)), copies, warm, held)

    def nearest(self, target: Floats, copies: Ints) -> Floats:
        """The allowed weights closest to `target`, for strategies that have no covariance."""
        if self.allows(target, copies):
            return target
        return self._solve(np.eye(len(target)), -2 * target, copies, target, None)

    def _solve(self, matrix: Floats, linear: Floats, copies: Ints, warm: Floats | None, held: Floats | None) -> Floats:
        self.check_feasible(int(copies.sum()))
        no_shorts = self.long_only or self.gross == 1
        upper = copies * self.max_weight if self.max_weight else np.full(len(matrix), UNBOUNDED)
        problem = Problem(
            matrix,
            lower=0 * upper if no_shorts else -upper,
            upper=upper,
            linear=linear,
            held=0 * upper if held is None else held,
            penalty=0.0 if held is None else self.trade_penalty,
            gross=None if no_shorts else self.gross,
        )
        # Fill the calmest assets to their limits, which leaves few weights free.
        calmest = np.argsort(matrix.diagonal())
        feasible = np.zeros(len(matrix))
        feasible[calmest] = np.minimum(np.diff(np.minimum(np.cumsum(upper[calmest]), 1), prepend=0), upper[calmest])
        feasible = np.where(upper - feasible < 1e-14, upper, feasible)
        return problem.solve(feasible, warm)
