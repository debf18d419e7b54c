"""A sparse precision matrix."""

from typing import Annotated

import numpy as np

from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, Dense, Rescaled
from backtest.strategies.numerics import moments
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("glasso", citation="Friedman, Hastie and Tibshirani (2008)")
def glasso(
    window: Window,
    *,
    alpha: Annotated[float, Between(1e-4, 1)] | None = None,
    tolerance: Annotated[float, Between(1e-12, 0.1)] = 1e-4,
) -> Covariance:
    """The graphical lasso on the correlation matrix. Without alpha, the penalty is sqrt(log J / n) / 2."""
    from backtest.strategies.numerics.kernels.glasso import graphical_lasso

    centred = moments.centred(window)
    periods, assets = centred.shape
    sd = centred.std(axis=0)
    standard = centred / sd
    penalty = alpha or np.sqrt(np.log(assets) / periods) / 2
    fitted, converged = graphical_lasso(standard.T @ standard / periods, penalty, tolerance)
    if not converged:
        raise EstimationError("the graphical lasso did not converge. Raise its alpha")
    return Rescaled(Dense(fitted), sd)
