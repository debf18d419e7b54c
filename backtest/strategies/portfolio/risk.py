"""Portfolios that a covariance alone defines, and who carries a portfolio's risk."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, not_positive_definite, solve_dense, unit_diagonal

_CHEAP_STEPS, _NEWTON_STEPS = 25, 200


def minimum_variance(covariance: Covariance, assets: int) -> tuple[Floats, float]:
    """GMV weights inv(Sigma) 1 / (1' inv(Sigma) 1), and their predicted variance."""
    direction = covariance.solve(np.ones(assets))
    total = direction.sum()
    if not 0 < total < np.inf:
        raise not_positive_definite()
    return direction / total, float(1 / total)


def risk_shares(matrix: Floats, weights: Floats) -> Floats:
    """Each asset's share of the variance, w_i (Sw)_i / w'Sw. They sum to 1, and a hedge's is negative."""
    parts = weights * (matrix @ weights)
    return parts / parts.sum()


def equal_risk(matrix: Floats) -> Floats:
    """The positive weights with equal risk shares: Newton's method on y'Cy / 2 - sum(log y), for correlations C."""
    correlation = unit_diagonal(matrix)

    def loss(y: Floats) -> float:
        return float(y @ correlation @ y / 2 - np.log(y).sum())

    y = _near_equal_risk(correlation)
    for _ in range(_NEWTON_STEPS):
        gradient = correlation @ y - 1 / y
        hessian = correlation.copy()
        hessian.flat[:: len(y) + 1] += y**-2
        step = solve_dense(hessian, gradient)
        decrement = abs(float(step @ gradient)) ** 0.5
        # The loss is self-concordant, so this length always stays positive and descends. Longer ones are faster.
        length, safe = 1.0, 1 / (1 + decrement)
        while length > safe and decrement > 0.25 and ((y <= length * step).any() or loss(y - length * step) > loss(y)):
            length = max(length / 2, safe)
        y = y - length * step
        if decrement < 1e-6:  # the step just taken squares the error
            weights = y / np.sqrt(matrix.diagonal())
            return weights / weights.sum()
    raise EstimationError("its covariance is too close to singular for risk parity")


def _near_equal_risk(correlation: Floats) -> Floats:
    """Where correlations are mostly positive, each cheap step halves the error, and one Newton step is left to take."""
    y = np.full(len(correlation), np.sqrt(len(correlation) / correlation.sum()))
    best, least = y, np.inf
    for _ in range(_CHEAP_STEPS):
        marginal = correlation @ y
        loss = y @ marginal / 2 - np.log(y).sum()
        if loss > least + 1e-9:
            break
        others = marginal - y
        alone = (np.hypot(others, 2) - others) / 2  # what each would be if the others stayed as they are
        best, least, y = y, loss, np.sqrt(y * alone)
    return best
