"""Portfolios that a covariance alone defines, and who carries a portfolio's risk."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, not_positive_definite, solve_dense, unit_diagonal

_CHEAP_STEPS = 25  # each halves the error, so these leave one that a single Newton step removes
_NEWTON_STEPS = 200  # it takes a few dozen at worst, unless the matrix is nearly singular
_FULL_STEP_IS_SAFE = 0.25  # below this decrement, Newton's method converges quadratically
_LAST_DECREMENT = 1e-6  # the step just taken squares the error
_LOSS_ROUNDING = 1e-9


def minimum_variance(covariance: Covariance, assets: int) -> tuple[Floats, float]:
    """(J,) GMV weights inv(Sigma) 1 / (1' inv(Sigma) 1), and their predicted variance for one period."""
    direction = covariance.solve(np.ones(assets))
    total = direction.sum()
    if not 0 < total < np.inf:
        raise not_positive_definite()
    return direction / total, float(1 / total)


def sd_of(matrix: Floats, weights: Floats) -> float:
    """sqrt(w'Sw), for (J, J) S and (J,) w. Rounding may leave w'Sw just below 0."""
    return max(float(weights @ matrix @ weights), 0) ** 0.5


def risk_shares(matrix: Floats, weights: Floats) -> Floats:
    """(J,) shares of the variance, w_i (Sw)_i / w'Sw, for a (J, J) S. They sum to 1, and a hedge's is negative."""
    parts = weights * (matrix @ weights)
    return parts / parts.sum()


def equal_risk(matrix: Floats) -> Floats:
    """(J,) positive weights with equal risk shares: Newton's method on y'Cy / 2 - sum(log y), for correlations C."""
    correlation = unit_diagonal(matrix)

    def loss(y: Floats) -> float:
        return float(y @ correlation @ y / 2 - np.log(y).sum())

    def is_better(new: Floats, old: Floats) -> bool:
        return bool((new > 0).all()) and loss(new) <= loss(old)

    y = _near_equal_risk(correlation)
    for _ in range(_NEWTON_STEPS):
        gradient = correlation @ y - 1 / y
        hessian = correlation.copy()
        hessian.flat[:: len(y) + 1] += y**-2
        step = solve_dense(hessian, gradient)
        decrement = abs(float(step @ gradient)) ** 0.5
        # The loss is self-concordant, so this length always stays positive and descends. Longer ones are faster.
        safe = 1 / (1 + decrement)
        length = 1.0
        while length > safe and decrement > _FULL_STEP_IS_SAFE and not is_better(y - length * step, y):
            length = max(length / 2, safe)
        y = y - length * step
        if decrement < _LAST_DECREMENT:
            weights = y / np.sqrt(matrix.diagonal())
            return weights / weights.sum()
    raise EstimationError("its covariance is too close to singular for risk parity")


def _near_equal_risk(correlation: Floats) -> Floats:
    """Where correlations are mostly positive, each cheap step halves the error, and one Newton step is left to take."""
    y = np.full(len(correlation), np.sqrt(len(correlation) / correlation.sum()))
    best = y
    least = np.inf
    for _ in range(_CHEAP_STEPS):
        marginal = correlation @ y
        loss = y @ marginal / 2 - np.log(y).sum()
        if loss > least + _LOSS_ROUNDING:
            break
        others = marginal - y
        alone = (np.hypot(others, 2) - others) / 2  # what each would be if the others stayed as they are
        best = y
        least = loss
        y = np.sqrt(y * alone)
    return best
