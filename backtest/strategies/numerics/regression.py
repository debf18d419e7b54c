"""Least squares on observed factors."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics import moments
from backtest.strategies.window import Window


class LinearFit(NamedTuple):
    loadings: Floats  # (J, K), scaled so that loadings @ loadings.T = B Sf B'
    residuals: Floats  # (n, J)
    fitted: Floats  # (n, J), intercept included


def regress_on_factors(window: Window) -> LinearFit:
    """OLS of each asset on a constant and the factors. Repeated or constant factors add nothing."""
    assert window.factors is not None
    periods, count = window.factors.shape
    moments.require(window, count + 3, f"a model of {count} factors")
    basis, strength, _ = np.linalg.svd(window.factors - window.factors.sum(axis=0) / periods, full_matrices=False)
    basis = basis[:, strength > 1e-10 * np.abs(window.factors).max()]
    centred = moments.centred(window)
    exposures = centred.T @ basis
    residuals = centred - basis @ exposures.T
    return LinearFit(exposures / np.sqrt(periods), residuals, window.returns - residuals)
