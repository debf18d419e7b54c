"""Least squares on observed factors."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.window import Window


class LinearFit(NamedTuple):
    loadings: Floats  # (J, K), scaled so that loadings @ loadings.T = B Sf B'
    residuals: Floats  # (n, J)
    fitted: Floats  # (n, J), intercept included


def regress_on_factors(window: Window) -> LinearFit:
    """OLS of each asset on a constant and the factors. Repeated or constant factors add nothing."""
    assert window.factors is not None
    months, count = window.factors.shape
    if months <= count + 2:
        raise EstimationError(f"{count} factors need a --window of more than {count + 2} months")
    basis, strength, _ = np.linalg.svd(window.factors - window.factors.mean(axis=0), full_matrices=False)
    basis = basis[:, strength > 1e-10 * np.abs(window.factors).max()]
    centred = window.centred
    exposures = centred.T @ basis
    residuals = centred - basis @ exposures.T
    return LinearFit(exposures / np.sqrt(months), residuals, window.returns - residuals)
