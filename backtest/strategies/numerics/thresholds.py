"""Adaptive thresholds for residual covariances."""

from typing import Literal

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.repair import repaired

ThresholdRule = Literal["soft", "hard", "scad"]
_SCAD = 3.7


def adaptive_threshold(residuals: Floats, level: float, rule: ThresholdRule) -> Floats:
    """Cut s_ij at `level` times the standard deviation of u_i u_j (Cai and Liu 2011)."""
    periods = len(residuals)
    sample = residuals.T @ residuals / periods
    squares = residuals**2
    spread = np.maximum(squares.T @ squares / periods - sample**2, 0)
    cut = np.sqrt(spread, out=spread)
    cut *= level * np.sqrt(periods / (periods - 1))
    kept = sample * (np.abs(sample) >= cut) if rule == "hard" else sample - np.clip(sample, -cut, cut)
    if rule == "scad":
        size = np.abs(sample)
        middle = ((_SCAD - 1) * sample - _SCAD * np.copysign(cut, sample)) / (_SCAD - 2)
        kept = np.where(size < 2 * cut, kept, np.where(size < _SCAD * cut, middle, sample))
    np.fill_diagonal(kept, sample.diagonal())
    return kept


def fitted_plus_thresholded(returns: Floats, fitted: Floats, c: float, floor: float | None) -> Factored:
    """Caner and Daniele's cov(H) + Su, which keeps s_jk above c sqrt(log J / n) mean|u_j u_k - s_jk|."""
    from backtest.strategies.numerics.kernels.l1_threshold import l1_threshold

    periods, assets = returns.shape
    residuals = np.ascontiguousarray((returns - fitted).T)
    sample = residuals @ residuals.T / periods
    l1_threshold(sample, residuals, c * np.sqrt(np.log(assets) / periods))
    loadings = (fitted - fitted.mean(axis=0)).T / np.sqrt(periods)
    return repaired(loadings, sample, floor, fitted)
