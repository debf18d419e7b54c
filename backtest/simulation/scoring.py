"""How far an estimate is from the truth."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.simulation.draws import Draw
from backtest.strategies.covariance import Covariance, cholesky

METRICS = ("covariance_error", "precision_error", "gmv_ratio", "indefinite")
SCORES = ("function_error", "repair", *METRICS, *(f"{name}_unrepaired" for name in METRICS))


def score(estimate: Covariance | Floats, sample: Draw) -> Floats:
    """The values of SCORES, for a covariance or (J,) weights. Those that do not apply are NaN."""
    scores = dict.fromkeys(SCORES, np.nan)
    if isinstance(estimate, Covariance):
        errors = _errors(estimate, sample)
        unrepaired = _errors(estimate.unrepaired, sample) if estimate.unrepaired else errors
        scores["repair"] = estimate.repair
        if estimate.fitted is not None and sample.truth is not None:
            scores["function_error"] = ((estimate.fitted - sample.truth) ** 2).mean(axis=0).max()
    else:
        errors = {"gmv_ratio": _gmv_ratio(estimate, sample)}
        unrepaired = errors
        scores["repair"] = 0
    scores |= errors | {f"{name}_unrepaired": value for name, value in unrepaired.items()}
    return np.array(list(scores.values()))


def _errors(estimate: Covariance, sample: Draw) -> dict[str, float]:
    matrix = estimate.matrix()
    try:
        precision = estimate.solve(np.eye(len(matrix)))
    except EstimationError:
        precision = np.linalg.inv(matrix)
    gap = precision - sample.precision
    return {
        "covariance_error": np.abs(matrix - sample.covariance).max(),
        "precision_error": np.sqrt(np.linalg.eigvalsh(gap.T @ gap)[-1]),
        "gmv_ratio": _gmv_ratio(precision.sum(axis=1) / precision.sum(), sample),
        "indefinite": _is_indefinite(matrix),
    }


def _is_indefinite(matrix: Floats) -> bool:
    try:
        cholesky(matrix)
    except EstimationError:
        return True
    return False


def _gmv_ratio(weights: Floats, sample: Draw) -> float:
    """The portfolio's true variance over that of the best one."""
    return float(weights @ sample.covariance @ weights * sample.precision.sum())
