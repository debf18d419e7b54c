"""How far an estimate is from the truth."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.simulation.designs import Draw
from backtest.strategies.covariance import Covariance, cholesky

METRICS = ("covariance_error", "precision_error", "gmv_ratio", "indefinite")
SCORES = ("function_error", "repair", *METRICS, *(f"{name}_unrepaired" for name in METRICS))


def score(estimate: Covariance | Floats, sample: Draw) -> Floats:
    """The values of SCORES. Those that do not apply to an estimator are NaN."""
    if not isinstance(estimate, Covariance):
        return np.array([np.nan, 0, *[np.nan, np.nan, _gmv_ratio(estimate, sample), np.nan] * 2])
    function = np.nan if estimate.fitted is None else ((estimate.fitted - sample.truth) ** 2).mean(axis=0).max()
    errors = _errors(estimate, sample)
    return np.array(
        [
            function,
            estimate.repair,
            *errors,
            *(_errors(estimate.unrepaired, sample) if estimate.unrepaired else errors),
        ]
    )


def _errors(estimate: Covariance, sample: Draw) -> list[float]:
    matrix, is_indefinite = estimate.matrix(), False
    try:
        cholesky(matrix)
    except EstimationError:
        is_indefinite = True
    try:
        precision = estimate.solve(np.eye(len(matrix)))
    except EstimationError:
        precision = np.linalg.inv(matrix)
    gap = precision - sample.precision
    spectral = np.sqrt(np.linalg.eigvalsh(gap.T @ gap)[-1])
    ratio = _gmv_ratio(precision.sum(axis=1) / precision.sum(), sample)
    return [np.abs(matrix - sample.covariance).max(), spectral, ratio, is_indefinite]


def _gmv_ratio(weights: Floats, sample: Draw) -> float:
    """The portfolio's true variance over that of the best one."""
    return float(weights @ sample.covariance @ weights * sample.precision.sum())
