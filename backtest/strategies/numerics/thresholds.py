"""Adaptive thresholds for residual covariances."""

from typing import Literal

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.repair import repaired

ThresholdRule = Literal["soft", "hard", "scad"]
_SCAD = 3.7  # Fan and Li's (2001) choice


def adaptive_threshold(residuals: Floats, level: float, rule: ThresholdRule) -> Floats:
    """The (J, J) covariance of (n, J) residuals, with s_ij cut at `level` SDs of u_i u_j (Cai and Liu 2011)."""
    periods = len(residuals)
    sample = residuals.T @ residuals / periods
    squares = residuals**2
    spread = np.maximum(squares.T @ squares / periods - sample**2, 0)
    cut = np.sqrt(spread, out=spread)
    cut *= level * np.sqrt(periods / (periods - 1))
    kept = _thresholded(sample, cut, rule)
    np.fill_diagonal(kept, sample.diagonal())
    return kept


def _thresholded(sample: Floats, cut: Floats, rule: ThresholdRule) -> Floats:
    if rule == "hard":
        return sample * (np.abs(sample) >= cut)
    soft = sample - np.clip(sample, -cut, cut)
    if rule == "soft":
        return soft
    size = np.abs(sample)
    between = ((_SCAD - 1) * sample - _SCAD * np.copysign(cut, sample)) / (_SCAD - 2)
    return np.select([size < 2 * cut, size < _SCAD * cut], [soft, between], sample)


def fitted_plus_thresholded(returns: Floats, fitted: Floats, c: float, floor: float | None) -> Factored:
    """Caner and Daniele's cov(H) + Su, from (n, J) returns and fitted values H.

    Su keeps the residual covariances s_jk above c sqrt(log J / n) mean|u_j u_k - s_jk|.
    """
    from backtest.strategies.numerics.kernels.l1_threshold import l1_threshold

    periods, assets = returns.shape
    residuals = np.ascontiguousarray((returns - fitted).T)
    sample = residuals @ residuals.T / periods
    l1_threshold(sample, residuals, c * np.sqrt(np.log(assets) / periods))
    loadings = (fitted - fitted.mean(axis=0)).T / np.sqrt(periods)
    return repaired(loadings, sample, floor, fitted)
