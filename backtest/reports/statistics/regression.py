"""Alpha and factor loadings."""

import math
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats


class Loadings(NamedTuple):
    """Rows are the intercept and then each factor. Columns are strategies."""

    coefficients: Floats
    errors: Floats
    r_squared: Floats


def newey_west_lags(count: int) -> int:
    """Newey and West's (1994) rule of thumb."""
    return math.floor(4 * (count / 100) ** (2 / 9))


def regress(returns: Floats, factors: Floats) -> Loadings | None:
    """Least squares of (T, S) returns on (T, K) factors, with Newey-West errors. None if the factors are collinear."""
    design = np.column_stack([np.ones(len(factors)), factors])
    count, width = design.shape
    if count <= width or np.linalg.matrix_rank(design) < width:
        return None
    solver = np.linalg.pinv(design)
    coefficients = solver @ returns
    residuals = returns - design @ coefficients
    lags = newey_west_lags(count)
    variances = (solver**2) @ residuals**2
    for lag in range(1, lags + 1):
        products = (solver[:, lag:] * solver[:, :-lag]) @ (residuals[lag:] * residuals[:-lag])
        variances += 2 * (1 - lag / (lags + 1)) * products
    with np.errstate(divide="ignore", invalid="ignore"):
        r_squared = 1 - residuals.var(axis=0) / returns.var(axis=0)
    return Loadings(coefficients, np.sqrt(np.maximum(variances, 0) * count / (count - width)), r_squared)
