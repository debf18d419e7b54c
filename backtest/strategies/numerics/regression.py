"""Least squares on observed factors."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics import moments
from backtest.strategies.window import Window

_RANK_TOLERANCE = 1e-10  # of the largest factor return
_SPARE_PERIODS = 3  # beyond the factors: one for the mean, and two for a residual variance


class LinearFit(NamedTuple):
    loadings: Floats  # (J, K), scaled so that loadings @ loadings.T = B Sf B'
    residuals: Floats  # (n, J)
    fitted: Floats  # (n, J), intercept included


def regress_on_factors(window: Window) -> LinearFit:
    """OLS of each asset on a constant and the factors. Repeated or constant factors add nothing."""
    assert window.factors is not None
    periods, count = window.factors.shape
    moments.require(window, count + _SPARE_PERIODS, f"a model of {count} factors")
    factors = window.factors - window.factors.sum(axis=0) / periods
    basis, strength, _ = np.linalg.svd(factors, full_matrices=False)
    basis = basis[:, strength > _RANK_TOLERANCE * np.abs(window.factors).max()]
    centred = moments.centred(window)
    exposures = centred.T @ basis
    residuals = centred - basis @ exposures.T
    return LinearFit(exposures / np.sqrt(periods), residuals, window.returns - residuals)
